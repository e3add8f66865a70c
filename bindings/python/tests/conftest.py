import pytest
import torch
from miopen_rs.torch import _layer, _memo, _routes, _scope


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    """Even small layers are served, and PyTorch's float32 is float32."""
    torch.manual_seed(1)
    # Plans are found by their layers.
    _memo._known.clear(), _layer._interned.cache_clear(), _layer.changed.cache_clear()
    for module in (_routes, _scope):
        monkeypatch.setattr(module, "SMALL", 1)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
