"""Describes PyTorch's tensors to the library."""

from ctypes import byref, c_double, c_float, c_uint16
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from .._library import MIOpenError, Object, invoke, sizes

DATA_TYPES = {torch.float16: 0, torch.float32: 1, torch.bfloat16: 5}
ONE, ZERO = byref(c_float(1)), byref(c_float(0))
ONES = {torch.float32: ONE, torch.float16: byref(c_uint16(0x3C00)), torch.bfloat16: byref(c_uint16(0x3F80))}
KEPT = 4096

# Each one's miopenActivationMode_t, and its parameter a. A leaky ReLU brings its own.
ACTIVATIONS = {
    "": (0, 0.0),
    "sigmoid": (1, 0.0),
    "tanh": (2, 1.0),
    "relu": (3, 0.0),
    "relu6": (7, 6.0),
    "leaky_relu": (8, 0.0),
    "gelu": (100, 0.0),
    "gelu_tanh": (101, 0.0),
    "silu": (102, 0.0),
    "hardswish": (103, 0.0),
}


@lru_cache(KEPT)
def descriptor(dtype: torch.dtype, shape: tuple[int, ...], strides: tuple[int, ...]) -> Object:
    if dtype not in DATA_TYPES:
        raise MIOpenError(f"a tensor is {dtype}, but must be float32, float16 or bfloat16")
    made, shape, strides = Object("TensorDescriptor"), shape or (1,), strides or (1,)
    invoke("SetTensorDescriptorV2", made, DATA_TYPES[dtype], len(shape), sizes(shape), sizes(strides))
    return made


def described(tensor: Tensor) -> Object:
    return descriptor(tensor.dtype, tensor.shape, tensor.stride())


def per_channel(vector: Tensor, rank: int) -> Object:
    """Describes a vector as 1 x C x 1 x ..."""
    ones = (1,) * (rank - 2)
    return descriptor(vector.dtype, (1, len(vector), *ones), (1, vector.stride(0), *ones))


@lru_cache(KEPT)
def activation(name: str, slope: float = 0.0) -> Object:
    if name not in ACTIVATIONS:
        raise MIOpenError(f"activation is {name!r}, but must be one of {list(ACTIVATIONS)}")
    (mode, a), made = ACTIVATIONS[name], Object("ActivationDescriptor")
    invoke("SetActivationDescriptor", made, mode, c_double(a or slope), c_double(1), c_double(0))
    return made


def pair(tensor: Tensor | None) -> tuple[Object | None, Tensor | None]:
    """A tensor's two arguments in a plan's call."""
    return None if tensor is None else described(tensor), tensor


@lru_cache(KEPT)
def _memory_format(shape: tuple[int, ...], strides: tuple[int, ...]) -> torch.memory_format:
    return suggest_memory_format(torch.empty_strided(shape, strides, device="meta"))


def memory_format(tensor: Tensor) -> torch.memory_format:
    """The one that PyTorch gives to what it makes of this tensor."""
    is_plain = type(tensor) in (Tensor, torch.nn.Parameter) and not tensor.is_meta
    return _memory_format(tensor.shape, tensor.stride()) if is_plain else suggest_memory_format(tensor)


def empty(
    like: Tensor, shape: Any, layout: torch.memory_format = torch.contiguous_format, dtype: torch.dtype | None = None
) -> Tensor:
    return torch.empty(shape, dtype=dtype or like.dtype, device=like.device, memory_format=layout)
