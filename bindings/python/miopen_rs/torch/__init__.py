"""The library under PyTorch: `model = accelerate(model)`. Importing this also registers `torch.ops.miopen_rs`."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ImportError("miopen_rs.torch needs PyTorch: pip install torch")

from . import _ops  # noqa: F401
from ._accelerate import accelerate
from ._explain import explain

__all__ = ["accelerate", "explain"]
