"""Registers each layer as `torch.ops.miopen_rs.<name>`. Its arguments are its inputs, and then its options."""

from collections.abc import Sequence
from dataclasses import MISSING, fields
from typing import Any

import torch
from torch import Tensor

from .._library import MIOpenError
from . import _plans
from ._attention import Attention
from ._autograd import gradients_by_pytorch, lying_like
from ._convolution import Convolution
from ._layer import Activation, Layer, Tensors, interned
from ._norms import BatchNorm, BatchNormInference, GroupNorm, LayerNorm, RmsNorm
from ._pooling import AvgPool, MaxPool

LAYERS: dict[str, Any] = {
    "activation": Activation,
    "attention": Attention,
    "avg_pool": AvgPool,
    "batch_norm": BatchNorm,
    "batch_norm_inference": BatchNormInference,
    "convolution": Convolution,
    "group_norm": GroupNorm,
    "layer_norm": LayerNorm,
    "max_pool": MaxPool,
    "rms_norm": RmsNorm,
}
_TYPES: dict[Any, str] = {int: "int", float: "float", bool: "bool", str: "str", Sequence[int]: "int[]"}
_library = torch.library.Library("miopen_rs", "DEF")


def _check(layer: Layer, inputs: Tensors) -> None:
    """What the library cannot see, since it gets only pointers."""
    x, *others = (it for it in inputs if it is not None)
    for it in others:
        if it.device != x.device:
            raise MIOpenError(f"a tensor is on {it.device}, but must be on {x.device} with the first")
    if isinstance(layer, Convolution) and inputs[1].dtype != x.dtype:
        raise MIOpenError(f"weight is {inputs[1].dtype}, but must be {x.dtype} like x")
    for it in inputs[1:3] if isinstance(layer, BatchNorm) else ():
        if it.dtype != torch.float32 or it.shape != x.shape[1:2] or not it.is_contiguous():
            raise MIOpenError(f"weight or bias is {it.dtype} of {it.shape}, but must be {x.shape[1]} contiguous floats")
    if isinstance(layer, LayerNorm | GroupNorm) and inputs[1] is None and inputs[2] is not None:
        raise MIOpenError("bias is given, but needs a weight")


def _register(name: str, kind: Any) -> None:
    options = [it for it in fields(kind) if not it.metadata]
    declared = [
        f"{_TYPES[it.type]} {it.name}" + ("" if it.default is MISSING else f"={it.default!r}") for it in options
    ]
    count = kind.INPUTS.count(",") + 1
    _library.define(f"{name}({', '.join([kind.INPUTS, *declared])}) -> ({', '.join(['Tensor'] * kind.OUTPUTS)})")
    tensors = "Tensor?[] inputs, Tensor?[] outputs, Tensor dy, bool[] needs"
    _library.define(f"{name}_backward({', '.join([tensors, *declared])}) -> Tensor[]")

    def allocate(*arguments: Any) -> Any:
        outputs = kind(*arguments[count:]).outputs(*arguments[:count])
        return tuple(outputs) if kind.OUTPUTS > 1 else outputs[0]

    def forward(*arguments: Any) -> Any:
        layer, inputs = interned(kind(*arguments[count:])), arguments[:count]
        _check(layer, inputs)
        outputs = allocate(*arguments)
        _plans.run(layer, inputs, outputs if kind.OUTPUTS > 1 else (outputs,))
        return outputs

    def allocate_gradients(
        inputs: Tensors, outputs: Tensors, dy: Tensor, needs: Sequence[bool], *_: Any
    ) -> list[Tensor]:
        return [torch.empty_like(dy if it is None else it) for it, need in zip(inputs, needs, strict=True) if need]

    def backward(inputs: Tensors, outputs: Tensors, dy: Tensor, needs: Sequence[bool], *chosen: Any) -> list[Tensor]:
        layer = interned(kind(*chosen))
        strides = layer.outputs(*inputs)[0].stride()
        found = _plans.run(layer, inputs, outputs, lying_like(dy, strides), tuple(needs))
        promised = allocate_gradients(inputs, outputs, dy, needs)
        needed = (it for it, need in zip(found, needs, strict=True) if need)
        return [
            it if it is not dy and it.stride() == like.stride() else like.copy_(it)
            for it, like in zip(needed, promised, strict=True)
        ]

    def save(ctx: Any, inputs: Tensors, output: Any) -> None:
        ctx.chosen, (y, *others) = inputs[count:], output if kind.OUTPUTS > 1 else (output,)
        layer, has_residual = kind(*ctx.chosen), kind.TAKES_RESIDUAL and inputs[count - 1] is not None
        ctx.has_gradient = layer.has_gradient(has_residual)
        kept = [*inputs[: count - 1], None] if has_residual and ctx.has_gradient else inputs[:count]
        ctx.mark_non_differentiable(*others)
        ctx.save_for_backward(*kept, y if layer.keeps_result(has_residual) and ctx.has_gradient else None, *others)

    def differentiate(ctx: Any, dy: Tensor, *_: Any) -> Any:
        saved, needs, layer = ctx.saved_tensors, list(ctx.needs_input_grad[:count]), kind(*ctx.chosen)
        inputs, outputs = list(saved[:count]), list(saved[count:])
        if torch.is_grad_enabled() or not ctx.has_gradient or not layer.differentiates(inputs, needs):
            found = gradients_by_pytorch(layer, inputs, outputs[0], dy, needs)
        else:
            each = iter(getattr(torch.ops.miopen_rs, f"{name}_backward")(inputs, outputs, dy, needs, *ctx.chosen))
            found = [next(each) if need else None for need in needs]
        return *found, *(None for _ in ctx.needs_input_grad[count:])

    for suffix, real, fake in (("", forward, allocate), ("_backward", backward, allocate_gradients)):
        for device in ("CPU", "CUDA"):
            _library.impl(name + suffix, real, device)
        torch.library.register_fake(f"miopen_rs::{name}{suffix}", fake, lib=_library)
    torch.library.register_autograd(f"miopen_rs::{name}", differentiate, setup_context=save, lib=_library)


for _name, _kind in LAYERS.items():
    _register(_name, _kind)
