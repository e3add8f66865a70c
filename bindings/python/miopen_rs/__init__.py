"""Deep-learning primitives for any GPU or CPU. `miopen_rs.torch` puts them under a PyTorch model."""

from ._library import MIOpenError

__all__ = ["MIOpenError"]
