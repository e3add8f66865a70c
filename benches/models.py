#!/usr/bin/env python3
"""Times whole models under `accelerate` against PyTorch in benchmark mode, after checking that they agree.

It needs timm, and the package miopen-rs. A training step is forward, backward and SGD with momentum.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import timm
import torch
from miopen_rs.torch import accelerate
from torch import nn
from torch.nn import functional


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        halves = (
            (nn.GroupNorm(32, width, 1e-6), nn.SiLU(), nn.Conv2d(width, outputs, 3, padding=1))
            for width in (inputs, outputs)
        )
        self.body = nn.Sequential(*(layer for half in halves for layer in half))
        self.shortcut = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x) + self.shortcut(x)


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.qkv, self.out = (
            nn.GroupNorm(32, width, 1e-6),
            nn.Linear(width, 3 * width),
            nn.Linear(width, width),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm(x).flatten(2).transpose(1, 2)).unsqueeze(1).chunk(3, -1)
        return x + self.out(functional.scaled_dot_product_attention(q, k, v)[:, 0]).transpose(1, 2).reshape(x.shape)


def vae_decoder() -> nn.Module:
    """The layers of Stable Diffusion's."""
    layers = [nn.Conv2d(4, 512, 3, padding=1), Residual(512, 512), SelfAttention(512), Residual(512, 512)]
    for inputs, outputs in ((512, 512), (512, 512), (512, 256), (256, 128)):
        layers += [Residual(inputs, outputs), Residual(outputs, outputs), Residual(outputs, outputs)]
        layers += [nn.Upsample(scale_factor=2), nn.Conv2d(outputs, outputs, 3, padding=1)] if outputs > 128 else []
    return nn.Sequential(*layers, nn.GroupNorm(32, 128, 1e-6), nn.SiLU(), nn.Conv2d(128, 3, 3, padding=1))


@dataclass(frozen=True)
class Case:
    model: str
    autocast: bool = False
    channels_last: bool = False


CASES = {
    "resnet50": Case("resnet50", True, True),
    "resnet50-nchw": Case("resnet50", True),
    "resnet50-float32": Case("resnet50"),
    "mobilenet": Case("mobilenetv2_100", True, True),
    "convnext": Case("convnext_tiny", True, True),
    "vae": Case("vae"),
}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def seconds(step: Callable[[], object], runs: int) -> float:
    start = time.perf_counter()
    for _ in range(runs):
        step()
    torch.get_device_module(DEVICE).synchronize()
    return (time.perf_counter() - start) / runs


def stepper(model: nn.Module, case: Case, x: torch.Tensor) -> Callable[[], torch.Tensor]:
    if case.model == "vae":
        return torch.no_grad()(lambda: model(x))
    optimizer, labels = torch.optim.SGD(model.parameters(), 1e-4, 0.9), torch.arange(len(x), device=DEVICE)

    def step() -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=case.autocast):
            y = model(x)
            loss = functional.cross_entropy(y, labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return y.detach()

    return step


def peak_bytes(step: Callable[[], object]) -> int:
    if DEVICE == "cpu":
        return 1
    torch.cuda.reset_peak_memory_stats()
    step()
    return torch.cuda.max_memory_allocated()


def measure(name: str, batch: int, compiles: bool) -> None:
    torch.manual_seed(1)
    case, is_vae = CASES[name], name == "vae"
    model, x = (
        (vae_decoder().half(), torch.randn(1, 4, 128, 128).half())
        if is_vae
        else (timm.create_model(case.model), torch.randn(batch, 3, 224, 224))
    )
    layout = torch.channels_last if case.channels_last else torch.contiguous_format
    model, x = model.to(DEVICE, memory_format=layout), x.to(DEVICE, memory_format=layout)
    with torch.no_grad():
        want = copy.deepcopy(model).double()(x.double()) if DEVICE == "cpu" else copy.deepcopy(model).float()(x.float())
    models = {"ours": accelerate(copy.deepcopy(model)), "eager": model} | (
        {"compiled": torch.compile(copy.deepcopy(model))} if compiles else {}
    )
    steps = {side: stepper(it, case, x) for side, it in models.items()}
    start = next(model.parameters()).detach().clone()
    results: list[torch.Tensor] = []
    first = seconds(lambda: results.append(steps["ours"]()), 1)
    ours, theirs = (float((it - want).norm() / want.norm()) for it in (*results, steps["eager"]()))
    # The reference on a GPU has TF32's errors, which eager float32 shares.
    if not ours <= 4 * max(theirs, 2e-3 if DEVICE == "cuda" else 0):
        raise SystemExit(f"{name}: our output is off by {ours:.3g} of its norm, and PyTorch's by {theirs:.3g}")
    times = {side: [seconds(step, 3)] for side, step in steps.items()}
    # Gradients in 16 bits differ too much to compare, but the first layer must have learnt as fast on both sides.
    ours, theirs = (float((next(models[side].parameters()).detach() - start).norm()) for side in ("ours", "eager"))
    if not theirs / 1.5 <= ours <= 1.5 * theirs:
        raise SystemExit(f"{name}: our first weights have moved by {ours:.3g}, and PyTorch's by {theirs:.3g}")
    for _ in range(5):
        for side, step in steps.items():
            times[side].append(seconds(step, 5 if DEVICE == "cuda" else 1))
    medians = {side: 1e3 * statistics.median(each[1:]) for side, each in times.items()}
    ratios = "  ".join(
        f"{value / medians['ours']:.2f} x {side} ({value:.1f} ms)" for side, value in medians.items() if side != "ours"
    )
    memory = f"  memory {peak_bytes(steps['ours']) / peak_bytes(steps['eager']):.2f}" if DEVICE == "cuda" else ""
    print(f"{name:<17} {medians['ours']:7.1f} ms  {ratios}{memory}  first step {first:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; default: all on a GPU, and float32 on a CPU")
    parser.add_argument("--batch", type=int, default=128 if DEVICE == "cuda" else 4)
    parser.add_argument("--compile", action="store_true", help="also time torch.compile")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    torch.backends.cudnn.benchmark = True
    print(
        f"PyTorch {torch.__version__} on {torch.cuda.get_device_name() if DEVICE == 'cuda' else f'{torch.get_num_threads()} threads'}"
    )
    for name in options.cases or (CASES if DEVICE == "cuda" else ["resnet50-float32"]):
        measure(name, options.batch, options.compile)


if __name__ == "__main__":
    main()
