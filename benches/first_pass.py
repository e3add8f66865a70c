#!/usr/bin/env python3
"""Times the first pass over a workload's convolutions, with the library's cache and the driver's empty."""

import os
import tempfile

from convolutions import Call, Convolution, layer_parser, seconds_of
from harness import Bench
from workload import read_workload


def main() -> None:
    options = layer_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for cache in ("MIOPEN_CUSTOM_CACHE_DIR", "MIOPEN_USER_DB_PATH", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"):
            os.environ[cache] = f"{folder}/{cache}"
        os.environ["MIOPEN_ALLOW_TF32"] = str(options.tf32)
        bench = Bench(tf32=options.tf32)
        layers = [Convolution(bench, layer, options) for layer in read_workload(options.workload)]
        # In the order of a training step, and with no pause in which builds could go on unseen.
        order = [(layer, "fwd") for layer in layers]
        order += [(layer, direction) for layer in reversed(layers) for direction in layer.directions(["bwd", "wrw"])]
        calls = [Call(layer, direction) for layer, direction in order]
        first, second = (sum(seconds_of(call.bind(), bench) for call in calls) for _ in range(2))
        for (layer, direction), call in zip(order, calls, strict=True):
            layer.check(direction, call.output)
        print(f"first pass: {first:.2f} s; second: {second:.2f} s")


if __name__ == "__main__":
    main()
