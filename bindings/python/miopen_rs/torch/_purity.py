"""Tells from its bytecode that a module's forward does nothing but call PyTorch, as its attributes and some globals say."""

import builtins
import dis
import math
from functools import cache
from types import CodeType, FunctionType
from typing import Any

import torch
from torch import nn

_EFFECTS = (
    "STORE_ATTR",
    "STORE_GLOBAL",
    "STORE_SUBSCR",
    "STORE_SLICE",
    "DELETE_",
    "IMPORT_",
    "MAKE_FUNCTION",
)
_GLOBALS = (torch, nn.functional, math, torch._assert, bool, enumerate, float, int, isinstance, len, range, zip)
_CONSTANTS = (type(None), bool, int, float, str, torch.dtype, torch.memory_format)


@cache
def _names(code: CodeType) -> tuple[set[str], set[str]] | None:
    """The globals and the attributes that it reads, unless it has an effect or a closure."""
    instructions = list(dis.get_instructions(code))
    if code.co_freevars or any(it.opname.startswith(_EFFECTS) for it in instructions):
        return None
    read = [
        {it.argval for it in instructions if it.opname in kinds}
        for kinds in (["LOAD_GLOBAL"], ["LOAD_ATTR", "LOAD_METHOD"])
    ]
    return read[0], read[1]


def is_constant(value: Any) -> bool:
    return isinstance(value, _CONSTANTS) or (isinstance(value, tuple) and all(map(is_constant, value)))


def globals_if_pure(modules: list[nn.Module]) -> list[tuple[dict[str, Any], str]] | None:
    """The global constants and functions that it reads. `modules` are a module and all within it; PyTorch's are trusted."""
    waiting: list[Any] = [type(it).forward for it in modules]
    seen, read = set(), []
    while waiting:
        value = waiting.pop()
        if id(value) in seen or is_constant(value):
            continue
        seen.add(id(value))
        if type(value) is not FunctionType:
            return None
        if (value.__module__ or "").startswith("torch.nn."):
            continue
        if not (names := _names(value.__code__)):
            return None
        for name in names[0]:
            found = value.__globals__.get(name, getattr(builtins, name, None))
            if not (any(found is it for it in _GLOBALS) or (isinstance(found, type) and issubclass(found, Exception))):
                read.append((value.__globals__, name))
                waiting.append(found)
        # Whose attribute it is cannot be seen, so it may be any module's.
        waiting += [vars(it).get(name, getattr(type(it), name, None)) for name in names[1] for it in modules]
        waiting += value.__defaults__ or ()
    return read
