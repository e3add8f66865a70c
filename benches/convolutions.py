#!/usr/bin/env python3
"""Times a workload's convolutions through the library and through PyTorch, after checking that they agree."""

import argparse
import ctypes
import json
import os
import re
import statistics
import time
from collections.abc import Callable, Iterable
from ctypes import byref, c_bool, c_int, c_size_t
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch
from harness import LAYOUTS, TOLERANCES, TYPES, Bench, add_common_arguments, arranged
from library import ONE, ZERO, Buffer, Tensor, ints
from workload import Layer, read_workload

# Each direction's name in the interface, and its inputs and output.
DIRECTIONS = {
    "fwd": ("Forward", ("x", "w", "y")),
    "bwd": ("BackwardData", ("y", "w", "x")),
    "wrw": ("BackwardWeights", ("y", "x", "w")),
}
IMPLICIT_GEMM = 5


@dataclass(frozen=True)
class Row:
    family: str
    layer: str
    direction: str
    count: int
    gflop: float
    ours_ms: float
    peer_ms: float
    without_find_ms: float
    find_s: float


class AlgorithmPerf(ctypes.Structure):
    _fields_ = (("algorithm", c_int), ("time", ctypes.c_float), ("memory", c_size_t))


def seconds_of(call: Callable[[], None], bench: Bench) -> float:
    start = time.perf_counter()
    call()
    bench.library.finish()
    return time.perf_counter() - start


class Convolution:
    """One layer's tensors, on both sides."""

    def __init__(self, bench: Bench, layer: Layer, options: argparse.Namespace) -> None:
        self.bench, self.layer, self.options = bench, layer, options
        batch = options.batch or layer.batch or (128 if bench.library.is_gpu else 4)
        filters = (layer.c, layer.k // layer.groups) if layer.transposed else (layer.k, layer.c // layer.groups)
        shapes = {
            "x": (batch, layer.c, *layer.size),
            "w": (*filters, *layer.filter),
            "y": (batch, layer.k, *layer.output_size),
        }
        self.peers = {
            name: arranged(bench.random(*shape, dtype=TYPES[options.type]), options.layout)
            for name, shape in shapes.items()
        }
        self.ours = {name: Tensor(bench.library, values) for name, values in self.peers.items()}
        self.descriptor = bench.library.create("ConvolutionDescriptor")
        geometry = (len(layer.size), ints(layer.pad), ints(layer.stride), ints(layer.dilation), int(layer.transposed))
        bench.library.call("miopenInitConvolutionNdDescriptor", self.descriptor, *geometry)
        bench.library.call("miopenSetConvolutionGroupCount", self.descriptor, layer.groups)

    def peer(self, direction: str, dtype: torch.dtype | None = None) -> Callable[[], torch.Tensor]:
        layer, (x, w, y) = self.layer, (tensor.to(dtype=dtype) for tensor in self.peers.values())
        geometry = (layer.stride, layer.pad, layer.dilation, layer.transposed, [0] * len(layer.size), layer.groups)
        if direction == "fwd":
            return partial(torch.convolution, x, w, None, *geometry)
        wanted = [direction == "bwd", direction == "wrw", False]
        backward = partial(torch.ops.aten.convolution_backward.default, y, x, w, None, *geometry, wanted)
        return lambda: backward()[wanted.index(True)]

    def directions(self, wanted: Iterable[str] = DIRECTIONS) -> list[str]:
        # So few channels are a network's input, whose gradient nothing needs.
        return [direction for direction in wanted if direction != "bwd" or self.layer.c > 4]

    def check(self, direction: str, output: Tensor) -> None:
        want = self.peer(direction)()
        tolerance = TOLERANCES[torch.float16 if self.options.tf32 else want.dtype]
        if not self.bench.difference(output, want) <= tolerance:
            # cuDNN's fastest method for a 5x5 filter is itself further off than that.
            self.bench.check(f"{self.layer} {direction}", output, self.peer(direction, torch.float64)(), tolerance)

    def measure(self, direction: str) -> Row:
        bench, ours = self.bench, Call(self, direction)

        def check_and_time(call: Callable[[], None]) -> float:
            call()
            self.check(direction, ours.output)
            return bench.time_ours(call)

        ours_ms = without_find_ms = check_and_time(ours.bind())
        find_s = 0.0
        if self.options.find != "none":
            best = AlgorithmPerf()
            find_s = seconds_of(ours.bind_find(best, self.options.find == "exhaustive"), bench)
            ours.output.write(torch.full_like(self.peers[DIRECTIONS[direction][1][2]], float("nan")))
            ours_ms = check_and_time(ours.bind(best.algorithm))
        gflop = 2e-9 * self.peers["x" if self.layer.transposed else "y"].numel() * self.peers["w"][0].numel()
        timings = (ours_ms, bench.time_peer(self.peer(direction)), without_find_ms, find_s)
        return Row(self.layer.family, str(self.layer), direction, self.layer.count, gflop, *timings)


class Call:
    """One direction of a layer, with its output and its workspace."""

    def __init__(self, convolution: Convolution, direction: str, output: Tensor | None = None) -> None:
        self.library, self.descriptor = convolution.bench.library, convolution.descriptor
        self.name, (first, second, result) = DIRECTIONS[direction]
        self.inputs = (convolution.ours[first], convolution.ours[second])
        self.output = output or Tensor.poisoned(self.library, convolution.peers[result])
        queried = [tensor.descriptor for tensor in (reversed(self.inputs) if direction == "fwd" else self.inputs)]
        query = f"miopenConvolution{self.name}GetWorkSpaceSize"
        size = self.library.size(query, self.library.handle, *queried, self.descriptor, self.output.descriptor)
        self.workspace = Buffer(self.library, size)

    def bind(self, algorithm: int = IMPLICIT_GEMM) -> Callable[[], None]:
        head = (f"miopenConvolution{self.name}", self.library.handle, ONE, *self.inputs, self.descriptor)
        return self.library.bind(*head, algorithm, ZERO, self.output, self.workspace.mem, self.workspace.size)

    def bind_find(self, best: AlgorithmPerf, exhaustive: bool) -> Callable[[], None]:
        head = (f"miopenFindConvolution{self.name}Algorithm", self.library.handle, *self.inputs, self.descriptor)
        results = (1, byref(c_int()), byref(best), self.workspace.mem, self.workspace.size, c_bool(exhaustive))
        return self.library.bind(*head, self.output, *results)


def print_row(label: str, gflop: float, ours_ms: float, peer_ms: float, without_find_ms: float) -> None:
    times = f"{ours_ms:9.4f} {gflop / ours_ms:8.3f} {peer_ms:9.4f} {peer_ms / ours_ms:6.2f} {ours_ms / without_find_ms:7.2f}"
    print(f"{label:<40} {times}", flush=True)


def print_totals(rows: list[Row]) -> None:
    groups = {direction: [row for row in rows if row.direction == direction] for direction in DIRECTIONS}
    for label, group in {**groups, "all": rows}.items():
        columns = ("gflop", "ours_ms", "peer_ms", "without_find_ms")
        if group:
            print_row(f"total {label}", *(sum(row.count * getattr(row, column) for row in group) for column in columns))
    for family in dict.fromkeys([*(row.family for row in rows), ""]):
        speeds = [row.peer_ms / row.ours_ms for row in rows if family in ("", row.family)]
        behind = f"{sum(speed < 0.9 for speed in speeds)} of {len(speeds)} under 0.9"
        print(f"geometric mean of {family or 'all'}: {statistics.geometric_mean(speeds):.2f}; {behind}")
    worst = min(rows, key=lambda row: row.peer_ms / row.ours_ms)
    print(f"worst: {worst.layer} {worst.direction} at {worst.peer_ms / worst.ours_ms:.2f}")
    print(f"Find: {sum(row.find_s for row in rows):.2f} s")


def layer_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "workload", nargs="?", default="resnet50", help="a name in benches/workloads, or a CSV file like those"
    )
    add_common_arguments(parser)
    parser.add_argument("--layout", choices=LAYOUTS, default="NCHW")
    parser.add_argument("--batch", type=int, help="default: the table's, or else 128 on a GPU and 4 on a CPU")
    parser.add_argument("--tf32", action="store_true", help="allow TF32 on both sides")
    return parser


def parse_options() -> argparse.Namespace:
    parser = layer_parser(__doc__)
    parser.add_argument("--directions", nargs="+", choices=DIRECTIONS, default=list(DIRECTIONS))
    parser.add_argument(
        "--layers", default="", help="a pattern for the family or the printed name, such as ' g' or 3x3/1"
    )
    parser.add_argument("--find", choices=("none", "normal", "exhaustive"), default="normal")
    parser.add_argument("--json", type=Path, help="also write the rows to this file")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    layers = read_workload(options.workload)
    os.environ["MIOPEN_ALLOW_TF32"] = str(options.tf32)
    os.environ["MIOPEN_DEBUG_DISABLE_FIND_DB"] = "1"  # or earlier runs would count as this one's Find
    bench = Bench(options.seconds, options.tf32)
    title = f"{Path(options.workload).stem}, {options.type}{' with TF32' * options.tf32}, {options.layout}"
    title += f", batch {options.batch}" if options.batch else ""
    title += f", {options.layers}" if options.layers else ""
    print(
        f"{title}\n{'count, layer, direction':<40} {'ours ms':>9} {'TFLOP/s':>8} {'peer ms':>9} {'ratio':>6} {'no Find':>7}"
    )
    rows = []
    for layer in (layer for layer in layers if re.search(options.layers, f"{layer.family} {layer}")):
        convolution = Convolution(bench, layer, options)
        for direction in convolution.directions(options.directions):
            row = convolution.measure(direction)
            print_row(f"{row.count} {row.layer} {direction}", row.gflop, row.ours_ms, row.peer_ms, row.without_find_ms)
            rows.append(row)
    if not rows:
        raise SystemExit(f"no layer of {options.workload} matches {options.layers!r} in these directions")
    print_totals(rows)
    if options.json:
        options.json.write_text(
            json.dumps({"title": title, "devices": bench.description, "rows": list(map(asdict, rows))})
        )


if __name__ == "__main__":
    main()
