"""Convolutions, with what can follow one in its epilogue."""

from collections.abc import Sequence
from ctypes import byref, c_double, c_void_p
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._library import Object, ints, invoke, query
from ._descriptors import ACTIVATIONS, KEPT, ONE, ZERO, activation, described, empty, memory_format, pair, per_channel
from ._layer import RESIDUAL, Layer, Tensors, activation_gradient, writing
from ._plans import Plan, Switches

_FORWARD, _DATA, _WEIGHTS = "Forward", "BackwardData", "BackwardWeights"
_DETERMINISTIC, _SPATIAL = 1, 1
_by_pytorch = torch.ops.aten.convolution_backward.default


@lru_cache(KEPT)
def _describe(geometry: tuple[Any, ...], is_deterministic: bool) -> Object:
    (stride, padding, dilation, transposed, output_padding, groups), made = geometry, Object("ConvolutionDescriptor")
    invoke("InitConvolutionNdDescriptor", made, len(stride), ints(padding), ints(stride), ints(dilation), transposed)
    invoke("SetConvolutionGroupCount", made, groups)
    invoke("SetTransposeConvNdOutputPadding", made, len(stride), ints(output_padding))
    invoke("SetConvolutionAttribute", made, _DETERMINISTIC, is_deterministic)
    return made


def _allows_tf32(x: Tensor) -> bool:
    if x.dtype is not torch.float32 or not x.is_cuda:
        return False
    # PyTorch 2.9 brought a switch for each operation, and raises if the old one is read where those differ.
    switch = getattr(torch.backends.cudnn, "conv", None)
    return switch.fp32_precision == "tf32" if switch else torch.backends.cudnn.allow_tf32


_switches = cache(Switches)


def convolution_switches(x: Tensor) -> Switches:
    is_deterministic = torch._C._get_cudnn_deterministic() or torch._C._get_deterministic_algorithms()
    return _switches(
        _allows_tf32(x), is_deterministic, x.is_cuda and torch._C._get_cudnn_benchmark() and not is_deterministic
    )


@dataclass(eq=False)
class Convolution(Layer):
    """Under autocast the weight and the bias may be float32 beside a 16-bit x."""

    INPUTS = "Tensor x, Tensor weight, Tensor? bias, Tensor? residual"
    TAKES_RESIDUAL = True
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    transposed: bool
    output_padding: Sequence[int]
    groups: int
    activation: str = ""
    slope: float = 0.0
    # With this, a batch norm's weight, bias, mean and variance follow the residual.
    norm_epsilon: float = field(default=0.0, metadata={"internal": True})

    def geometry(self) -> tuple[Any, ...]:
        return (
            tuple(self.stride),
            tuple(self.padding),
            tuple(self.dilation),
            self.transposed,
            tuple(self.output_padding),
            self.groups,
        )

    def shape(self, x: Tensor, weight: Tensor) -> list[int]:
        axes = zip(
            x.shape[2:], weight.shape[2:], self.stride, self.padding, self.dilation, self.output_padding, strict=True
        )
        if self.transposed:
            return [
                x.shape[0],
                weight.shape[1] * self.groups,
                *((n - 1) * s - 2 * p + d * (k - 1) + 1 + o for n, k, s, p, d, o in axes),
            ]
        return [x.shape[0], weight.shape[0], *((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d, _ in axes)]

    def outputs(self, *inputs: Any) -> Tensors:
        x, weight = inputs[:2]
        layout = memory_format(x)
        y = empty(x, self.shape(x, weight), memory_format(weight) if layout is torch.contiguous_format else layout)
        # The weight's cast is kept for the backward pass.
        return (y,) if weight.dtype is x.dtype else (y, torch.empty_like(weight, dtype=x.dtype))

    def switches(self, x: Tensor) -> Switches:
        return convolution_switches(x)

    def _operands(self, plan: Plan, direction: str, first: Tensor, second: Tensor, result: Tensor) -> tuple[Any, Any]:
        """A call's arguments up to its algorithm, and its workspace."""
        conv = _describe(self.geometry(), plan.switches.is_deterministic)
        read = (second, first) if direction is _FORWARD else (first, second)
        size = query(
            f"Convolution{direction}GetWorkSpaceSize", plan.handle, *map(described, read), conv, described(result)
        )
        return (ONE, *pair(first), *pair(second), conv, 0), (
            empty(first, size, dtype=torch.uint8) if size else None,
            size,
        )

    def _call(
        self, plan: Plan, direction: str, first: Tensor, second: Tensor, result: Tensor, beta: Any = ZERO
    ) -> None:
        operands, workspace = self._operands(plan, direction, first, second, result)
        plan.call(f"Convolution{direction}", *operands, beta, *pair(result), *workspace)

    def forward(self, plan: Plan, inputs: Tensors, outputs: Tensors) -> None:
        (x, w, bias, residual, *norm), y = inputs, outputs[0]
        if len(outputs) > 1:
            w = plan.copy(w, outputs[1])
        first_step = len(plan.steps)
        if norm:
            self._forward_with_norm(plan, x, w, bias, norm, y)
        elif bias is None and residual is None and not self.activation:
            self._call(plan, _FORWARD, x, w, y)
        else:
            operands, workspace = self._operands(plan, _FORWARD, x, w, y)
            rest = (
                None if bias is None else per_channel(bias, y.ndim),
                bias,
                activation(self.activation, self.slope),
                *pair(y),
            )
            plan.call("ConvolutionBiasActivationForward", *operands, *workspace, ONE, *pair(residual), *rest)
        *read, written = map(plan.slot, (x, w, bias, residual, *norm, y))

        def theirs() -> None:
            result = plan.tensor(written)
            with writing(result):
                found = self.as_usual(list(map(plan.tensor, read)))
                # With an activation, autograd may have saved the result's memory.
                if self.activation or plan.is_part(written) or found.stride() != y.stride():
                    result.data.copy_(found)
                else:
                    result.data = found

        plan.race(first_step, theirs)

    def _forward_with_norm(
        self, plan: Plan, x: Tensor, w: Tensor, bias: Tensor | None, norm: Tensors, y: Tensor
    ) -> None:
        fused, arguments, (mode, a) = (
            Object("FusionPlan", 0, described(x)),
            Object("OperatorArgs"),
            ACTIVATIONS[self.activation],
        )

        def append(created: str, described_by: Sequence[Any], set_by: str, *values: Any) -> None:
            invoke(f"CreateOp{created}", fused, byref(op := c_void_p()), *described_by)
            plan.step(f"SetOpArgs{set_by}", arguments, op, ONE, ZERO, *values)

        append(
            "ConvForward", (_describe(self.geometry(), plan.switches.is_deterministic), described(w)), "ConvForward", w
        )
        if bias is not None:
            append("BiasForward", [per_channel(bias, y.ndim)], "BiasForward", bias)
        append(
            "BatchNormInference",
            (_SPATIAL, per_channel(norm[0], y.ndim)),
            "BatchNormInference",
            *norm,
            c_double(self.norm_epsilon),
        )
        append("ActivationForward", [mode], "ActivForward", *map(c_double, (a or self.slope, 1, 0)))
        invoke("CompileFusionPlan", plan.handle, fused)
        plan.call("ExecuteFusionPlan", fused, *pair(x), *pair(y), arguments)

    def _gradient(
        self, plan: Plan, direction: str, x: Tensor, w: Tensor, dy: Tensor, result: Tensor, adds: bool = False
    ) -> Tensor:
        first_step, mask = len(plan.steps), [direction is _DATA, direction is _WEIGHTS, False]
        self._call(plan, direction, dy, w if direction is _DATA else x, result, ONE if adds else ZERO)
        *read, written = map(plan.slot, (dy, x, w, result))

        def theirs() -> None:
            found = _by_pytorch(*map(plan.tensor, read), None, *self.geometry(), mask)[mask[1]]
            if adds:
                plan.tensor(written).add_(found)
            elif plan.is_part(written) or (found.dtype, found.stride()) != (result.dtype, result.stride()):
                plan.tensor(written).copy_(found)
            else:
                plan.real[written] = found

        plan.race(first_step, theirs, result if adds else None)
        return result

    def backward(
        self, plan: Plan, inputs: Tensors, outputs: Tensors, dy: Tensor, needs: Sequence[bool], dx: Tensor | None = None
    ) -> Tensors:
        """If `dx` is given, the gradient is added to it."""
        x, weight, bias = inputs[:3]
        w, db = outputs[1] if len(outputs) > 1 else weight, None
        if self.activation:
            dy = activation_gradient(plan, "relu", 0.0, outputs[0], dy)
        if needs[2]:
            db = empty(bias, bias.shape)
            plan.call("ReduceTensor", _sum(), None, 0, None, 0, ONE, *pair(dy), ZERO, per_channel(db, dy.ndim), db)
        if needs[0]:
            dx = self._gradient(
                plan, _DATA, x, w, dy, empty(x, x.shape, memory_format(dy)) if dx is None else dx, dx is not None
            )
        dw = self._gradient(plan, _WEIGHTS, x, w, dy, torch.empty_like(weight)) if needs[1] else None
        return dx, dw, db, dy if needs[RESIDUAL] else None

    def plain(self, *inputs: Any) -> Tensor:
        x, weight, bias, _, *norm = inputs
        y = torch.convolution(x, weight.to(x.dtype), None if bias is None else bias.to(x.dtype), *self.geometry())
        return functional.batch_norm(y, norm[2], norm[3], norm[0], norm[1], eps=self.norm_epsilon) if norm else y

    def keeps_result(self, has_residual: bool) -> bool:
        return bool(self.activation)


@cache
def _sum() -> Object:
    made = Object("ReduceTensorDescriptor")
    invoke("SetReduceTensorDescriptor", made, 0, 1, 1, 0, 0)
    return made
