"""The mode that `torch.compile` traces. The compiler fuses norms and activations itself, so only convolutions change."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ._descriptors import DATA_TYPES

_CONVOLUTIONS = {torch.conv1d: 1, torch.conv2d: 2, torch.conv3d: 3}


def _served_type(x: torch.Tensor) -> torch.dtype | None:
    kind = x.device.type
    if type(x) is not torch.Tensor or x.dtype not in DATA_TYPES or kind not in ("cpu", "cuda"):
        return None
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else x.dtype
    if kind == "cpu":
        return dtype if dtype is torch.float32 else None
    return dtype if not torch.version.hip and torch.cuda.get_device_capability(x.device) == (9, 0) else None


class Compiled(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # This is how PyTorch's modules call it.
        if func in _CONVOLUTIONS and len(args) == 7 and not kwargs:
            (x, weight, bias, *numbers, groups), axes = args, _CONVOLUTIONS[func]
            is_plain = x.ndim == axes + 2 and all(isinstance(it, tuple) and len(it) == axes for it in numbers)
            if is_plain and (dtype := _served_type(x)) is not None:
                tensors = x.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype), None
                return torch.ops.miopen_rs.convolution(*tensors, *numbers, False, [0] * axes, groups)
        return func(*args, **(kwargs or {}))
