"""Pooling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._library import Object, ints, invoke
from ._descriptors import KEPT, ONE, ZERO, described, empty, memory_format, pair
from ._layer import Layer, Tensors
from ._plans import Plan

_MAX, _AVERAGE, _INCLUSIVE, _UINT32, _WITHIN_WINDOW = 0, 1, 2, 2, 0


@lru_cache(KEPT)
def _describe(mode: int, window: tuple[int, ...], stride: tuple[int, ...], padding: tuple[int, ...]) -> Object:
    made = Object("PoolingDescriptor")
    invoke("SetNdPoolingDescriptor", made, mode, len(window), ints(window), ints(padding), ints(stride))
    invoke("SetPoolingWorkSpaceIndexMode", made, _WITHIN_WINDOW)
    if math.prod(window) > 255:
        invoke("SetPoolingIndexType", made, _UINT32)
    return made


@dataclass(eq=False)
class _Pool(Layer):
    INPUTS = "Tensor x"
    kernel_size: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]

    def result(self, x: Tensor, rounds_up: bool) -> Tensor:
        lengths = []
        for n, k, s, p in zip(x.shape[2:], self.kernel_size, self.stride, self.padding, strict=True):
            steps = (n + 2 * p - k + rounds_up * (s - 1)) // s
            # No window starts in the padding at the end.
            lengths.append(steps if rounds_up and steps * s >= n + p else steps + 1)
        return empty(x, (*x.shape[:2], *lengths), memory_format(x))

    def mode(self) -> int:
        raise NotImplementedError

    def descriptor(self) -> Object:
        return _describe(self.mode(), tuple(self.kernel_size), tuple(self.stride), tuple(self.padding))

    def forward(self, plan: Plan, inputs: Tensors, outputs: Tensors) -> None:
        indices = (True, outputs[1], outputs[1].nbytes) if len(outputs) > 1 else (False, None, 0)
        plan.call("PoolingForward", self.descriptor(), ONE, *pair(inputs[0]), ZERO, *pair(outputs[0]), *indices)

    def backward(self, plan: Plan, inputs: Tensors, outputs: Tensors, dy: Tensor, needs: Sequence[bool]) -> Tensors:
        x, indices = inputs[0], outputs[1] if len(outputs) > 1 else None
        dx = empty(x, x.shape, memory_format(x))
        plan.call(
            "PoolingBackward",
            self.descriptor(),
            ONE,
            described(dy),
            None,
            *pair(dy),
            described(dx),
            None,
            ZERO,
            *pair(dx),
            indices,
        )
        return (dx,)


@dataclass(eq=False)
class MaxPool(_Pool):
    """It also gives each maximum's place in its window, in an order of the library's."""

    OUTPUTS = 2
    ceil_mode: bool = False

    def mode(self) -> int:
        return _MAX

    def outputs(self, *inputs: Any) -> Tensors:
        y = self.result(inputs[0], self.ceil_mode)
        return y, empty(y, y.numel(), dtype=torch.int32 if math.prod(self.kernel_size) > 255 else torch.uint8)

    def plain(self, *inputs: Any) -> Tensor:
        pool = getattr(functional, f"max_pool{len(self.stride)}d")
        return pool(inputs[0], self.kernel_size, self.stride, self.padding, ceil_mode=self.ceil_mode)


@dataclass(eq=False)
class AvgPool(_Pool):
    count_include_pad: bool = True

    def mode(self) -> int:
        return _INCLUSIVE if self.count_include_pad else _AVERAGE

    def outputs(self, *inputs: Any) -> Tensors:
        return (self.result(inputs[0], False),)

    def plain(self, *inputs: Any) -> Tensor:
        pool = getattr(functional, f"avg_pool{len(self.stride)}d")
        return pool(inputs[0], self.kernel_size, self.stride, self.padding, count_include_pad=self.count_include_pad)
