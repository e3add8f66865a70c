#!/usr/bin/env python3
"""Times each image of a few convolutions as the batch grows, without Find, and lists the kernels that a batch adds."""

import argparse
import os
import re
import tempfile
from pathlib import Path

import torch
from convolutions import DIRECTIONS, Convolution
from harness import LAYOUTS, Bench, add_common_arguments
from workload import Layer

# From ResNet-50: one that memory bounds, one that arithmetic bounds, and one with few pixels.
LAYERS = (
    Layer.square(c=64, side=56, k=64, window=1),
    Layer.square(c=128, side=28, k=128, window=3),
    Layer.square(c=2048, side=7, k=512, window=1),
)
TILE_DEFINES = ("TILE_", "ITEM_", "THREADS", "STAGES")

# The name of a source, and its defines.
Kernel = tuple[str, frozenset[tuple[str, str]]]


def take_kernels(dump: Path) -> set[Kernel]:
    """Those that were planned since the last call: the dump has a list of launches for each."""
    kernels = set()
    for launches in list(dump.glob("*.txt")):
        head = launches.with_suffix(".cl").read_text().partition("\n//")[0]
        kernels.add((launches.stem.rpartition("-")[0], frozenset(re.findall(r"#define (\w+) (.*)", head))))
        launches.unlink()
    return kernels


def novelty(kernel: Kernel, known: set[Kernel]) -> str:
    """What sets a kernel apart from the nearest known one, besides its tile."""
    source, defines = kernel
    differences = [
        sorted({name for name, _ in defines ^ others if not name.startswith(TILE_DEFINES)})
        for other_source, others in known
        if other_source == source
    ]
    if not differences:
        return source
    nearest = min(differences, key=len)
    return f"{source}({' '.join(nearest)})" if nearest else "tile"


def sweep(bench: Bench, layer: Layer, options: argparse.Namespace, dump: Path) -> tuple[float, int]:
    """The worst time for an image over that in the largest batch, and the kernels added that are not just a tile."""
    known: dict[str, set[Kernel]] = {direction: set() for direction in options.directions}
    rows: dict[str, list[tuple[int, float, list[str]]]] = {direction: [] for direction in known}
    for batch in sorted(set(options.batches)):
        convolution = Convolution(bench, layer, argparse.Namespace(**vars(options), batch=batch))
        for direction, earlier in known.items():
            microseconds = 1e3 * convolution.measure(direction).ours_ms / batch
            new = take_kernels(dump) - earlier
            if not new and not earlier:
                raise SystemExit("the library dumped no kernel, so none can be counted")
            added = sorted(novelty(kernel, earlier) for kernel in new) if earlier else []
            rows[direction].append((batch, microseconds, added))
            earlier |= new
    worst, others = 0.0, 0
    for direction, series in rows.items():
        for batch, microseconds, added in series:
            ratio = microseconds / series[-1][1]
            print(
                f"{f'{layer} {direction}':<30} {batch:5} {microseconds:9.3f} {ratio:6.2f}  {', '.join(added)}".rstrip()
            )
            worst, others = max(worst, ratio), others + len(added) - added.count("tile")
    return worst, others


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    parser.add_argument("--layout", choices=LAYOUTS, default="NCHW")
    parser.add_argument("--batches", nargs="+", type=int, default=[16, 32, 50, 64, 96, 128, 160])
    parser.add_argument("--directions", nargs="+", choices=DIRECTIONS, default=list(DIRECTIONS))
    options = parser.parse_args(namespace=argparse.Namespace(tf32=False, find="none"))
    if min(options.batches) < 1:
        parser.error("each of --batches must be at least 1")
    with tempfile.TemporaryDirectory() as dump:
        os.environ.update(MIOPEN_DUMP_KERNELS=dump, MIOPEN_DEBUG_DISABLE_FIND_DB="1")
        bench = Bench(options.seconds)
        torch.backends.cudnn.benchmark = False  # the peer only checks
        print(f"{options.type}, {options.layout}; the ratio is to the time for an image in the largest batch")
        print(f"{'layer, direction':<30} {'batch':>5} {'us/image':>9} {'ratio':>6}  new kernels", flush=True)
        worst, others = zip(*(sweep(bench, layer, options, Path(dump)) for layer in LAYERS), strict=True)
    print(f"worst ratio: {max(worst):.2f}; new kernels beyond a change of tile: {sum(others)}")


if __name__ == "__main__":
    main()
