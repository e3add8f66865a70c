"""The library's C interface, in either flavour, through ctypes."""

import ctypes
import os
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import torch

DATA_TYPES = {torch.float16: 0, torch.float32: 1, torch.int32: 2, torch.int8: 3, torch.bfloat16: 5, torch.float64: 6}
ONE, ZERO = byref(c_float(1)), byref(c_float(0))
DEFAULT_PATH = Path(__file__).resolve().parent.parent / "target" / "release" / "libMIOpen.so"


class DeviceInfo(ctypes.Structure):
    """The start of miopenExtDeviceInfo_t, and room for the rest."""

    _fields_ = (
        ("device", c_void_p),
        ("platform", ctypes.c_char * 128),
        ("vendor", ctypes.c_char * 128),
        ("name", ctypes.c_char * 128),
        ("other_texts", ctypes.c_char * (160 + 3 * 128)),
        ("is_gpu", ctypes.c_bool),
        ("rest", c_size_t * 64),
    )


class Library:
    """A handle on the default device. MIOPEN_LIBRARY names the library; the default is cargo's release build."""

    def __init__(self) -> None:
        self.c = ctypes.CDLL(os.environ.get("MIOPEN_LIBRARY", str(DEFAULT_PATH)))
        self.c.miopenExtGetLastError.restype = c_char_p
        self.handle, self.queue = c_void_p(), c_void_p()
        self.call("miopenCreate", byref(self.handle))
        self.call("miopenGetStream", self.handle, byref(self.queue))
        info = DeviceInfo()
        self.call("miopenExtGetHandleDeviceInfo", self.handle, byref(info), c_size_t(ctypes.sizeof(info)))
        self.device_name: str = info.name.decode()
        self.is_gpu: bool = info.is_gpu

    def bind(self, name: str, *args: Any) -> Callable[[], None]:
        """A call that is ready to repeat. A Tensor stands for its descriptor and then its buffer."""
        function = getattr(self.c, name)
        values = tuple(v for arg in args for v in ((arg.descriptor, arg.mem) if isinstance(arg, Tensor) else (arg,)))

        def call(_keep_alive: Any = args) -> None:
            if function(*values):
                raise RuntimeError(self.c.miopenExtGetLastError().decode())

        return call

    def call(self, name: str, *args: Any) -> None:
        self.bind(name, *args)()

    def create(self, kind: str) -> c_void_p:
        """A new object from miopenCreate<kind>."""
        created = c_void_p()
        self.call(f"miopenCreate{kind}", byref(created))
        return created

    def size(self, name: str, *args: Any) -> int:
        """The result of a query whose last argument is a size_t*."""
        size = c_size_t()
        self.call(name, *args, byref(size))
        return size.value

    def finish(self) -> None:
        self.call("miopenExtFinish", self.handle)


class Buffer:
    """Device memory that lives as long as this object."""

    def __init__(self, library: Library, size: int) -> None:
        self.library, self.size, self.mem = library, c_size_t(size), c_void_p()
        library.call("miopenExtAllocate", library.handle, self.size, byref(self.mem))
        weakref.finalize(self, library.c.miopenExtFree, library.handle, self.mem).atexit = False

    def transfer(self, call: str, host: torch.Tensor) -> None:
        self.library.call(call, self.library.handle, self.mem, c_size_t(0), self.size, c_void_p(host.data_ptr()))


def ints(values: Sequence[int]) -> Any:
    return (c_int * len(values))(*values)


class Tensor(Buffer):
    """A copy of a PyTorch tensor that has no gaps, with its type, lengths and strides."""

    def __init__(self, library: Library, values: torch.Tensor) -> None:
        super().__init__(library, values.numel() * values.element_size())
        self.like = torch.empty_like(values, device="meta")
        self.descriptor = library.create("TensorDescriptor")
        shape, strides = ints(values.shape), ints(values.stride())
        library.call(
            "miopenSetTensorDescriptor", self.descriptor, DATA_TYPES[values.dtype], values.dim(), shape, strides
        )
        self.write(values)

    def write(self, values: torch.Tensor) -> None:
        self.transfer("miopenExtWrite", self.host().copy_(values.detach()))

    def read(self) -> torch.Tensor:
        values = self.host()
        self.transfer("miopenExtRead", values)
        return values

    def host(self) -> torch.Tensor:
        """Room on the host, arranged like the buffer; beside a GPU it is pinned, which speeds the copies up."""
        return torch.empty_strided(
            self.like.shape, self.like.stride(), dtype=self.like.dtype, pin_memory=torch.cuda.is_available()
        )

    @staticmethod
    def poisoned(library: Library, like: torch.Tensor) -> "Tensor":
        """An output full of NaN, so that an element that is never written fails the check."""
        return Tensor(library, torch.full_like(like, float("nan")))
