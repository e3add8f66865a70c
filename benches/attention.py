#!/usr/bin/env python3
"""Times attention through the library and through PyTorch's fused back ends, after checking that they agree.

A rate counts two GEMMs forward and five backward, and half of each under a causal mask.
"""

import argparse
from collections.abc import Callable
from ctypes import c_float
from functools import partial

import torch
from harness import TYPES, Bench, add_common_arguments, backward_of
from library import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

# Batch, heads, length, head size, and whether it is causal.
SHAPES = (
    (4, 16, 4096, 128, 0),
    (4, 16, 4096, 128, 1),
    (16, 12, 1500, 64, 0),
    (128, 12, 197, 64, 0),
    (2, 8, 4096, 40, 0),
)
CPU_SHAPES = (
    (1, 2, 4096, 128, 0),
    (1, 2, 4096, 128, 1),
    (1, 12, 1500, 64, 0),
    (16, 12, 197, 64, 0),
    (1, 4, 4096, 40, 0),
)


def peers_of(bench: Bench, dtype: torch.dtype) -> dict[str, SDPBackend]:
    if not bench.library.is_gpu:
        return {"flash": SDPBackend.FLASH_ATTENTION}
    if dtype == torch.float32:
        return {"efficient": SDPBackend.EFFICIENT_ATTENTION}
    return {"flash": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}


def measure(bench: Bench, dtype: torch.dtype, shape: tuple[int, ...]) -> None:
    (batch, heads, length, size, causal), library = shape, bench.library
    # As a model has them: the heads of one position lie together.
    *inputs, peer_do = (bench.random(batch, length, heads, size, dtype=dtype).transpose(1, 2) for _ in range(4))
    q, k, v, do = (Tensor(library, it) for it in (*inputs, peer_do))
    o, *gradients = (Tensor.poisoned(library, peer_do) for _ in range(4))
    stats = Tensor.poisoned(library, bench.random(batch, heads, length, 2))
    common = (library.handle, causal, c_float(size**-0.5), q, k, v, None, None, o, stats)
    ours = [
        library.bind("miopenExtAttentionForward", *common),
        library.bind("miopenExtAttentionBackward", *common, do, *gradients),
    ]
    for call in ours:
        call()
    peers: dict[str, list[float]] = {}
    for name, backend in peers_of(bench, dtype).items():
        with sdpa_kernel(backend):
            leaves = [it.detach().requires_grad_() for it in inputs]
            y = scaled_dot_product_attention(*leaves, is_causal=bool(causal))
            wanted = (y, *torch.autograd.grad(y, leaves, peer_do, retain_graph=True))
            for what, got, want in zip(("o", "dq", "dk", "dv"), (o, *gradients), wanted, strict=True):
                bench.check(f"{shape} {what}", got, want)
            calls: list[Callable[[], object]] = [
                partial(scaled_dot_product_attention, *inputs, is_causal=bool(causal)),
                backward_of(y, peer_do),
            ]
            with torch.no_grad():
                peers[name] = [bench.time_peer(call) for call in calls]
    for way, (name, gemms) in enumerate({"forward": 2, "backward": 5}.items()):
        milliseconds, work = bench.time_ours(ours[way]), 2e-9 * gemms * batch * heads * length**2 * size / (1 + causal)
        ratios = "  ".join(f"{times[way] / milliseconds:5.2f} x {peer}" for peer, times in peers.items())
        label = f"{'x'.join(map(str, shape[:4]))}{', causal' * causal}, {name}"
        print(f"{label:<36} {milliseconds:9.4f} ms {work / milliseconds:9.4g} TFLOP/s  {ratios}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    parser.add_argument(
        "--shape", type=int, nargs=5, action="append", metavar=("BATCH", "HEADS", "LENGTH", "SIZE", "CAUSAL")
    )
    options = parser.parse_args()
    bench = Bench(options.seconds)
    for shape in options.shape or (SHAPES if bench.library.is_gpu else CPU_SHAPES):
        measure(bench, TYPES[options.type], tuple(shape))


if __name__ == "__main__":
    main()
