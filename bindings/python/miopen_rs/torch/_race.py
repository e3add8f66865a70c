"""In PyTorch's benchmark mode, a convolution that comes again in a later step is timed against PyTorch's own."""

from collections.abc import Callable

import torch

Call = Callable[[], object]

# PyTorch must win by more than the noise, and by a part of the time that its call takes longer on the host.
_MARGIN, _MARGIN_MILLISECONDS = 1.03, 0.05
_RUNS = 4


class Steps:
    """Counts the calls of accelerated models."""

    count = 0


def _milliseconds(call: Call) -> float:
    call()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # While the GPU sleeps the host gets ahead, so that its time does not count.
    torch.cuda._sleep(2_000_000)
    start.record()
    for _ in range(_RUNS):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / _RUNS


class Race:
    def __init__(self) -> None:
        self.first_step = Steps.count
        self.is_lost: bool | None = None

    def is_due(self, device: torch.device) -> bool:
        with torch.cuda.device(device):
            return Steps.count != self.first_step and not torch.cuda.is_current_stream_capturing()

    def hold(self, ours: Call, theirs: Call, device: torch.device) -> None:
        with torch.cuda.device(device):
            self.is_lost = _milliseconds(ours) > _MARGIN * _milliseconds(theirs) + _MARGIN_MILLISECONDS
