"""Several layers as one node of autograd's graph, with one plan each way."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from ._convolution import Convolution, convolution_switches
from ._descriptors import ONE, ZERO, pair
from ._layer import RESIDUAL, Layer, Tensors
from ._plans import Plan, Switches

_ADD = 0


@dataclass
class Link:
    """A layer, and the numbers of its tensors."""

    layer: Layer
    inputs: Sequence[int | None]
    outputs: Sequence[int]

    def running(self) -> list[int]:
        """The statistics that it updates."""
        return [it for it in self.inputs[len(self.layer.history(self.inputs)) :] if it is not None]

    def keeps_result(self) -> bool:
        return self.layer.keeps_result(self.layer.has_residual(self.inputs))

    def kept(self) -> list[int | None]:
        """What its backward pass reads."""
        return [
            *(self.inputs[:RESIDUAL] if self.layer.TAKES_RESIDUAL else self.inputs),
            *self.outputs[not self.keeps_result() :],
        ]


@dataclass(eq=False)
class Chain(Layer):
    """Its result is the last link's. Its other output is bytes, for all that links keep for their gradients."""

    COPIES_GRADIENT = True
    links: Sequence[Link]
    inputs: Sequence[int]
    # The offsets in those bytes.
    parts: dict[int, int]
    # The inputs after these are running statistics.
    differentiable: int

    def switches(self, x: Tensor) -> Switches:
        return convolution_switches(x)

    def history(self, inputs: Tensors) -> Tensors:
        return inputs[: self.differentiable]

    def keeps_result(self, has_residual: bool) -> bool:
        return self.links[-1].keeps_result()

    def _numbered(self, plan: Plan, inputs: Tensors, outputs: Tensors) -> dict[int | None, Any]:
        tensors: dict[int | None, Any] = dict(zip(self.inputs, inputs, strict=False))
        for link in self.links:
            for number, it in zip(link.outputs, link.layer.outputs(*map(tensors.get, link.inputs)), strict=True):
                tensors[number] = plan.part(outputs[1], self.parts[number], it) if number in self.parts else it
        return tensors | ({} if outputs[0] is None else {self.links[-1].outputs[0]: outputs[0]})

    def forward(self, plan: Plan, inputs: Tensors, outputs: Tensors) -> None:
        tensors = self._numbered(plan, inputs, outputs)
        for link in self.links:
            link.layer.forward(plan, [tensors.get(it) for it in link.inputs], [tensors[it] for it in link.outputs])

    def _comes_last(self, tensors: dict[int | None, Any], link: Link) -> bool:
        """Where a convolution skips inputs, a gradient that is added to an earlier one need not touch those."""
        if not isinstance(link.layer, Convolution) or any(it not in (None, *self.inputs) for it in link.inputs):
            return False
        return any(map(operator.gt, link.layer.stride, tensors[link.inputs[1]].shape[2:]))

    def backward(self, plan: Plan, inputs: Tensors, outputs: Tensors, dy: Tensor, needs: Sequence[bool]) -> Tensors:
        tensors, needed = self._numbered(plan, inputs, outputs), set(compress(self.inputs, needs))
        needed |= {link.outputs[0] for link in with_gradients(self.links, needed)}
        gradients: dict[int | None, Tensor] = {self.links[-1].outputs[0]: dy}
        links = [it for it in reversed(self.links) if it.outputs[0] in needed]
        for link in sorted(links, key=partial(self._comes_last, tensors)):
            layer, numbers = link.layer, link.layer.history(link.inputs)
            read, wanted = [tensors.get(it) for it in numbers], [it in needed for it in numbers]
            if layer.TAKES_RESIDUAL:
                read[RESIDUAL] = None
            given, (like, *others) = gradients.pop(link.outputs[0]), (tensors[it] for it in link.outputs)
            if (given.dtype, given.stride()) != (like.dtype, like.stride()):
                given = plan.copy(given, torch.empty_like(like))
            arguments = plan, read, (like if link.keeps_result() else None, *others), given, wanted
            earlier = gradients.get(numbers[0])
            if (
                isinstance(layer, Convolution)
                and earlier is not None
                and earlier is not dy
                and earlier.dtype is given.dtype
            ):
                found = layer.backward(*arguments, gradients.pop(numbers[0]))
            else:
                found = layer.backward(*arguments)
            for number, gradient in zip(numbers, found, strict=True):
                if number in needed:
                    gradients[number] = _sum(plan, gradients[number], gradient) if number in gradients else gradient
        return [gradients.get(number) for number in self.inputs[: len(inputs)]]

    def plain(self, *inputs: Any) -> Tensor:
        tensors: dict[int | None, Any] = dict(zip(self.inputs, inputs, strict=False))
        for link in self.links:
            y = tensors[link.outputs[0]] = link.layer.reference([tensors.get(it) for it in link.inputs])
        return y


def with_gradients(links: Sequence[Link], inputs: set[int]) -> list[Link]:
    """Those that depend on these inputs."""
    numbers, found = set(inputs), []
    for link in links:
        if not numbers.isdisjoint(link.inputs):
            numbers.add(link.outputs[0])
            found.append(link)
    return found


def _sum(plan: Plan, a: Tensor, b: Tensor) -> Tensor:
    total = torch.empty_like(a)
    b = b if b.dtype is a.dtype else plan.copy(b, torch.empty_like(a))
    plan.call("OpTensor", _ADD, ONE, *pair(a), ONE, *pair(b), ZERO, *pair(total))
    return total
