#!/usr/bin/env python3
"""Times a square matrix product through the library, through PyTorch's BLAS, and in float32 through CLBlast."""

import argparse
import ctypes
import os
from collections.abc import Callable
from ctypes import byref, c_bool, c_float, c_size_t
from functools import partial

import torch
from harness import TYPES, Bench
from library import DATA_TYPES, Buffer, Library, Tensor

TRANSPOSES = ("NN", "NT", "TN", "TT")
CLBLAST_ROW_MAJOR, CLBLAST_TRANSPOSES = 101, {"N": 111, "T": 112}


def load_clblast() -> ctypes.CDLL | None:
    """CLBLAST_LIBRARY names it; the default is the system's."""
    try:
        return ctypes.CDLL(os.environ.get("CLBLAST_LIBRARY", "libclblast.so.1"))
    except OSError as error:
        print(f"no comparison with CLBlast: {error}")
        return None


def bind_ours(library: Library, transposes: str, a: Tensor, b: Tensor, c: Tensor) -> Callable[[], None]:
    size, zero = c_size_t(len(c.like)), c_size_t(0)
    at_a, at_b, at_c = ((matrix.mem, zero, size, zero) for matrix in (a, b, c))
    form = (DATA_TYPES[c.like.dtype], c_bool(False), *(c_bool(letter == "T") for letter in transposes))
    operands = (c_float(1), *at_a, *at_b, c_float(0), *at_c)
    return library.bind("miopenExtGemm", library.handle, *form, size, size, size, *operands, c_size_t(1))


def bind_clblast(
    clblast: ctypes.CDLL, library: Library, transposes: str, a: Tensor, b: Tensor, c: Tensor
) -> Callable[[], None]:
    """It gets a lasting workspace, without which it would make buffers in each call."""
    size, zero, queue, needed = c_size_t(len(c.like)), c_size_t(0), byref(library.queue), c_size_t()
    form = (CLBLAST_ROW_MAJOR, *(CLBLAST_TRANSPOSES[letter] for letter in transposes), size, size, size)
    at_a, at_b, at_c = ((matrix.mem, zero, size) for matrix in (a, b, c))

    def require(status: int) -> None:
        if status:
            raise SystemExit(f"CLBlast failed with status {status}")

    require(clblast.CLBlastSGemmTempBufferSize(*form, *(zero, size) * 3, queue, byref(needed)))
    workspace = Buffer(library, needed.value)
    operands = (c_float(1), *at_a, *at_b, c_float(0), *at_c)
    return lambda: require(clblast.CLBlastSgemmWithTempBuffer(*form, *operands, queue, None, workspace.mem))


def measure(bench: Bench, clblast: ctypes.CDLL | None, type_name: str, transposes: str, size: int, runs: int) -> None:
    library, label = bench.library, f"{type_name} {transposes} {size}"
    inputs = [bench.random(size, size, dtype=TYPES[type_name]) for _ in transposes]
    left, right = (values.T if letter == "T" else values for values, letter in zip(inputs, transposes, strict=True))
    want = left @ right
    a, b, c = Tensor(library, inputs[0]), Tensor(library, inputs[1]), Tensor.poisoned(library, want)
    ours = bind_ours(library, transposes, a, b, c)
    ours()
    bench.check(label, c, want)
    timers = [partial(bench.time_ours, ours), partial(bench.time_peer, partial(torch.mm, left, right, out=want))]
    if clblast and type_name == "float32":
        c.write(torch.zeros_like(want))
        theirs = bind_clblast(clblast, library, transposes, a, b, c)
        theirs()
        bench.check(f"{label} through CLBlast", c, want)
        timers.append(partial(bench.time_ours, theirs))
    # In turns, so that a busy spell slows all alike.
    ours_ms, *others_ms = map(min, zip(*([timer() for timer in timers] for _ in range(runs)), strict=True))
    others = "".join(f" {other_ms:10.4f} {other_ms / ours_ms:6.2f}" for other_ms in others_ms)
    print(f"{label:<24} {ours_ms:10.4f} {2e-9 * size**3 / ours_ms:8.3f}{others}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=4096)
    parser.add_argument("--types", nargs="+", choices=TYPES, help="default: float32, and on a GPU also half")
    parser.add_argument("--transposes", nargs="+", choices=TRANSPOSES, default=["NN"], help="of A and B, row-major")
    parser.add_argument("--runs", type=int, default=3, help="measurements, of which the fastest counts")
    options = parser.parse_args()
    if min(options.size, options.runs) < 1:
        parser.error("--size and --runs must be at least 1")
    bench, clblast = Bench(), load_clblast()
    blas = "cuBLAS" if bench.library.is_gpu else "PyTorch"
    others = "".join(f" {name + ' ms':>10} {'ratio':>6}" for name in ([blas, "CLBlast"] if clblast else [blas]))
    print(f"{'type, transposes, size':<24} {'ours ms':>10} {'TFLOP/s':>8}{others}")
    for type_name in options.types or (["float32", "half"] if bench.library.is_gpu else ["float32"]):
        for transposes in options.transposes:
            measure(bench, clblast, type_name, transposes, options.size, options.runs)


if __name__ == "__main__":
    main()
