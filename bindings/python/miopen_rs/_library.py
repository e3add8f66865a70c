"""The C interface of the library's HIP flavour, through ctypes."""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any


class MIOpenError(RuntimeError):
    """A call failed, and changed nothing. The message names the cause."""


@cache
def _library() -> ctypes.CDLL:
    path = os.environ.get("MIOPEN_LIBRARY") or next(Path(__file__).parent.glob("libMIOpen*.so"), None)
    if path is None:
        raise MIOpenError("miopen_rs has no library beside it: install the package with pip, or set MIOPEN_LIBRARY")
    library = ctypes.CDLL(str(path))
    library.miopenExtGetLastError.restype = ctypes.c_char_p
    return library


@cache
def function(name: str) -> Callable[..., int]:
    return getattr(_library(), f"miopen{name}")


def word(argument: Any) -> Any:
    """Floats are given as ctypes values. All else travels in 64 bits, whatever its type in C."""
    argument = getattr(argument, "_as_parameter_", argument)
    return ctypes.c_void_p(argument) if argument is None or isinstance(argument, int) else argument


def check(status: int) -> None:
    if status:
        raise MIOpenError(_library().miopenExtGetLastError().decode())


def invoke(name: str, *arguments: Any) -> None:
    """Calls miopen<name>."""
    check(function(name)(*map(word, arguments)))


def query(name: str, *arguments: Any) -> int:
    """The size or the object that a call gives in its last argument."""
    result = ctypes.c_size_t()
    invoke(name, *arguments, ctypes.byref(result))
    return result.value


def ints(values: Sequence[int]) -> Any:
    return (ctypes.c_int * len(values))(*values)


def sizes(values: Sequence[int]) -> Any:
    return (ctypes.c_size_t * len(values))(*values)


class Object:
    """A descriptor or a plan, which lives as long as this does."""

    def __init__(self, kind: str, *arguments: Any) -> None:
        raw = ctypes.c_void_p()
        invoke(f"Create{kind}", ctypes.byref(raw), *arguments)
        self._as_parameter_, self._destroy = raw, function(f"Destroy{kind}")

    def __del__(self) -> None:
        if hasattr(self, "_destroy"):
            self._destroy(self._as_parameter_)
