"""The code of a small block is not run again while nothing in it changes. The calls that it made are.

That saves the time of Python and of autograd, which on a GPU is as long as that of the kernels.
"""

import itertools
import operator
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor, nn

from ._purity import globals_if_pure
from ._recording import Recording, Replay
from ._routes import autocast_type
from ._scope import Scope, saved_tensor_hooks, transformed

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_GLOBAL_HOOKS = [getattr(nn.modules.module, f"_global{name}") for name in _HOOKS]
_MOST_SHAPES = 64
_form, _is_trained = operator.attrgetter("dtype", "shape", "device"), operator.attrgetter("requires_grad")


class Block:
    """What is known of a module. A copy of the module starts afresh."""

    def __init__(self) -> None:
        # Every dictionary of the module and of those within it, and what they held.
        self._dictionaries: list[dict[Any, Any]] = []
        self._globals: list[tuple[dict[str, Any], str]] = []
        self._values: list[Any] = [None]
        self._tensors: list[Tensor] = []
        self._forms: list[Any] = []
        self._replays: dict[Hashable, Replay | None] | None = None

    def __reduce__(self) -> Any:
        return Block, ()

    def _state(self) -> list[Any]:
        return [
            *itertools.chain.from_iterable(map(dict.values, self._dictionaries)),
            *itertools.starmap(dict.get, self._globals),
        ]

    def _look(self, module: nn.Module) -> None:
        values = self._state()
        if len(values) == len(self._values) and all(map(operator.is_, values, self._values)):
            return
        modules = list(module.modules())
        hooks = [*_GLOBAL_HOOKS, *(vars(it)[name] for it in modules[1:] for name in _HOOKS)]
        self._tensors = [*module.parameters(), *module.buffers()]
        # Only the wrapper of `accelerate` may stand in for a class's forward.
        is_own = all(
            getattr(getattr(it.forward, "__wrapped__", it.forward), "__func__", None) is type(it).forward
            for it in modules
        )
        is_plain = all(type(it) in (Tensor, nn.Parameter) and it.layout is torch.strided for it in self._tensors)
        read = globals_if_pure(modules) if is_own and is_plain and not any(hooks) else None
        self._replays, self._globals = None if read is None else {}, read or []
        self._dictionaries = [
            *hooks,
            *(each for it in modules for each in (vars(it), it._modules, it._parameters, it._buffers)),
        ]
        self._values = self._state()

    def _key(self, x: Tensor) -> Hashable | None:
        # A chain adds gradients in another order than its first run did.
        if (
            transformed()
            or saved_tensor_hooks(False)
            or torch._C._get_cudnn_deterministic()
            or torch._C._get_deterministic_algorithms()
        ):
            return None
        if x.layout is not torch.strided or x.is_nested or x.is_neg() or not (x.is_cuda or x.is_cpu):
            return None
        return (
            torch.is_grad_enabled(),
            autocast_type(x),
            _form(x),
            x.stride(),
            x.requires_grad,
            *map(_is_trained, self._tensors),
        )

    def _check_forms(self, replays: dict[Hashable, Replay | None]) -> None:
        """`Module.to` changes these in place. They are not in the key, whose hash would take as long again."""
        forms = [*map(_form, self._tensors), *map(Tensor.stride, self._tensors)]
        if forms != self._forms:
            self._forms = forms
            replays.clear()

    def run(self, scope: Scope, forward: Any, x: Tensor) -> Any:
        if scope.recording or scope.explains or torch._C._len_torch_function_stack() != 1:
            return forward(x)
        with torch._C.DisableTorchFunction():
            self._look(forward.__self__)
            if (replays := self._replays) is not None:
                scope.lift_net()
                self._check_forms(replays)
                key = self._key(x)
                if key and replays.get(key, len(replays) < _MOST_SHAPES):
                    scope.launch_all()
                    if replay := replays.get(key):
                        y = replay.run(tensors := (x, *self._tensors))
                        scope.count_later([tensors[it] for it in replay.counters])
                        return y
                    scope.recording = Recording((x, *self._tensors))
                scope.spread_net()
        if replays is None or not (recording := scope.recording):
            return forward(x)
        try:
            y = forward(x)
        finally:
            scope.recording = None
        with torch._C.DisableTorchFunction():
            replays[key] = recording.replay(y)
        # A chain could not be fused with what follows it.
        for job in recording.jobs:
            job.if_extended = lambda: replays.update({key: None})
        return y
