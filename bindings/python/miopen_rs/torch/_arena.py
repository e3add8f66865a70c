"""Several tensors in one allocation, since an allocation costs the host as much as a launch."""

from collections.abc import Mapping
from typing import NamedTuple

_ALIGNMENT = 256


class Need(NamedTuple):
    """Bytes that are in use from the first of these calls to the last."""

    size: int
    first: int = 0
    last: int = 0


def lay_out(needs: Mapping[int, Need]) -> tuple[dict[int, int], int]:
    """Each one's offset, and the size of the whole. The largest come first, each at the lowest offset that is free."""
    spans: dict[int, tuple[int, int]] = {}
    for number, need in sorted(needs.items(), key=lambda it: -it[1].size):
        start, size = 0, -(-need.size // _ALIGNMENT) * _ALIGNMENT
        taken = [span for it, span in spans.items() if needs[it].first <= need.last and need.first <= needs[it].last]
        for begin, end in sorted(taken):
            if begin - start >= size:
                break
            start = max(start, end)
        spans[number] = start, start + size
    return {number: start for number, (start, _) in spans.items()}, max((end for _, end in spans.values()), default=0)
