"""A layer as a node of autograd's graph. Its kernels may be launched later than the node is made."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._library import MIOpenError
from . import _plans
from ._layer import Layer, Tensors


def report(error: MIOpenError) -> None:
    warnings.warn(f"miopen-rs leaves a layer to PyTorch: {error}", stacklevel=2)


def gradients_by_pytorch(layer: Layer, inputs: Tensors, y: Tensor | None, dy: Tensor, needs: Sequence[bool]) -> Tensors:
    """These can be differentiated again. The residual was not kept, and is not needed."""
    is_recorded = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast(dy.device.type, enabled=False):
        # A tensor that is given twice must get each gradient once.
        own = [it.view_as(it) if need and it is not None else it for it, need in zip(inputs, needs, strict=True)]
        if y is not None and layer.activation:
            dy, result = dy.masked_fill(y <= 0, 0), layer.plain(*own)
        else:
            result = layer.reference(own)
        wanted = [it for it, need in zip(own, needs, strict=True) if need and it is not None]
        found = iter(torch.autograd.grad(result, wanted, dy, create_graph=is_recorded) if wanted else ())
    return [None if not need else dy if it is None else next(found) for it, need in zip(own, needs, strict=True)]


def lying_like(dy: Tensor, strides: tuple[int, ...]) -> Tensor:
    """A gradient may lie otherwise than its tensor, and often has strides of 0."""
    return dy if dy.stride() == strides else dy.new_empty_strided(dy.shape, strides).copy_(dy)


class Record:
    """What a node knows of its forward pass. Until that is launched, an activation can still be appended."""

    __slots__ = ("has_failed", "layer")

    def __init__(self, layer: Layer) -> None:
        self.layer, self.has_failed = layer, False


class Node(torch.autograd.Function):
    """It gives `outputs[0]` a history. If that tensor has been seen before, it is also `dirty`."""

    @staticmethod
    def forward(ctx: Any, record: Record, outputs: Tensors, dirty: Tensor | None, *inputs: Any) -> Tensor:
        layer, y = record.layer, outputs[0]
        has_residual = layer.has_residual(inputs)
        ctx.record, ctx.strides, ctx.count = record, y.stride(), len(inputs)
        if dirty is not None:
            ctx.mark_dirty(y)
        kept = (*inputs[:-1], None) if has_residual else inputs
        ctx.save_for_backward(*kept, y if layer.keeps_result(has_residual) else None, *outputs[1:])
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        (dy,), saved, record, needs = gradients, ctx.saved_tensors, ctx.record, ctx.needs_input_grad[3:]
        inputs, outputs, found = saved[: ctx.count], saved[ctx.count :], None
        if not (record.has_failed or torch.is_grad_enabled()) and type(dy) is Tensor and torch._C._has_storage(dy):
            try:
                dy = dy if record.layer.COPIES_GRADIENT and all(dy.stride()) else lying_like(dy, ctx.strides)
                found = _plans.run(record.layer, inputs, outputs, dy, needs)
            except MIOpenError as error:
                report(error)
        return None, None, None, *(found or gradients_by_pytorch(record.layer, inputs, outputs[0], dy, needs))


# `Node.apply` without its search for functorch's wrappers, which the callers have ruled out.
apply = super(torch.autograd.Function, Node).apply
