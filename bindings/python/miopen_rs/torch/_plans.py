"""A layer's pass is worked out once, on meta tensors. After that it costs only its allocations and its calls."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._library import check, function, word
from ._descriptors import KEPT, ONE, ZERO, pair
from ._handles import Handle, handle
from ._progress import show_builds
from ._race import Race

# It reads the real tensors, and puts those that it makes among them.
Step = Callable[[list[Any]], None]


class Switches(NamedTuple):
    """Those of PyTorch that bear on a layer."""

    tf32: bool = False
    is_deterministic: bool = False
    races: bool = False


def allocator(like: Tensor, device: torch.device) -> Callable[[], Tensor]:
    return partial(torch.empty_strided, tuple(like.shape), like.stride(), dtype=like.dtype, device=device)


class Plan:
    """It belongs to one handle, and so to one thread."""

    def __init__(self, on: Handle, device: torch.device, switches: Switches, given: Sequence[Any]) -> None:
        self.handle, self.device, self.switches = on, device, switches
        self.steps: list[Step] = []
        self.results: list[int] = []
        self.races: list[Race] = []
        # The last of those given stands for every tensor that is left out.
        self._tensors, self._given = [*given, None], len(given)
        self._freed: set[int] = set()
        # For a tensor that lies within another, that one's slot and the offset.
        self._parts: dict[int, tuple[int, int]] = {}
        self._is_new = True

    def slot(self, tensor: Tensor | None) -> int:
        return next(index for index, it in enumerate(self._tensors) if it is tensor)

    def part(self, whole: Tensor, offset: int, like: Tensor) -> Tensor:
        """Gives `like` its memory within a tensor of bytes."""
        self._parts[len(self._tensors)] = self.slot(whole), offset
        self._tensors.append(like)
        return like

    def step(self, name: str, *arguments: Any) -> Step:
        """Calls miopen<name>. A tensor stands for its memory, and is allocated where it first comes."""
        words, call = [word(None if isinstance(it, Tensor) else it) for it in arguments], function(name)
        new, pointers = [], []
        for argument, pointer in zip(arguments, words, strict=True):
            if isinstance(argument, Tensor):
                if not any(it is argument for it in self._tensors):
                    new.append((len(self._tensors), allocator(argument, self.device)))
                    self._tensors.append(argument)
                slot = self.slot(argument)
                pointers.append((pointer, *self._parts.get(slot, (slot, 0))))

        def run(tensors: list[Any], _kept_alive: Any = arguments) -> None:
            for slot, allocate in new:
                tensors[slot] = allocate()
            for pointer, slot, offset in pointers:
                pointer.value = tensors[slot].data_ptr() + offset
            if status := call(*words):
                check(status)

        return run

    def call(self, name: str, *arguments: Any) -> None:
        """Adds a call whose first argument is the handle."""
        self.steps.append(self.step(name, self.handle, *arguments))

    def copy(self, source: Tensor, target: Tensor) -> Tensor:
        self.call("TransformTensor", ONE, *pair(source), ZERO, *pair(target))
        return target

    def race(self, first_step: int, theirs: Step, read: Sequence[int], added_to: Tensor | None = None) -> None:
        """In benchmark mode, PyTorch's kernels stand in for the steps from this one on if they prove faster."""
        if not self.switches.races:
            return
        ours, race, device, changed = self.steps[first_step:], Race(), self.device, self.slot(added_to)
        parts: list[Any] = [(slot, self._tensors[slot], *self._parts[slot]) for slot in read if slot in self._parts]

        def faster(tensors: list[Any]) -> None:
            for slot, like, whole, offset in parts if race.is_lost is not False else ():
                tensors[slot] = tensors[whole][offset:].view(like.dtype).as_strided(like.shape, like.stride())
            if race.is_lost is None and race.is_due(device):
                copies = [it.clone() if slot == changed and it is not None else it for slot, it in enumerate(tensors)]
                race.hold(lambda: [step(copies) for step in ours], partial(theirs, copies), device)
            for step in [theirs] if race.is_lost else ours:
                step(tensors)

        self.steps[first_step:] = [faster]
        self.races.append(race)

    def free_all_but(self, needed: Sequence[Any]) -> None:
        """Of the tensors that the plan has made."""
        slots = [
            slot
            for slot, it in enumerate(self._tensors)
            if slot > self._given
            and slot not in self._freed
            and slot not in self._parts
            and not any(it is other for other in needed)
        ]
        self._freed.update(slots)

        def free(tensors: list[Any]) -> None:
            for slot in slots:
                tensors[slot] = None

        self.steps += [free] if slots else []

    def run(self, given: Sequence[Any]) -> list[Any]:
        tensors = [*given, *[None] * (len(self._tensors) - self._given)]
        for step in self.steps:
            step(tensors)
        if self._is_new:
            self._is_new = False
            show_builds()
        return [tensors[slot] for slot in self.results]


def plan_for(
    layer: Any,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    dy: Tensor | None = None,
    needs: Sequence[bool] = (),
    lie_as_before: bool = False,
) -> Plan:
    """A layer's forward pass on the current stream, or with `dy` its backward pass, whose results are the gradients."""
    given, x = (*inputs, *outputs, dy), inputs[0]
    switches = layer.switches(x)
    on = handle(x.get_device(), switches.tf32)
    key = (
        layer,
        switches,
        needs,
        *[it if it is None else (it.dtype, it.shape, it.stride()) for it in (() if lie_as_before else given)],
    )
    if plan := on.plans.get(key):
        return plan
    metas = [it if it is None else allocator(it, torch.device("meta"))() for it in given]
    plan, own = Plan(on, x.device, switches, metas), (metas[: len(inputs)], metas[len(inputs) : -1])
    if dy is None:
        layer.forward(plan, *own)
    else:
        plan.results = [plan.slot(it) for it in layer.backward(plan, *own, metas[-1], needs)]
    if len(on.plans) >= KEPT:
        on.plans.clear()
    on.plans[key] = plan
    return plan


def run(
    layer: Any,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    dy: Tensor | None = None,
    needs: Sequence[bool] = (),
    lie_as_before: bool = False,
) -> list[Any]:
    return plan_for(layer, inputs, outputs, dy, needs, lie_as_before).run((*inputs, *outputs, dy))
