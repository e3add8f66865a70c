"""Tables of convolution layers."""

import csv
from dataclasses import dataclass
from pathlib import Path

WORKLOADS = Path(__file__).parent / "workloads"
COLUMNS = "c, k, size (as 56x56) or hw, filter; and optionally family, name, count, batch, stride, pad, dilation, groups, transposed"


def joined(lengths: tuple[int, ...]) -> str:
    return "x".join(map(str, lengths))


@dataclass(frozen=True)
class Layer:
    """`size` is the input's; `c` and `k` are the input and output channels, also when the layer is transposed."""

    c: int
    k: int
    size: tuple[int, ...]
    filter: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int = 1
    transposed: bool = False
    count: int = 1
    batch: int | None = None
    family: str = ""
    name: str = ""

    @staticmethod
    def square(c: int, side: int, k: int, window: int) -> "Layer":
        return Layer(c, k, (side, side), (window, window), (1, 1), (window // 2, window // 2), (1, 1))

    def __str__(self) -> str:
        groups = f" g{self.groups}" if self.groups > 1 else ""
        return self.name or f"{self.c}x{joined(self.size)} k{self.k} {joined(self.filter)}/{max(self.stride)}{groups}"

    @property
    def output_size(self) -> tuple[int, ...]:
        def length(size: int, taps: int, stride: int, pad: int, dilation: int) -> int:
            reach = dilation * (taps - 1) + 1
            return stride * (size - 1) + reach - 2 * pad if self.transposed else (size + 2 * pad - reach) // stride + 1

        return tuple(map(length, self.size, self.filter, self.stride, self.pad, self.dilation))


def read_layer(row: dict[str, str]) -> Layer:
    def numbers(text: str) -> tuple[int, ...]:
        return tuple(int(part) for part in text.lower().replace("\N{MULTIPLICATION SIGN}", "x").split("x"))

    size = numbers(row["size"]) if "size" in row else numbers(row["hw"]) * 2

    # One number stands for every axis. A 1-D layer is a 2-D one of a single row, as it is within PyTorch.
    def axes(column: str, neutral: int) -> tuple[int, ...]:
        given = numbers(row.get(column, str(neutral)))
        if len(given) not in (1, len(size)):
            raise ValueError(f"{column} is {joined(given)}, but size has {len(size)} axes")
        return (neutral,) * (len(size) == 1) + given * (len(size) // len(given))

    geometry = (axes("filter", 1), axes("stride", 1), axes("pad", 0), axes("dilation", 1))
    return Layer(
        int(row["c"]),
        int(row["k"]),
        (1,) * (len(size) == 1) + size,
        *geometry,
        groups=int(row.get("groups", 1)),
        transposed=bool(int(row.get("transposed", 0))),
        count=int(row.get("count", 1)),
        batch=int(row["batch"]) if "batch" in row else None,
        family=row.get("family", ""),
        name=row.get("name", ""),
    )


def read_workload(name: str) -> list[Layer]:
    path = Path(name) if Path(name).is_file() else WORKLOADS / f"{name}.csv"
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells = [row.items() for row in csv.DictReader(file)]
        rows = [{str(key).strip().lower(): value.strip() for key, value in row if value} for row in cells]
        return [read_layer(row) for row in rows if any(row.values())]
    except (OSError, KeyError, AttributeError, ValueError) as error:
        raise SystemExit(f"{path}: needs the comma-separated columns {COLUMNS} ({error!r})") from error
