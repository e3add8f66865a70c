"""The registered operations, and PyTorch's own sample inputs for the functions that are served."""

import pytest
import torch
from common import DEVICE, Function, error, random
from miopen_rs import MIOpenError
from miopen_rs.torch import _ops, accelerate, explain

OPS = torch.ops.miopen_rs
DATA, CHANNELS = (4, 8, 12, 12), (8,)
# The shapes of the inputs, and then the options.
CALLS = {
    "activation": ([DATA], ["silu"]),
    "attention": ([(2, 4, 20, 16), (2, 2, 30, 16), (2, 2, 30, 16), None], [0.25, True]),
    "avg_pool": ([DATA], [[2, 2], [2, 2], [0, 0]]),
    "batch_norm": ([DATA, CHANNELS, CHANNELS, DATA], [1e-5, "relu"]),
    "batch_norm_inference": ([DATA, *[CHANNELS] * 4], []),
    "convolution": ([DATA, (8, 8, 1, 1), CHANNELS, DATA], [[1, 1], [0, 0], [1, 1], False, [0, 0], 1, "relu"]),
    "group_norm": ([DATA, CHANNELS, CHANNELS], [2, 1e-5, "silu"]),
    "layer_norm": ([(5, 8), CHANNELS, CHANNELS], []),
    "max_pool": ([DATA], [[2, 2], [2, 2], [0, 0]]),
    "rms_norm": ([(5, 8), CHANNELS], []),
}


def arguments(name):
    inputs = [shape and random(*shape).requires_grad_() for shape in CALLS[name][0]]
    if name == "batch_norm_inference":
        inputs[3:] = inputs[3].detach(), inputs[4].detach().abs()
    return inputs, CALLS[name][1]


@pytest.mark.parametrize("name", _ops.LAYERS)
def test_opcheck(name):
    inputs, options = arguments(name)
    torch.library.opcheck(getattr(OPS, name).default, (*inputs, *options))


@pytest.mark.parametrize("name", _ops.LAYERS)
def test_a_direct_call_gives_pytorchs_result(name):
    inputs, options = arguments(name)
    got, want = getattr(OPS, name)(*inputs, *options), _ops.LAYERS[name](*options).reference(inputs)
    got, dy, leaves = (
        got[0] if isinstance(got, tuple) else got,
        torch.randn_like(want),
        [it for it in inputs if it is not None and it.requires_grad],
    )
    assert error([got], [want]) < 1e-5
    assert error(torch.autograd.grad(got, leaves, dy), torch.autograd.grad(want, leaves, dy)) < 1e-5


def test_a_bad_direct_call_names_the_cause():
    with pytest.raises(MIOpenError, match="weightDesc"):
        OPS.layer_norm(random(5, 8), random(7), None)
    with pytest.raises(MIOpenError, match="float64"):
        OPS.activation(random(3).double(), "relu")
    with pytest.raises(MIOpenError, match="'mish'"):
        OPS.activation(random(3), "mish")
    with pytest.raises(MIOpenError, match="weight or bias"):
        OPS.batch_norm(random(*DATA), random(7), random(8), None)


FUNCTIONS = [f"{name}{axes}d" for name in ("conv", "conv_transpose", "max_pool", "avg_pool") for axes in (1, 2, 3)]
FUNCTIONS += ["batch_norm", "layer_norm", "rms_norm", "group_norm", "scaled_dot_product_attention", "gelu", "silu"]


@pytest.mark.long
@pytest.mark.parametrize("name", FUNCTIONS)
def test_pytorchs_own_samples(name, capsys):
    from torch.testing._internal.common_methods_invocations import op_db

    info = next(it for it in op_db if it.name == f"nn.functional.{name}" and not it.variant_test_name)
    dtype = torch.float16 if DEVICE == "cuda" and "attention" in name else torch.float32
    samples, count = list(info.sample_inputs(DEVICE, dtype, requires_grad=True)), 0
    for sample in samples:
        results, leaves = (
            [],
            [it for it in (sample.input, *sample.args, *sample.kwargs.values()) if getattr(it, "requires_grad", False)],
        )
        plain = Function(lambda m, x, sample=sample: info(x, *sample.args, **sample.kwargs))
        for model in (plain, accelerate(Function(plain.function))):
            y = model(sample.input)
            y = y[0] if isinstance(y, tuple) else y
            results.append(
                (
                    y,
                    *torch.autograd.grad(
                        y,
                        leaves,
                        torch.arange(y.numel(), device=DEVICE).view(y.shape).sin().to(dtype),
                        allow_unused=True,
                    ),
                )
            )
        for got, want in zip(*results[::-1], strict=True):
            # Sums cancel, so an element's error goes with the greatest, and the inputs reach 9.
            peak = float(want.detach().abs().nan_to_num().max()) if want is not None and want.numel() else 0
            torch.testing.assert_close(
                got, want, rtol=0, atol=64 * torch.finfo(dtype).eps * max(peak, 9), equal_nan=True
            )
        count += count == 0 and any(not row.why_left for row in explain(plain, sample.input))
    assert count or name in ("scaled_dot_product_attention", "gelu"), "the library served no sample"
