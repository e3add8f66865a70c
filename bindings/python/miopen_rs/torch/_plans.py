"""A layer's pass is worked out once, on meta tensors. After that it costs only its allocations and its calls."""

from collections.abc import Callable, Sequence
from ctypes import c_void_p
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._library import check, function, word
from ._arena import Need, lay_out
from ._descriptors import KEPT, ONES, ZERO, pair
from ._handles import Handle, handle
from ._progress import show_builds
from ._race import Race

# It gives a status, or None.
Step = Callable[[], int | None]


class Switches(NamedTuple):
    """Those of PyTorch that bear on a layer."""

    tf32: bool = False
    is_deterministic: bool = False
    races: bool = False


def allocator(like: Tensor, device: torch.device) -> Callable[[], Tensor]:
    return partial(torch.empty_strided, tuple(like.shape), like.stride(), dtype=like.dtype, device=device)


def bytes_allocator(size: int, device: torch.device) -> Callable[[], Tensor]:
    return partial(torch.empty_strided, (size,), (1,), dtype=torch.uint8, device=device)


def _run(steps: Sequence[Step]) -> None:
    for step in steps:
        if status := step():
            check(status)


class Plan:
    """Each meta tensor has a slot, which holds the real one during a run. It belongs to one handle, and so to one
    thread."""

    def __init__(self, on: Handle, device: torch.device, switches: Switches, given: Sequence[Any]) -> None:
        self.handle, self.device, self.switches = on, device, switches
        self.steps: list[Step] = []
        self.races: list[Race] = []
        self.real: list[Any] = []
        # The last of those given stands for every tensor that is left out.
        self._metas: list[Any] = [*given, None]
        self._given = len(self._metas)
        # For a tensor that lies within another, that one's slot and the offset.
        self._parts: dict[int, tuple[int, int]] = {}
        self._pointers: dict[int, c_void_p] = {}
        self._needs: dict[int, Need] = {}
        self._calls = 0
        self._kept_alive: list[Any] = []
        self._is_new = True

    def slot(self, tensor: Tensor | None) -> int:
        if not any(it is tensor for it in self._metas):
            self._metas.append(tensor)
        return next(index for index, it in enumerate(self._metas) if it is tensor)

    def part(self, whole: Tensor, offset: int, like: Tensor) -> Tensor:
        """Gives `like` its memory within a tensor of bytes."""
        self._parts[self.slot(like)] = self.slot(whole), offset
        return like

    def _pointer(self, tensor: Tensor) -> c_void_p:
        slot = self.slot(tensor)
        if slot >= self._given and slot not in self._parts:
            self._needs[slot] = self._needs.get(slot, Need(tensor.nbytes, self._calls))._replace(last=self._calls)
        return self._pointers.setdefault(slot, c_void_p())

    def step(self, name: str, *arguments: Any) -> None:
        """Calls miopen<name>. A tensor stands for its memory, which lasts at least until the next `call` has run."""
        self._kept_alive.append(arguments)
        self.steps.append(
            partial(function(name), *(self._pointer(it) if isinstance(it, Tensor) else word(it) for it in arguments))
        )

    def call(self, name: str, *arguments: Any) -> None:
        """Its first argument is the handle."""
        self.step(name, self.handle, *arguments)
        self._calls += 1

    def copy(self, source: Tensor, target: Tensor) -> Tensor:
        # Unless it casts, this call's scalars have the tensors' type.
        one = ONES[source.dtype if source.dtype is target.dtype else torch.float32]
        self.call("TransformTensor", one, *pair(source), ZERO, *pair(target))
        return target

    def finish(self, results: Sequence[Tensor | None]) -> None:
        """Each result gets an allocation of its own, and all else that was not given shares one."""
        self._results, arena = list(map(self.slot, results)), len(self._metas)
        made = {slot for slot in self._results if slot >= self._given}
        offsets, size = lay_out({slot: need for slot, need in self._needs.items() if slot not in made})
        self._parts |= {slot: (arena, offset) for slot, offset in offsets.items()}
        self._allocators = [(slot, allocator(self._metas[slot], self.device)) for slot in made]
        if offsets:
            is_host = self.device.type == "cpu"
            allocate = partial(self.handle.host_arena, size) if is_host else bytes_allocator(size, self.device)
            self._allocators.append((arena, allocate))
        self._empty_slots = [None] * (arena + 2 - self._given)
        self._places = [(pointer, *self._parts.get(slot, (slot, 0))) for slot, pointer in self._pointers.items()]

    def is_part(self, slot: int) -> bool:
        return slot in self._parts

    def tensor(self, slot: int) -> Any:
        """During a run."""
        if slot not in self._parts:
            return self.real[slot]
        like, (whole, offset) = self._metas[slot], self._parts[slot]
        return self.real[whole].data[offset:].view(like.dtype).as_strided(like.shape, like.stride())

    def _point(self) -> None:
        real = self.real
        for pointer, slot, offset in self._places:
            pointer.value = real[slot].data_ptr() + offset

    def race(self, first_step: int, theirs: Callable[[], None], added_to: Tensor | None = None) -> None:
        """In benchmark mode, PyTorch's kernels stand in for the steps from this one on if they prove faster."""
        if not self.switches.races:
            return
        ours, race, changed = self.steps[first_step:], Race(), self.slot(added_to)

        def by_pytorch() -> None:
            theirs()
            # Its result may have taken the place of ours.
            self._point()

        def faster() -> None:
            if race.is_due(self.device):
                saved = None if added_to is None else self.tensor(changed).clone()
                race.hold(partial(_run, ours), by_pytorch, self.device)
                if saved is not None:
                    self.tensor(changed).copy_(saved)
                winner = [by_pytorch] if race.is_lost else ours
                self.steps = [it for step in self.steps for it in (winner if step is faster else [step])]
            _run([by_pytorch] if race.is_lost else ours)

        self.steps[first_step:] = [faster]
        self.races.append(race)

    def run(self, given: Sequence[Any]) -> list[Any]:
        real = self.real = [*given, *self._empty_slots]
        try:
            for slot, allocate in self._allocators:
                real[slot] = allocate()
            self._point()
            _run(self.steps)
        finally:
            self.real = []
        if self._is_new:
            self._is_new = False
            show_builds()
        return [real[slot] for slot in self._results]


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
    plan.finish(() if dy is None else layer.backward(plan, *own, metas[-1], needs))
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
