"""The table of a benchmark whose operations are bound by memory."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch
from harness import Bench
from library import Tensor


@dataclass(frozen=True)
class Case:
    name: str
    bytes_moved: int
    ours: Callable[[], None]
    output: Tensor
    peer: Callable[[], torch.Tensor]


@dataclass(frozen=True)
class Row:
    group: str
    name: str
    shape: str
    bytes_moved: int
    ours_ms: float
    peer_ms: float


def copy_rate(bench: Bench) -> float:
    """Bytes read and written in a millisecond by the peer's plain copy, of far more than a cache holds."""
    source = bench.random(100 << 20 if bench.library.is_gpu else 50 << 20)
    return 2 * source.nbytes / bench.time_peer(partial(torch.empty_like(source).copy_, source))


class Table:
    def __init__(self, bench: Bench, title: str) -> None:
        self.bench, self.rate_of_copy = bench, copy_rate(bench)
        self.rows: list[Row] = []
        self.title = f"{title}; a copy runs at {self.rate_of_copy / 1e9:.3f} TB/s"
        print(self.title)
        print(f"{'shape, operation':<56} {'ours ms':>9} {'TB/s':>7} {'of copy':>8} {'peer ms':>9} {'ratio':>6}")

    def add(self, group: str, shape: str, case: Case) -> None:
        """Checks the case, and times it."""
        case.ours()
        self.bench.check(f"{shape} {case.name}", case.output, case.peer())
        times = self.bench.time_ours(case.ours), self.bench.time_peer(case.peer)
        self.rows.append(Row(group, case.name, shape, case.bytes_moved, *times))
        self.print_row(f"{shape} {case.name}", self.rows[-1:])

    def print_row(self, label: str, rows: list[Row]) -> None:
        moved, ours_ms, peer_ms = (
            sum(getattr(row, name) for row in rows) for name in ("bytes_moved", "ours_ms", "peer_ms")
        )
        rates = f"{moved / ours_ms / 1e9:7.3f} {moved / ours_ms / self.rate_of_copy:8.0%}"
        print(f"{label:<56} {ours_ms:9.4f} {rates} {peer_ms:9.4f} {peer_ms / ours_ms:6.2f}", flush=True)

    def finish(self, path: Path | None) -> None:
        """Prints each group's total, and saves the rows."""
        for group in dict.fromkeys(row.group for row in self.rows):
            self.print_row(f"total {group}", [row for row in self.rows if row.group == group])
        if path:
            rows = list(map(asdict, self.rows))
            path.write_text(json.dumps({"title": self.title, "devices": self.bench.description, "rows": rows}))
