"""Turns one run of a block into a list of calls: chains of our layers, and what PyTorch did between them."""

import itertools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from . import _plans
from ._arena import Need, lay_out
from ._autograd import Record, apply
from ._chain import Chain, Link, with_gradients
from ._convolution import convolution_switches
from ._handles import current_stream
from ._jobs import Job
from ._purity import is_constant
from ._routes import ACTIVATION_ROUTES, ADDITIONS, ROUTES
from ._scope import saved_tensor_hooks

# How their results lie depends only on how their arguments do.
_REPEATABLE = {
    *(
        *ROUTES,
        *ACTIVATION_ROUTES,
        *ADDITIONS,
        torch.cat,
        torch.flatten,
        torch.mul,
        torch.mean,
        Tensor.__mul__,
        Tensor.__imul__,
    ),
    *(getattr(functional, it) for it in ("linear", "dropout", "adaptive_avg_pool2d", "hardsigmoid", "mish", "pad")),
    *(getattr(Tensor, it) for it in ("chunk", "contiguous", "flatten", "mean", "mul", "mul_", "permute", "reshape")),
    *(Tensor.to, Tensor.transpose, Tensor.unbind, Tensor.view),
}


@dataclass(frozen=True)
class _Value:
    number: int


def _filled(argument: Any, values: dict[int, Tensor]) -> Any:
    kind = type(argument)
    return (
        values[argument.number]
        if kind is _Value
        else [_filled(it, values) for it in argument]
        if kind is list
        else argument
    )


@dataclass(eq=False)
class _Call:
    """Each tensor of a run has a number."""

    inputs: Sequence[int | None]
    outputs: Sequence[int]
    # These are not needed after it.
    spent: list[int] = field(default_factory=list, kw_only=True)

    def run(self, values: dict[int, Tensor]) -> None:
        raise NotImplementedError


@dataclass(eq=False)
class _PyTorchCall(_Call):
    func: Any
    args: list[Any]
    kwargs: dict[str, Any]

    def run(self, values: dict[int, Tensor]) -> None:
        result = self.func(
            *_filled(self.args, values), **{name: _filled(it, values) for name, it in self.kwargs.items()}
        )
        values.update(zip(self.outputs, result if type(result) is tuple else (result,), strict=True))


@dataclass(eq=False)
class _ChainCall(_Call):
    chain: Chain
    allocators: list[Callable[[], Tensor]]
    has_history: bool

    def run(self, values: dict[int, Tensor]) -> None:
        inputs, outputs = [values[it] for it in self.chain.inputs], [allocate() for allocate in self.allocators]
        _plans.run(self.chain, inputs, outputs, lie_as_before=True)
        if self.has_history:
            apply(Record(self.chain), outputs, None, *self.chain.history(inputs))
        values[self.outputs[0]] = outputs[0]


@dataclass
class Replay:
    calls: list[_Call]
    # Batch norms count their batches in these.
    counters: list[int]
    result: int

    def run(self, tensors: Sequence[Tensor]) -> Tensor:
        values = dict(enumerate(tensors))
        for call in self.calls:
            call.run(values)
            for number in call.spent:
                del values[number]
        return values[self.result]


class Recording:
    def __init__(self, tensors: Sequence[Tensor]) -> None:
        """They are the block's input, parameters and buffers."""
        self._x, self._given, self._is_recorded = tensors[0], len(tensors), torch.is_grad_enabled()
        self._first_modes = self._modes()
        self._numbers: dict[int, tuple[Any, int]] = {}
        self._fresh = itertools.count()
        self._calls: list[Link | _Call] = []
        self._counters: list[int] = []
        self._allocators: dict[int, Callable[[], Tensor]] = {}
        self._bytes: dict[int, int] = {}
        self._trained: set[int] = set()
        self.jobs: dict[Job, Link] = {}
        for it in tensors:
            self._add(it)
        self._is_whole = len(self._numbers) == len(tensors)

    def _modes(self) -> tuple[Any, ...]:
        """What a `with` within the block may change. A replay would not."""
        x, casts = self._x, [torch.is_autocast_enabled(it) and torch.get_autocast_dtype(it) for it in ("cpu", "cuda")]
        return (
            torch.is_grad_enabled(),
            casts,
            current_stream(x.get_device()),
            convolution_switches(x),
            saved_tensor_hooks(False),
        )

    def _add(self, tensor: Any) -> int:
        self._numbers[id(tensor)] = weakref.ref(tensor), (number := next(self._fresh))
        return number

    def _number(self, tensor: Any) -> int:
        reference, number = self._numbers.get(id(tensor), (lambda: None, -1))
        self._is_whole &= (
            reference() is tensor and tensor.device == self._x.device and self._modes() == self._first_modes
        )
        if self._is_whole and self._is_recorded and tensor.requires_grad:
            self._trained.add(number)
        return number

    def note(self, job: Job) -> None:
        if job not in self.jobs:
            inputs = [it if it is None else self._number(it) for it in job.inputs]
            tensors: list[Any] = [job.result(), *job.others]
            outputs = [self._add(tensors[0]), *(next(self._fresh) for _ in job.others)]
            self._allocators[outputs[0]] = job.allocators[0]
            self._bytes.update(zip(outputs, (it.nbytes for it in tensors), strict=True))
            self._calls.append(self.jobs.setdefault(job, Link(job.record.layer, inputs, outputs)))
        self.jobs[job].layer = job.record.layer

    def passed(self, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        """PyTorch has made this call."""
        inputs: list[int] = []

        def template(argument: Any) -> Any:
            if isinstance(argument, Tensor):
                inputs.append(self._number(argument))
                return _Value(inputs[-1])
            if type(argument) in (list, tuple) and not is_constant(argument):
                return list(map(template, argument))
            self._is_whole &= is_constant(argument)
            return argument

        args, kwargs = list(map(template, args)), {name: template(it) for name, it in kwargs.items()}
        results = result if type(result) is tuple else (result,)
        self._is_whole &= func in _REPEATABLE and all(type(it) is Tensor for it in results)
        if not self._is_whole:
            return
        if (
            func is Tensor.add_
            and result.dtype is torch.int64
            and args[1:] == [1]
            and not kwargs
            and inputs[0] < self._given
        ):
            self._counters.append(inputs[0])
        else:
            self._calls.append(_PyTorchCall(inputs, list(map(self._add, results)), func, args, kwargs))

    def _chain_call(self, links: list[Link]) -> _Call:
        made = {it for link in links for it in link.outputs}
        given = [it for link in links for it in link.layer.history(link.inputs) if it is not None and it not in made]
        inputs = [*dict.fromkeys(given), *(it for link in links for it in link.running())]
        trained, result = with_gradients(links, self._trained.intersection(given)), links[-1].outputs[0]
        kept = {it for link in trained for it in link.kept() if it in made} - {result}
        offsets, size = lay_out({it: Need(self._bytes[it]) for it in sorted(kept)})
        chain = Chain(links, inputs, offsets, len(set(given)))
        allocators = [self._allocators[result], *([_plans.bytes_allocator(size, self._x.device)] if kept else [])]
        return _ChainCall(inputs, [result], chain, allocators, bool(trained))

    def replay(self, y: Any) -> Replay | None:
        result = self._number(y)
        if not self._is_whole or y is None or any(job.record.has_failed for job in self.jobs):
            return None
        superseded = {link.outputs[0] for job, link in self.jobs.items() if job.is_superseded}
        calls = [it for it in self._calls if it.outputs[0] not in superseded]
        read = [result, *self._counters, *(number for it in calls for number in it.inputs)]
        # These are not written in the order of the calls.
        written = [*self._counters, *(number for it in calls if isinstance(it, Link) for number in it.running())]
        if not superseded.isdisjoint(read) or any(read.count(it) > 1 for it in written):
            return None
        groups: list[Any] = []
        for call in reversed(calls):
            group = groups[-1] if groups and isinstance(groups[-1], list) else []
            if not isinstance(call, Link):
                groups.append(call)
            elif 0 < read.count(call.outputs[0]) == sum(it.inputs.count(call.outputs[0]) for it in group):
                group.insert(0, call)
            else:
                groups.append([call])
        replay, needed = Replay([], self._counters, result), {result}
        for group in groups:
            call = self._chain_call(group) if isinstance(group, list) else group
            call.spent = list({*call.inputs, *call.outputs} - needed)
            needed.update(call.spent)
            replay.calls.insert(0, call)
        return replay
