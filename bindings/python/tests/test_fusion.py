"""What is fused, and that a launch which waits is never seen to."""

import pytest
import torch
from common import DEVICE, Function, check, images, network, random, served
from miopen_rs.torch import _routes
from torch import nn
from torch.nn import functional

EXPECTED = {
    True: ["conv2d", "batch_norm relu", "conv2d", "batch_norm add relu"] * 2
    + ["conv2d", "batch_norm relu", "conv2d", "batch_norm add relu", "conv2d", "batch_norm", "max_pool2d"],
    False: ["conv2d batch_norm relu", "conv2d batch_norm"] * 3 + ["conv2d batch_norm", "max_pool2d"],
}


@pytest.mark.parametrize("trains", [True, False])
def test_residual_blocks(trains):
    with torch.set_grad_enabled(trains):
        assert served(network().train(trains), images()) == EXPECTED[trains]
    check(network().train(trains), images(), trains=trains)


@pytest.mark.parametrize("autocast", [pytest.param(None, marks=pytest.mark.long), torch.bfloat16])
def test_channels_last(autocast):
    model, x = (
        network()[:3].to(memory_format=torch.channels_last),
        images().contiguous(memory_format=torch.channels_last),
    )
    ours, theirs = check(model, x, autocast=autocast)
    assert ours["outputs"][0].stride() == theirs["outputs"][0].stride()


def scripted(x):
    """TorchScript and C++ reach tensors like this."""
    with torch._C.DisableTorchFunction():
        return x * x.sigmoid()


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, dy):
        return dy * 2


def uses_both(m, x):
    y = m.norm(x)
    return y.relu(), y + x, y


def changes_the_input(m, x):
    x = x * 1
    with torch.no_grad():
        y = m.conv(x)
        z = functional.silu(y)
        x.zero_()
    return y, z, x + 1


def changes_a_residual(m, x):
    residual = x * 1
    y = m.norm(x) + residual
    residual.add_(1)
    return y, residual


def drops_a_result(m, x):
    m.norm(x * 3)
    return m.norm(m.conv(x))


def leaves_the_graph(m, x):
    y = m.conv(x)
    with torch.no_grad():
        z = y.relu()
    return y, z


def branches_on_data(m, x):
    y = m.norm(m.conv(x))
    return y.relu() if y.sum().item() < 1e9 else y


CASES = {
    "bias and ReLU": (lambda m, x: m.conv(x).relu_(), ["conv2d relu"]),
    "residual": (lambda m, x: functional.relu(m.conv(x) + x), ["conv2d add relu"]),
    "no gradient from y": (lambda m, x: functional.hardswish(m.conv(x), True), ["conv2d"]),
    "ReLU6": (lambda m, x: nn.ReLU6(True)(m.norm(x)), ["batch_norm hardtanh"]),
    "leaky": (lambda m, x: functional.leaky_relu(m.norm(x), 0.2), ["batch_norm leaky_relu"]),
    "two activations": (lambda m, x: m.norm(x).tanh().relu(), ["batch_norm tanh"]),
    "twice": (lambda m, x: m.norm(x) + m.norm(x * x), ["batch_norm", "batch_norm add"]),
    "in a row": (lambda m, x: (m.norm(x), m.norm(x)), ["batch_norm", "batch_norm"]),
    "itself": (lambda m, x: (y := m.conv(x)) + y, ["conv2d"]),
    "broadcast": (lambda m, x: m.conv(x) + x[:1], ["conv2d"]),
    "TorchScript": (lambda m, x: scripted(m.conv(x)), ["conv2d"]),
    "autograd function": (lambda m, x: Doubled.apply(m.norm(x)), ["batch_norm"]),
    "a view": (lambda m, x: m.conv(x).flatten(1).relu_(), ["conv2d"]),
    "a list": (lambda m, x: torch.cat([m.conv(x), m.norm(x)]), ["conv2d", "batch_norm"]),
    "by name": (lambda m, x: functional.conv2d(input=m.norm(x), weight=m.conv.weight), ["batch_norm", "conv2d"]),
    "a computed weight": (lambda m, x: functional.conv2d(x, m.conv(x)[:, :, :1, :1]), ["conv2d", "conv2d"]),
    "group norm": (
        lambda m, x: functional.silu(functional.group_norm(x, 2, m.norm.weight, m.norm.bias)),
        ["group_norm silu"],
    ),
    **{
        it.__name__: (it, None)
        for it in (uses_both, changes_the_input, changes_a_residual, drops_a_result, leaves_the_graph, branches_on_data)
    },
}


@pytest.mark.parametrize("name", CASES)
def test_functions(name):
    function, calls = CASES[name]
    found = served(Function(function), images())
    assert found == calls if calls else found
    check(Function(function), images())
    check(Function(function).eval(), images(), trains=False)


def test_a_frozen_norm_is_left_to_pytorch():
    assert "batch_norm" not in " ".join(served(network().eval(), images()))
    check(network().eval(), images())


def test_a_group_norm_in_channels_last_can_be_viewed():
    model = Function(lambda m, x: functional.group_norm(x, 2))
    x = images().contiguous(memory_format=torch.channels_last)
    check(Function(lambda m, x: model(x).view(4, -1) if DEVICE == "cuda" else model(x)), x)


@pytest.mark.long
@pytest.mark.parametrize("used_twice", [False, True])
def test_a_norm_under_autocast_writes_16_bits_for_a_linear_layer(monkeypatch, used_twice):
    monkeypatch.setattr(_routes, "widens_norms", lambda x: torch.is_autocast_enabled(DEVICE))

    def function(m, x):
        y = m.conv(x).permute(0, 2, 3, 1)
        # On a CPU, autocast leaves a norm's input as it is.
        is_own = DEVICE == "cpu" and not torch._C._len_torch_function_stack() and y.dtype != torch.float64
        y = functional.layer_norm(y.float() if is_own else y, (8,), m.norm.weight, m.norm.bias)
        z = functional.gelu(functional.linear(y, m.conv.weight[:, :, 0, 0]))
        return (z, y) if used_twice else z

    check(Function(function), images(), autocast=torch.bfloat16)


@pytest.mark.long
def test_transformer_layers():
    model = nn.TransformerEncoderLayer(32, 2, 64, 0.0, "gelu", batch_first=True)
    x, autocast = random(2, 20, 32), torch.bfloat16 if DEVICE == "cuda" else None
    with torch.autocast(DEVICE, autocast, enabled=bool(autocast)):
        assert {"scaled_dot_product_attention", "layer_norm"} <= set(served(model, x))
    check(model, x, autocast=autocast)
