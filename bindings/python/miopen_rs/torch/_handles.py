"""A handle for each thread and device, on PyTorch's stream and allocator."""

import ctypes
import os
import threading
from collections.abc import Hashable
from typing import Any
from unittest.mock import patch

import torch

from .._library import MIOpenError, invoke

_ALLOCATE = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
_FREE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


@_ALLOCATE
def _allocate(device: int | None, size: int) -> int | None:
    try:
        return torch.cuda.caching_allocator_alloc(size, device or 0)
    except torch.cuda.OutOfMemoryError:
        return None


@_FREE
def _free(_device: int | None, memory: int) -> None:
    torch.cuda.caching_allocator_delete(memory)


def _cpu_settings() -> dict[str, str]:
    """PyTorch's idle threads spin, and then the kernel scheduler crowds PoCL's on one core, unless those are pinned."""
    threads = torch.get_num_threads()
    settings = {"POCL_MAX_PTHREAD_COUNT": str(threads)}
    # PoCL pins to the first cores, whoever else has them. Its threads' number may also be that of physical cores.
    if os.sched_getaffinity(0) == set(range(os.cpu_count() or 0)) and 2 * threads > (os.cpu_count() or 0) - (
        threads > 1
    ):
        settings["POCL_AFFINITY"] = "1"
    return {name: value for name, value in settings.items() if name not in os.environ}


class Handle:
    def __init__(self, device: int, tf32: bool) -> None:
        self._as_parameter_, self.stream = ctypes.c_void_p(), 0
        self.plans: dict[Hashable, Any] = {}
        self._host_arena: torch.Tensor | None = None
        # PoCL reads these when it starts, which it does as soon as any handle is made.
        with _starting, patch.dict(os.environ, _cpu_settings()), torch.cuda.device(device):
            invoke("ExtCreateOnDevice", ctypes.byref(self._as_parameter_), b"cpu" if device < 0 else b"")
        invoke("ExtSetAllowTf32", self, tf32)
        if device >= 0:
            info = _DeviceInfo()
            invoke("ExtGetHandleDeviceInfo", self, ctypes.byref(info), ctypes.sizeof(info))
            if not info.is_gpu:
                raise MIOpenError("the library finds no GPU beside PyTorch's; MIOPEN_LOG_LEVEL=5 shows what it lacks")
            invoke("SetAllocator", self, _allocate, _free, device)

    def host_arena(self, size: int) -> torch.Tensor:
        """Temporary bytes for one run. They are kept, since the system would map and clear a large block each time."""
        if self._host_arena is None or len(self._host_arena) < size:
            self._host_arena = None
            self._host_arena = torch.empty(size, dtype=torch.uint8, device="cpu")
        return self._host_arena

    def __del__(
        self, invoke: Any = invoke, main: int = threading.main_thread().ident or 0, own: Any = threading.get_ident
    ) -> None:
        # The main thread's handles go with the process, by when PyTorch's allocator may be gone.
        if own() != main:
            invoke("Destroy", self._as_parameter_)


class _DeviceInfo(ctypes.Structure):
    """The start of miopenExtDeviceInfo_t, and room for the rest."""

    _fields_ = (
        ("before", ctypes.c_char * (8 + 6 * 128 + 160)),
        ("is_gpu", ctypes.c_bool),
        ("rest", ctypes.c_size_t * 64),
    )


class _Owned(dict[tuple[int, bool], Handle]):
    def __del__(self) -> None:
        # Plans refer to their handle, which would wait for the garbage collector.
        for it in self.values():
            it.plans.clear()


class _Handles(threading.local):
    def __init__(self) -> None:
        self.of = _Owned()


_handles, _starting = _Handles(), threading.Lock()


def current_stream(device: int) -> int:
    """A device is a GPU's index, or -1 for the CPU."""
    return 0 if device < 0 else torch._C._cuda_getCurrentRawStream(device)


def handle(device: int, tf32: bool = False) -> Handle:
    own = _handles.of.get((device, tf32))
    if own is None:
        own = _handles.of[device, tf32] = Handle(device, tf32)
    stream = current_stream(device)
    if stream != own.stream:
        invoke("SetStream", own, stream)
        own.stream = stream
    return own
