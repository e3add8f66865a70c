"""Puts the mode round a model's forward calls."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, TypeVar

import torch
from torch import nn

from . import _race
from ._compiled import Compiled
from ._replay import Block
from ._scope import Scope, active

Model = TypeVar("Model", bound=nn.Module)
# Modules with parameters. All that a block has kept stays in memory until the whole of its backward pass has run.
_MOST_IN_A_BLOCK = 8
# The releases that have it take `is_exporting()` to be true whenever they compile.
_HAS_EXPORT_FLAG = hasattr(torch.compiler, "_is_exporting_flag")


def _forward(forward: Callable[..., Any], block: Block | None, /, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_compiling():
        if torch.compiler._is_exporting_flag if _HAS_EXPORT_FLAG else torch.compiler.is_exporting():
            return forward(*args, **kwargs)
        with Compiled():
            return forward(*args, **kwargs)
    if not (scope := active.scope):
        _race.Steps.count += 1
        return Scope().run(_forward, forward, block, *args, **kwargs)
    if block and len(args) == 1 and not kwargs and type(args[0]) is torch.Tensor:
        return block.run(scope, forward, args[0])
    return forward(*args, **kwargs)


def _replicate(module: nn.Module) -> nn.Module:
    """For `DataParallel`, whose replica would otherwise call the first device's forward."""
    replica = type(module)._replicate_for_data_parallel(module)
    del replica.forward, replica._replicate_for_data_parallel
    _wrap(replica, None)
    return replica


def _wrap(module: nn.Module, block: Block | None) -> None:
    forward = module.forward
    if getattr(forward, "func", None) is not _forward:
        is_own = getattr(forward, "__self__", None) is module
        module.forward = update_wrapper(partial(_forward, forward, block if is_own else None), forward)
        module._replicate_for_data_parallel = partial(_replicate, module)


def _visit(module: nn.Module, depth: int) -> None:
    """Wraps the model, the parts that its other methods may call, as `decode` and `generate` do, and its blocks."""
    if isinstance(module, torch.jit.ScriptModule):
        return
    is_callable = type(module).forward is not nn.Module.forward
    is_block = 2 <= sum(bool(it._parameters) for it in module.modules()) <= _MOST_IN_A_BLOCK
    if is_callable and (is_block or depth >= 0):
        _wrap(module, Block() if is_block else None)
    for child in module.children():
        if next(child.children(), None) is not None:
            _visit(child, depth - is_callable)


def accelerate(model: Model) -> Model:
    """Puts the library's kernels under the model's convolutions, norms, pooling, activations and attention.

    It returns the same model, with its parameters, hooks and modes. What the library lacks is left to PyTorch.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}, but must be a torch.nn.Module")
    _visit(model, 2)
    return model
