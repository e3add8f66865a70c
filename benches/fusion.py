#!/usr/bin/env python3
"""Times a workload's forward convolutions fused with bias and ReLU, against the same convolutions alone."""

import argparse
import os
from collections.abc import Callable
from ctypes import byref, c_double, c_void_p

import torch
from convolutions import Convolution
from harness import LAYOUTS, Bench, add_common_arguments
from library import ONE, ZERO, Tensor
from workload import read_workload

VERTICAL_FUSION, RELU = 0, 3


def bind_fused(convolution: Convolution, bias: Tensor, output: Tensor) -> Callable[[], None]:
    library, x, w = convolution.bench.library, convolution.ours["x"], convolution.ours["w"]
    plan, convolve, add, activate = (c_void_p() for _ in range(4))
    library.call("miopenCreateFusionPlan", byref(plan), VERTICAL_FUSION, x.descriptor)
    library.call("miopenCreateOpConvForward", plan, byref(convolve), convolution.descriptor, w.descriptor)
    library.call("miopenCreateOpBiasForward", plan, byref(add), bias.descriptor)
    library.call("miopenCreateOpActivationForward", plan, byref(activate), RELU)
    library.call("miopenCompileFusionPlan", library.handle, plan)
    arguments = library.create("OperatorArgs")
    library.call("miopenSetOpArgsConvForward", arguments, convolve, ONE, ZERO, w.mem)
    library.call("miopenSetOpArgsBiasForward", arguments, add, ONE, ZERO, bias.mem)
    library.call("miopenSetOpArgsActivForward", arguments, activate, ONE, ZERO, *[c_double(0)] * 3)
    return library.bind("miopenExecuteFusionPlan", library.handle, plan, x, output, arguments)


def time_fused(convolution: Convolution) -> float:
    bench, plain = convolution.bench, convolution.peer("fwd")()
    # As large as the sums, so that a lost bias fails the check.
    shifts = bench.random(1, convolution.layer.k, 1, 1, dtype=plain.dtype) * plain.std()
    bias, output = Tensor(bench.library, shifts), Tensor.poisoned(bench.library, convolution.peers["y"])
    fused = bind_fused(convolution, bias, output)
    fused()
    bench.check(f"{convolution.layer} fused", output, (plain + shifts).relu_())
    return bench.time_ours(fused)


def print_row(label: str, alone_ms: float, fused_ms: float) -> None:
    print(f"{label:<36} {alone_ms:9.4f} {fused_ms:9.4f} {fused_ms / alone_ms:11.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="resnet50", help="as for convolutions.py")
    add_common_arguments(parser)
    parser.add_argument("--layout", choices=LAYOUTS, default="NCHW")
    parser.add_argument("--batch", type=int, help="default: 128 on a GPU, 4 on a CPU")
    parser.add_argument("--layers", default="", help="only those whose printed name contains this")
    parser.add_argument("--find", choices=("none", "normal"), default="normal", help="before both measurements")
    options = parser.parse_args(namespace=argparse.Namespace(tf32=False))
    layers = [layer for layer in read_workload(options.workload) if options.layers in str(layer)]
    if not layers:
        raise SystemExit(f"no layer of {options.workload} matches {options.layers!r}")
    os.environ["MIOPEN_DEBUG_DISABLE_FIND_DB"] = "1"
    bench = Bench(options.seconds)
    torch.backends.cudnn.benchmark = False  # the peer only checks
    options.batch = options.batch or (128 if bench.library.is_gpu else 4)
    print(f"{options.type}, {options.layout}, batch {options.batch}")
    print(f"{'count, layer':<36} {'alone ms':>9} {'fused ms':>9} {'fused/alone':>11}")
    alone_total = fused_total = 0.0
    for layer in layers:
        convolution = Convolution(bench, layer, options)
        alone_ms, fused_ms = convolution.measure("fwd").ours_ms, time_fused(convolution)
        print_row(f"{layer.count} {layer}", alone_ms, fused_ms)
        alone_total += layer.count * alone_ms
        fused_total += layer.count * fused_ms
    print_row("total", alone_total, fused_total)


if __name__ == "__main__":
    main()
