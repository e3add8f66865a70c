"""Whole models of timm, torchvision and transformers. Those marked long need a GPU, or patience."""

import pytest
import timm
import torch
import torchvision
import transformers
from common import DEVICE, check, error, random
from miopen_rs.torch import accelerate


def of_timm(name, size=64, **options):
    return lambda: (timm.create_model(name, num_classes=10, **options), random(8, 3, size, size))


def of_torchvision(name, shape=(3, 64, 64), **options):
    return lambda: (torchvision.models.get_model(name, num_classes=10, **options), random(8, *shape))


class Outputs(torch.nn.Sequential):
    def forward(self, x):
        # wav2vec2 refuses an input that needs a gradient.
        return self[0](x.detach()).last_hidden_state


def of_transformers(name, shape=None, part=None, **options):
    def make():
        config = transformers.AutoConfig.for_model(name, **options)
        model = transformers.AutoModel.from_config(config)
        return Outputs(getattr(model, part) if part else model), random(*shape) if shape else torch.randint(
            100, (4, 40), device=DEVICE
        )

    return make


SMALL = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 256}
MODELS = {
    "test_resnet": of_timm("test_resnet"),
    "test_vit": of_timm("test_vit", 160),
    "bert": of_transformers("bert", vocab_size=100, **SMALL),
}
LONG = {
    **{
        name: of_timm(name)
        for name in (
            "resnet50",
            "mobilenetv2_100",
            "convnext_atto",
            "efficientnet_b0",
            "regnety_002",
            "resnet50_gn",
            "mobilenetv3_small_050",
        )
    },
    "vit_tiny_patch16_224": of_timm("vit_tiny_patch16_224", 224, depth=3),
    "swin_tiny_patch4_window7_224": of_timm("swin_tiny_patch4_window7_224", 224, depths=(1, 1, 1, 1)),
    **{
        name: of_torchvision(name)
        for name in ("resnet18", "densenet121", "squeezenet1_1", "shufflenet_v2_x0_5", "vgg11_bn")
    },
    "r3d_18": of_torchvision("r3d_18", (3, 4, 32, 32)),
    "gpt2": of_transformers("gpt2", vocab_size=100, n_embd=128, n_layer=2, n_head=2, use_cache=False),
    "llama": of_transformers("llama", vocab_size=100, num_key_value_heads=1, use_cache=False, **SMALL),
    "whisper": of_transformers("whisper", (2, 80, 3000), "encoder", encoder_layers=2, decoder_layers=1),
    "wav2vec2": of_transformers("wav2vec2", (2, 8000), mask_time_prob=0.0, layerdrop=0.0, **SMALL),
}


def without_dropout(model):
    """Its masks differ from type to type."""
    for module in model.modules():
        for name in ("p", "dropout", "activation_dropout", "attention_dropout", "drop_prob"):
            if isinstance(getattr(module, name, None), float):
                setattr(module, name, 0.0)
    return model


@pytest.mark.parametrize("name", [*MODELS, *(pytest.param(name, marks=pytest.mark.long) for name in LONG)])
def test_a_training_step(name):
    model, x = (MODELS | LONG)[name]()
    if DEVICE == "cuda" and x.ndim == 4:
        model, x = model.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
    check(without_dropout(model).train(), x, autocast=torch.bfloat16 if DEVICE == "cuda" else None)


@pytest.mark.long
@torch.no_grad()
def test_published_resnet50():
    model = timm.create_model("resnet50.a1_in1k", pretrained=True).to(DEVICE).eval()
    x = torch.nn.functional.interpolate(random(8, 3, 7, 7), size=224, mode="bicubic")
    want, got = model(x), accelerate(model)(x)
    assert torch.equal(got.topk(5).indices, want.topk(5).indices) and error([got], [want]) < 1e-5


@pytest.mark.long
def test_published_whisper():
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny").to(DEVICE)
    time = torch.arange(80000) / 16000
    extractor = transformers.WhisperFeatureExtractor.from_pretrained("openai/whisper-tiny")
    features = extractor((600 * time**2).sin().numpy(), sampling_rate=16000, return_tensors="pt").input_features.to(
        DEVICE
    )
    want, got = model.generate(features, max_new_tokens=20), accelerate(model).generate(features, max_new_tokens=20)
    assert want.numel() and torch.equal(got, want)
