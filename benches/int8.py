#!/usr/bin/env python3
"""Times int8 against the library's own half, forward, on a workload's dense layers with channels last."""

import argparse
import math
import statistics

import torch
from convolutions import Call, Convolution
from harness import Bench
from library import Tensor
from workload import read_workload

# Shorter sums are bound by memory, and an int32 output is twice as large as a half one.
LEAST_TERMS = 1024


def in_int8(convolution: Convolution) -> tuple[Call, torch.Tensor]:
    """The call on random integers, and its exact result."""
    peers, library = convolution.peers, convolution.bench.library
    peers.update({name: torch.randint_like(peers[name], -128, 128, dtype=torch.int8) for name in "xw"})
    convolution.ours.update({name: Tensor(library, peers[name]) for name in "xw"})
    call = Call(convolution, "fwd", Tensor(library, torch.zeros_like(peers["y"], dtype=torch.int32)))
    return call, convolution.peer("fwd", torch.float64)().round()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="field")
    options = parser.parse_args(namespace=argparse.Namespace(type="half", layout="NHWC", batch=None, tf32=False))
    bench, speeds = Bench(), []
    torch.backends.cudnn.benchmark = False
    for layer in read_workload(options.workload):
        if layer.groups > 1 or layer.transposed or min(layer.c, layer.k) < 64:
            continue
        if layer.c * math.prod(layer.filter) < LEAST_TERMS:
            continue
        convolution = Convolution(bench, layer, options)
        half = Call(convolution, "fwd")
        half_ms = bench.time_ours(half.bind())
        convolution.check("fwd", half.output)
        int8, want = in_int8(convolution)
        int8_ms = bench.time_ours(int8.bind())
        if not torch.equal(int8.output.read().double(), want.cpu()):
            raise SystemExit(f"{layer}: the sums of int8 are not exact")
        speeds.append(half_ms / int8_ms)
        print(f"{layer!s:<30} half {half_ms:8.4f} ms  int8 {int8_ms:8.4f} ms  {speeds[-1]:5.2f}", flush=True)
    print(f"geometric mean: {statistics.geometric_mean(speeds):.2f}; worst: {min(speeds):.2f}")


if __name__ == "__main__":
    main()
