"""Batch, layer, RMS and group norm."""

from collections.abc import Sequence
from ctypes import c_double, c_float
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ._descriptors import ONE, ZERO, activation, empty, memory_format, pair, per_channel
from ._layer import RESIDUAL, Layer, Tensors
from ._plans import Plan

_SPATIAL, _RMS_MODES = 1, 4


def _statistics(x: Tensor, count: int, *shape: Any) -> list[Tensor]:
    return [empty(x, shape, dtype=torch.float32) for _ in range(count)]


def _gradients(parameters: Tensors, needs: Sequence[bool]) -> list[Tensor | None]:
    return [empty(it, it.shape) if need else None for it, need in zip(parameters, needs, strict=False)]


@dataclass(eq=False)
class BatchNorm(Layer):
    """With the batch's own statistics. It also gives the mean, and the inverse of the deviation."""

    INPUTS = "Tensor x, Tensor weight, Tensor bias, Tensor? residual"
    OUTPUTS = 3
    TAKES_RESIDUAL = True
    eps: float = 1e-5
    activation: str = ""
    slope: float = 0.0
    # For the running mean and variance, which may follow the residual.
    momentum: float = field(default=0.0, metadata={"internal": True})

    def outputs(self, *inputs: Any) -> Tensors:
        x = inputs[0]
        return empty(x, x.shape, memory_format(x)), *_statistics(x, 2, x.shape[1])

    def forward(self, plan: Plan, inputs: Tensors, outputs: Tensors) -> None:
        (x, weight, bias, residual, *running), (y, mean, inverse) = inputs, outputs
        function, like = activation(self.activation, self.slope), per_channel(mean, x.ndim)
        rest = weight, bias, c_double(self.momentum), *(running or (None, None)), c_double(self.eps), mean, inverse
        if residual is None:
            plan.call(
                "BatchNormForwardTrainingActivation",
                _SPATIAL,
                ONE,
                ZERO,
                *pair(x),
                *pair(y),
                like,
                like,
                like,
                like,
                *rest,
                function,
            )
        else:
            plan.call("ExtBatchNormAddForward", _SPATIAL, function, *pair(x), *pair(residual), *pair(y), like, *rest)

    def backward(self, plan: Plan, inputs: Tensors, outputs: Tensors, dy: Tensor, needs: Sequence[bool]) -> Tensors:
        (x, weight, bias), (y, mean, inverse) = inputs[:3], outputs
        dx, (dw, db) = torch.empty_like(dy), _statistics(x, 2, x.shape[1])
        function, like = activation(self.activation, self.slope), per_channel(mean, x.ndim)
        rest = weight, bias, dw, db, c_double(self.eps), mean, inverse
        if y is None:
            plain = *pair(x), *pair(dy), *pair(dx), like, like, like, like
            plan.call("BatchNormBackwardActivation", _SPATIAL, ONE, ZERO, ONE, ZERO, *plain, *rest, function)
            return dx, dw, db, dy if needs[RESIDUAL] else None
        dresidual = torch.empty_like(dy)
        tensors = *pair(x), None, None, *pair(y), *pair(dy), *pair(dx), *pair(dresidual), like
        plan.call("ExtBatchNormAddBackward", _SPATIAL, function, *tensors, *rest)
        return dx, dw, db, dresidual if needs[RESIDUAL] else None

    def plain(self, *inputs: Any) -> Tensor:
        return functional.batch_norm(inputs[0], None, None, inputs[1], inputs[2], True, eps=self.eps)

    def history(self, inputs: Tensors) -> Tensors:
        return inputs[: RESIDUAL + 1]

    def keeps_result(self, has_residual: bool) -> bool:
        return has_residual and bool(self.activation)

    def fall_back(self, inputs: Tensors, y: Tensor) -> None:
        super().fall_back(inputs, y)
        if running := inputs[RESIDUAL + 1 :]:
            functional.batch_norm(inputs[0], *running, training=True, momentum=self.momentum)


@dataclass(eq=False)
class BatchNormInference(Layer):
    """With estimates. Its gradients are PyTorch's."""

    INPUTS = "Tensor x, Tensor weight, Tensor bias, Tensor mean, Tensor variance"
    eps: float = 1e-5
    activation: str = ""
    slope: float = 0.0

    def outputs(self, *inputs: Any) -> Tensors:
        return (empty(inputs[0], inputs[0].shape, memory_format(inputs[0])),)

    def forward(self, plan: Plan, inputs: Tensors, outputs: Tensors) -> None:
        x, *vectors = inputs
        rest = *(per_channel(it, x.ndim) for it in vectors), *vectors, c_double(self.eps)
        plan.call(
            "BatchNormForwardInferenceActivation",
            _SPATIAL,
            ONE,
            ZERO,
            *pair(x),
            *pair(outputs[0]),
            *rest,
            activation(self.activation, self.slope),
        )

    def differentiates(self, inputs: Tensors, needs: Sequence[bool]) -> bool:
        return False

    def plain(self, *inputs: Any) -> Tensor:
        x, weight, bias, mean, variance = inputs
        return functional.batch_norm(x, mean, variance, weight, bias, eps=self.eps)


@dataclass(eq=False)
class Widening(Layer):
    """Under autocast on a GPU these norms give float32, whatever they are given."""

    widens: bool = field(default=False, kw_only=True, metadata={"internal": True})

    def read(self, plan: Plan, x: Tensor) -> Tensor:
        return plan.copy(x, torch.empty_like(x, dtype=torch.float32)) if self.widens else x

    def result(self, x: Tensor, layout: torch.memory_format = torch.contiguous_format) -> Tensor:
        return empty(x, x.shape, layout, torch.float32 if self.widens else None)

    def by_pytorch(self, norm: Any, shape: Any, eps: float, x: Tensor, *parameters: Tensor | None) -> Tensor:
        # PyTorch wants the parameters in x's type.
        if self.widens or any(it is not None and it.dtype is not x.dtype for it in parameters):
            y = norm(x.float(), shape, *(None if it is None else it.float() for it in parameters), eps)
            return y if self.widens else y.to(x.dtype)
        return norm(x, shape, *parameters, eps)


@dataclass(eq=False)
class LayerNorm(Widening):
    """Over the last `axes` axes. It also gives each row's mean, and the inverse of its deviation."""

    INPUTS = "Tensor x, Tensor? weight, Tensor? bias"
    OUTPUTS = 3
    axes: int = 1
    eps: float = 1e-5

    def outputs(self, *inputs: Any) -> Tensors:
        x = inputs[0]
        return self.result(x), *_statistics(x, 2, *x.shape[: -self.axes], 1)

    def forward(self, plan: Plan, inputs: Tensors, outputs: Tensors) -> None:
        x, (_, weight, bias), (y, mean, rstd) = self.read(plan, inputs[0]), inputs, outputs
        rest = c_float(self.eps), x.ndim - self.axes, *pair(y), *pair(mean), *pair(rstd)
        plan.call("LayerNormForward", weight is not None, *pair(x), *pair(weight), *pair(bias), *rest)

    def backward(self, plan: Plan, inputs: Tensors, outputs: Tensors, dy: Tensor, needs: Sequence[bool]) -> Tensors:
        x, weight, (_, mean, rstd) = self.read(plan, inputs[0]), inputs[1], outputs
        dx, (dw, db) = torch.empty_like(dy), _gradients(inputs[1:], needs[1:])
        rest = *pair(mean), *pair(rstd), x.ndim - self.axes, *pair(dx), *pair(dw), *pair(db)
        plan.call("LayerNormBackward", weight is not None, None, 0, *pair(dy), *pair(x), *pair(weight), *rest)
        return dx, dw, db

    def plain(self, *inputs: Any) -> Tensor:
        return self.by_pytorch(functional.layer_norm, inputs[0].shape[-self.axes :], self.eps, *inputs)


@dataclass(eq=False)
class RmsNorm(Widening):
    """Over the last axis. It also gives the inverse of each row's root mean square."""

    INPUTS = "Tensor x, Tensor? weight"
    OUTPUTS = 2
    eps: float = 1e-6

    def outputs(self, *inputs: Any) -> Tensors:
        return self.result(inputs[0]), *_statistics(inputs[0], 1, *inputs[0].shape[:-1], 1)

    def forward(self, plan: Plan, inputs: Tensors, outputs: Tensors) -> None:
        (x, weight), (y, rstd) = inputs, outputs
        plan.call(
            "T5LayerNormForward",
            _RMS_MODES + (weight is not None),
            *pair(x),
            *pair(weight),
            c_float(self.eps),
            *pair(y),
            *pair(rstd),
        )

    def backward(self, plan: Plan, inputs: Tensors, outputs: Tensors, dy: Tensor, needs: Sequence[bool]) -> Tensors:
        (x, weight), dx, (dw,) = inputs, torch.empty_like(dy), _gradients(inputs[1:], needs[1:])
        rest = *pair(dy), *pair(x), *pair(weight), *pair(outputs[1]), *pair(dx), *pair(dw)
        plan.call("T5LayerNormBackward", _RMS_MODES + (weight is not None), None, 0, *rest)
        return dx, dw

    def plain(self, *inputs: Any) -> Tensor:
        return self.by_pytorch(functional.rms_norm, inputs[0].shape[-1:], self.eps, *inputs)


@dataclass(eq=False)
class GroupNorm(Widening):
    """It keeps channels last. It also gives each group's mean, and the inverse of its deviation."""

    INPUTS = "Tensor x, Tensor? weight, Tensor? bias"
    OUTPUTS = 3
    groups: int = 1
    eps: float = 1e-5
    activation: str = ""
    slope: float = 0.0

    def outputs(self, *inputs: Any) -> Tensors:
        x = inputs[0]
        return self.result(x, memory_format(x)), *_statistics(x, 2, x.shape[0], self.groups)

    def forward(self, plan: Plan, inputs: Tensors, outputs: Tensors) -> None:
        x, (_, weight, bias), (y, mean, rstd) = self.read(plan, inputs[0]), inputs, outputs
        rest = self.groups, c_float(self.eps), *pair(y), *pair(mean), *pair(rstd)
        plan.call(
            "ExtGroupNormForward", activation(self.activation, self.slope), *pair(x), *pair(weight), *pair(bias), *rest
        )

    def backward(self, plan: Plan, inputs: Tensors, outputs: Tensors, dy: Tensor, needs: Sequence[bool]) -> Tensors:
        x, (_, weight, bias), (_, mean, rstd) = self.read(plan, inputs[0]), inputs, outputs
        dx, (dw, db) = torch.empty_like(dy), _gradients(inputs[1:], needs[1:])
        rest = *pair(weight), *pair(bias), *pair(mean), *pair(rstd), self.groups, *pair(dx), *pair(dw), *pair(db)
        plan.call("ExtGroupNormBackward", activation(self.activation, self.slope), *pair(dy), *pair(x), *rest)
        return dx, dw, db

    def plain(self, *inputs: Any) -> Tensor:
        return self.by_pytorch(functional.group_norm, self.groups, self.eps, *inputs)
