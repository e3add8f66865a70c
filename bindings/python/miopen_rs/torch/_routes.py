"""Which calls of PyTorch the library serves, and why not the others. Each route has the signature of its function."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ._attention import Attention
from ._convolution import Convolution
from ._descriptors import DATA_TYPES
from ._layer import Layer, Tensors
from ._norms import BatchNorm, BatchNormInference, GroupNorm, LayerNorm, RmsNorm
from ._pooling import AvgPool, MaxPool

# A layer and its inputs, or the reason why the call is left to PyTorch.
Routed = tuple[Layer, Tensors] | str

_PLAIN = (Tensor, torch.nn.Parameter)
# On a GPU, a call on fewer elements takes longer in Python than in PyTorch's kernel.
SMALL = 1 << 20
BAD_ARGUMENTS = "its arguments are unusual, or wrong"


def unsuitable(x: Any, *others: Any) -> str | None:
    """Why these tensors, of which all but the first may be None, are not for the library."""
    for it in (x, *others):
        if it is None and it is not x:
            continue
        if type(it) not in _PLAIN or it.layout is not torch.strided or it.is_nested or it.is_neg():
            return "a tensor is not a plain one"
        if it.dtype not in DATA_TYPES:
            return f"the library lacks {it.dtype}"
        if it.device != x.device:
            return BAD_ARGUMENTS
    if x.is_cpu:
        if x.dtype is not torch.float32 and _cpu_has_16_bits():
            return "PyTorch uses this CPU's 16-bit instructions"
    elif not x.is_cuda:
        return f"the library does not run on {x.device.type}"
    return None if x.numel() else "it is empty"


@cache
def _cpu_has_16_bits() -> bool:
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


@cache
def has_tuned_gemm(device: int) -> bool:
    """Only Hopper's loops are known to keep up with the vendor's."""
    return device < 0 or (not torch.version.hip and torch.cuda.get_device_capability(device) == (9, 0))


def autocast_type(x: Tensor) -> torch.dtype | None:
    kind = "cuda" if x.is_cuda else "cpu"
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None


def _each(value: Any, axes: int) -> tuple[int, ...] | None:
    values = (value,) if type(value) is int else tuple(value)
    values = values * axes if len(values) == 1 else values
    return values if len(values) == axes and all(type(it) is int for it in values) else None


def _is_vector(tensor: Tensor | None, *shape: int) -> bool:
    return tensor is None or tensor.shape == shape


def _convolution(axes: int, transposed: bool, x: Any, weight: Any, bias: Any, groups: Any, *numbers: Any) -> Routed:
    if why := unsuitable(x, weight, bias):
        return why
    if x.ndim != axes + 2 or weight.ndim != axes + 2 or type(groups) is not int or not weight.numel():
        return BAD_ARGUMENTS
    stride, padding, dilation, output_padding = (None if type(it) is str else _each(it, axes) for it in numbers)
    if numbers[1] == "valid":
        padding = (0,) * axes
    elif numbers[1] == "same" and dilation and stride == (1,) * axes:
        reaches = [d * (k - 1) for d, k in zip(dilation, weight.shape[2:], strict=True)]
        padding = None if any(it % 2 for it in reaches) else tuple(it // 2 for it in reaches)
    if (
        not (stride and padding and dilation and output_padding)
        or min(*stride, *dilation, groups) < 1
        or min(padding + output_padding) < 0
    ):
        return BAD_ARGUMENTS
    layer = Convolution(stride, padding, dilation, transposed, output_padding, groups)
    shape, (outer, inner) = layer.shape(x, weight), weight.shape[:2]
    if (
        x.shape[1] != (outer if transposed else inner * groups)
        or outer % groups
        or min(shape) < 1
        or not _is_vector(bias, shape[1])
    ):
        return BAD_ARGUMENTS
    if any(extra >= step for extra, step in zip(output_padding, stride, strict=True)):
        return BAD_ARGUMENTS
    dtype = autocast_type(x)
    if dtype and x.dtype is not dtype:
        return "autocast casts its arguments"
    allowed = (dtype, torch.float32) if dtype else (x.dtype,)
    if weight.dtype not in allowed or not (bias is None or bias.dtype in allowed):
        return BAD_ARGUMENTS
    if inner > 1 and not has_tuned_gemm(x.get_device()):
        return "the library's GEMM is not tuned for this GPU"
    return layer, (x, weight, bias, None)


def _plain_convolution(
    axes: int,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
) -> Routed:
    return _convolution(axes, False, input, weight, bias, groups, stride, padding, dilation, 0)


def _transposed_convolution(
    axes: int,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: Any = 1,
    dilation: Any = 1,
) -> Routed:
    return (
        BAD_ARGUMENTS
        if type(padding) is str
        else _convolution(axes, True, input, weight, bias, groups, stride, padding, dilation, output_padding)
    )


def needs_gradient(tensors: Tensors) -> bool:
    return torch.is_grad_enabled() and any(it is not None and it.requires_grad for it in tensors)


def _batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Routed:
    vectors = (weight, bias, running_mean, running_var)
    if why := unsuitable(input, *vectors):
        return why
    if weight is None or bias is None:
        return "it has no parameters"
    if not 2 <= input.ndim <= 5 or not eps > 0 or (running_mean is None) != (running_var is None):
        return BAD_ARGUMENTS
    for it in vectors:
        if it is not None and (it.shape != input.shape[1:2] or it.stride(0) != 1 or it.dtype is not weight.dtype):
            return BAD_ARGUMENTS
    if not training:
        if running_mean is None or weight.dtype not in (input.dtype, torch.float32):
            return BAD_ARGUMENTS
        inputs = (input, *vectors)
        return (
            "the library lacks the gradient of a norm with estimates"
            if needs_gradient(inputs)
            else (BatchNormInference(eps), inputs)
        )
    if weight.dtype is not torch.float32:
        return "its statistics would be kept in 16 bits"
    if input.numel() == input.shape[1] or type(momentum) not in (float, int):
        return BAD_ARGUMENTS
    return BatchNorm(eps, momentum=momentum), (input, weight, bias, None, running_mean, running_var)


def widens_norms(x: Tensor) -> bool:
    return x.is_cuda and torch.is_autocast_enabled("cuda")


def _norm(layer: LayerNorm | RmsNorm | GroupNorm, shape: Sequence[int], x: Tensor, weight: Any, *bias: Any) -> Routed:
    allowed = (x.dtype, torch.float32) if widens_norms(x) else (x.dtype,)
    for it in (weight, *bias):
        if it is not None and (
            weight is None or it.shape != shape or it.dtype is not weight.dtype or it.dtype not in allowed
        ):
            return BAD_ARGUMENTS
    layer.widens = widens_norms(x) and x.dtype is not torch.float32
    if layer.widens and (isinstance(layer, RmsNorm) or (weight is not None and weight.dtype is not torch.float32)):
        return "autocast casts its arguments"
    return (layer, (x, weight, *bias)) if layer.eps > 0 else BAD_ARGUMENTS


def _by_rows(layer: LayerNorm | RmsNorm, shape: tuple[int, ...], x: Any, *parameters: Any) -> Routed:
    if why := unsuitable(x, *parameters):
        return why
    if not shape or x.shape[-len(shape) :] != shape:
        return BAD_ARGUMENTS
    return "it is small" if x.is_cuda and x.numel() < SMALL else _norm(layer, shape, x, *parameters)


def _layer_norm(input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5) -> Routed:
    shape = tuple(normalized_shape)
    return _by_rows(LayerNorm(len(shape), eps), shape, input, weight, bias)


def _rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Routed:
    if len(normalized_shape) != 1 or (eps is None and input.dtype is not torch.float32):
        return BAD_ARGUMENTS
    return _by_rows(
        RmsNorm(torch.finfo(torch.float32).eps if eps is None else eps), tuple(normalized_shape), input, weight
    )


def _group_norm(input: Any, num_groups: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5) -> Routed:
    if why := unsuitable(input, weight, bias):
        return why
    if not 2 <= input.ndim <= 5 or num_groups < 1 or input.shape[1] % num_groups or input.numel() == num_groups:
        return BAD_ARGUMENTS
    return _norm(GroupNorm(num_groups, eps), input.shape[1:2], input, weight, bias)


def _pool(kind: Any, axes: int, x: Any, kernel_size: Any, stride: Any, padding: Any, option: bool) -> Routed:
    if why := unsuitable(x):
        return why
    window, steps, pads = (
        _each(kernel_size, axes),
        _each(stride or (kernel_size if stride != 0 else 0), axes),
        _each(padding, axes),
    )
    if not (window and steps and pads) or x.ndim != axes + 2 or min(window + steps) < 1:
        return BAD_ARGUMENTS
    if not all(0 <= 2 * p <= k <= n for n, k, p in zip(x.shape[2:], window, pads, strict=True)):
        return BAD_ARGUMENTS
    if axes == 3 and x.is_cpu and x.dtype is not torch.float32:
        return "autocast casts its arguments"
    return "it is small" if x.is_cuda and x.numel() < SMALL else (kind(window, steps, pads, bool(option)), (x,))


def _max_pool(
    axes: int,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Routed:
    if return_indices or _each(dilation, axes) != (1,) * axes:
        return "the library lacks dilation and PyTorch's indices"
    return _pool(MaxPool, axes, input, kernel_size, stride, padding, ceil_mode)


def _avg_pool(
    axes: int,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Routed:
    if ceil_mode or divisor_override is not None:
        return "the library would divide otherwise"
    return _pool(AvgPool, axes, input, kernel_size, stride, padding, count_include_pad)


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: Any = None,
    enable_gqa: bool = False,
) -> Routed:
    is_boolean = type(attn_mask) is Tensor and attn_mask.dtype is torch.bool and attn_mask.device == query.device
    if why := unsuitable(query, key, value, None if is_boolean else attn_mask):
        return why
    if dropout_p:
        return "its dropout would draw other numbers"
    if (
        not query.ndim == key.ndim == value.ndim == 4
        or key.shape[:3] != value.shape[:3]
        or not key.numel()
        or not value.numel()
    ):
        return BAD_ARGUMENTS
    (batch, heads, queries, size), dtype = query.shape, autocast_type(query) or query.dtype
    if key.shape[::3] != (batch, size) or (heads % key.shape[1] if enable_gqa else heads != key.shape[1]):
        return BAD_ARGUMENTS
    if not autocast_type(query) and not query.dtype is key.dtype is value.dtype:
        return BAD_ARGUMENTS
    if attn_mask is not None:
        full = (batch, heads, queries, key.shape[2])
        if (
            is_causal
            or not 2 <= attn_mask.ndim <= 4
            or any(n not in (1, m) for n, m in zip(attn_mask.shape[::-1], full[::-1], strict=False))
        ):
            return BAD_ARGUMENTS
        if needs_gradient([attn_mask]) or attn_mask.dtype not in (torch.bool, torch.float32, dtype):
            return "the library lacks this mask, or its gradient"
    if max(size, value.shape[3]) > (256 if needs_gradient([query, key, value]) else 512):
        return "its heads are too wide"
    if queries < 16 or (query.is_cuda and query.numel() < SMALL):
        return "it is small"
    if (
        (query.is_cuda and dtype is torch.float32)
        or not has_tuned_gemm(query.get_device())
        or (query.is_cpu and dtype is not torch.float32 and _cpu_has_16_bits())
    ):
        return "PyTorch is faster on this device, in this type"
    if is_boolean:
        attn_mask = torch.where(attn_mask, 0.0, -math.inf).to(dtype)
    bias = None if attn_mask is None else attn_mask[(None,) * (4 - attn_mask.ndim)]
    return Attention(size**-0.5 if scale is None else scale, bool(is_causal)), (
        query.to(dtype),
        key.to(dtype),
        value.to(dtype),
        bias,
    )


ROUTES: dict[Any, Callable[..., Routed]] = {
    functional.batch_norm: _batch_norm,
    functional.layer_norm: _layer_norm,
    functional.rms_norm: _rms_norm,
    functional.group_norm: _group_norm,
    functional.scaled_dot_product_attention: _attention,
}
_FOR_EACH_RANK: dict[str, Callable[..., Routed]] = {
    "conv": _plain_convolution,
    "conv_transpose": _transposed_convolution,
    "max_pool": _max_pool,
    "avg_pool": _avg_pool,
}
ROUTES |= {
    getattr(functional, f"{name}{axes}d"): partial(it, axes)
    for name, it in _FOR_EACH_RANK.items()
    for axes in (1, 2, 3)
}
CONVOLUTIONS = {getattr(functional, f"conv{kind}{axes}d") for kind in ("", "_transpose") for axes in (1, 2, 3)}

# An activation's name, its slope, and whether it works in place; None for one that the library lacks.
Activated = tuple[str, float, bool] | None


def _named(name: str, is_in_place: bool = False) -> Callable[..., Activated]:
    return lambda input, inplace=False: (name, 0.0, is_in_place or inplace)


def _hardtanh(input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Activated:
    return ("relu6", 0.0, inplace) if (min_val, max_val) == (0, 6) else None


ACTIVATION_ROUTES: dict[Any, Callable[..., Activated]] = {
    **dict.fromkeys((functional.relu, torch.relu, Tensor.relu), _named("relu")),
    **dict.fromkeys((torch.relu_, Tensor.relu_), _named("relu", True)),
    **dict.fromkeys((torch.sigmoid, Tensor.sigmoid), _named("sigmoid")),
    **dict.fromkeys((torch.tanh, Tensor.tanh), _named("tanh")),
    functional.relu6: _named("relu6"),
    functional.silu: _named("silu"),
    functional.hardswish: _named("hardswish"),
    functional.hardtanh: _hardtanh,
    functional.leaky_relu: lambda input, negative_slope=0.01, inplace=False: (
        ("leaky_relu", negative_slope, inplace) if negative_slope > 0 else None
    ),
    functional.gelu: lambda input, approximate="none": {
        "none": ("gelu", 0.0, False),
        "tanh": ("gelu_tanh", 0.0, False),
    }.get(approximate),
}
# Whether each works in place.
ADDITIONS = {torch.add: False, Tensor.add: False, Tensor.__add__: False, Tensor.add_: True, Tensor.__iadd__: True}
