#!/usr/bin/env python3
"""Times the norms through the library and through PyTorch, after checking that they agree.

A rate counts the passes that a norm needs. A row stays in registers, but the statistics of a group or a channel need a
pass of their own.
"""

import argparse
from collections.abc import Callable, Iterator
from ctypes import c_double, c_float, c_size_t, c_uint64, c_void_p
from functools import partial
from pathlib import Path

import torch
from bandwidth import Case, Table
from harness import LAYOUTS, TYPES, Bench, add_common_arguments, arranged
from library import ONE, ZERO, Tensor
from torch.nn import functional

ROWS = ((16384, 4096), (32768, 768), (200704, 96))
GROUPED = ((1, 128, 768, 768), (2, 320, 128, 128))
BATCHED = ((128, 256, 56, 56), (128, 1024, 14, 14))
GROUPS, EPSILON, MOMENTUM = 32, 1e-5, 0.1
WEIGHT_BIAS, WEIGHT_T5, SPATIAL, RELU, SILU = 1, 5, 1, 3, 102
NO_WORKSPACE = (None, c_size_t(0))


class Norms:
    """Random tensors on both sides, and the cases over them. A backward case follows its forward one."""

    def __init__(self, bench: Bench, shape: tuple[int, ...], dtype: torch.dtype, layout: str | None) -> None:
        self.bench, self.library = bench, bench.library
        peers = [bench.random(*shape, dtype=dtype) for _ in range(3)]
        self.peer_x, self.peer_dy, self.peer_z = (arranged(it, layout) if layout else it for it in peers)
        self.x, self.dy = (Tensor(self.library, it) for it in (self.peer_x, self.peer_dy))
        self.y, self.dx = (Tensor.poisoned(self.library, self.peer_x) for _ in range(2))
        self.parameters = [bench.random(shape[1], dtype=dtype) for _ in range(2)]
        self.weight, self.bias, self.dw, self.db = (Tensor(self.library, it) for it in self.parameters * 2)

    def bind(self, name: str, *args: object) -> Callable[[], None]:
        return self.library.bind(f"miopen{name}", self.library.handle, *args)

    def floats(self, *shape: int) -> Tensor:
        return Tensor(self.library, self.bench.random(*shape))

    def activation(self, mode: int) -> c_void_p:
        descriptor = self.library.create("ActivationDescriptor")
        self.library.call("miopenSetActivationDescriptor", descriptor, mode, *[c_double(0)] * 3)
        return descriptor

    def both_ways(
        self,
        name: str,
        passes: tuple[int, int],
        ours: tuple[Callable[[], None], ...],
        peer: Callable[..., torch.Tensor],
        inputs: list[torch.Tensor],
    ) -> Iterator[Case]:
        size = self.peer_x.nbytes
        yield Case(name, passes[0] * size, ours[0], self.y, partial(peer, *inputs))
        with torch.enable_grad():
            leaves = [it.detach().requires_grad_() for it in inputs]
            y = peer(*leaves)
        gradients = partial(torch.autograd.grad, y, leaves, self.peer_dy, retain_graph=True)
        yield Case(f"{name}, backward", passes[1] * size, ours[1], self.dx, lambda: gradients()[0])

    def layer(self) -> Iterator[Case]:
        rows, length = self.peer_x.shape
        mean, rstd, epsilon = self.floats(rows), self.floats(rows), c_float(EPSILON)
        ours = (
            self.bind("LayerNormForward", WEIGHT_BIAS, self.x, self.weight, self.bias, epsilon, 1, self.y, mean, rstd),
            self.bind(
                "LayerNormBackward",
                WEIGHT_BIAS,
                *NO_WORKSPACE,
                self.dy,
                self.x,
                self.weight,
                mean,
                rstd,
                1,
                self.dx,
                self.dw,
                self.db,
            ),
        )
        yield from self.both_ways(
            "layer norm",
            (2, 3),
            ours,
            lambda x, w, b: functional.layer_norm(x, (length,), w, b, EPSILON),
            [self.peer_x, *self.parameters],
        )
        ours = (
            self.bind("T5LayerNormForward", WEIGHT_T5, self.x, self.weight, epsilon, self.y, rstd),
            self.bind(
                "T5LayerNormBackward", WEIGHT_T5, *NO_WORKSPACE, self.dy, self.x, self.weight, rstd, self.dx, self.dw
            ),
        )
        yield from self.both_ways(
            "RMS norm",
            (2, 3),
            ours,
            lambda x, w: functional.rms_norm(x, (length,), w, EPSILON),
            [self.peer_x, self.parameters[0]],
        )

    def group(self) -> Iterator[Case]:
        statistics, groups = [self.floats(self.peer_x.shape[0], GROUPS) for _ in range(2)], c_uint64(GROUPS)
        inputs = (self.x, self.weight, self.bias)

        def peer(x: torch.Tensor, w: torch.Tensor, b: torch.Tensor, silu: bool) -> torch.Tensor:
            y = functional.group_norm(x, GROUPS, w, b, EPSILON)
            return functional.silu(y) if silu else y

        for name, activation in {"group norm": None, "group norm + SiLU": self.activation(SILU)}.items():
            ours = (
                self.bind("ExtGroupNormForward", activation, *inputs, groups, c_float(EPSILON), self.y, *statistics),
                self.bind(
                    "ExtGroupNormBackward", activation, self.dy, *inputs, *statistics, groups, self.dx, self.dw, self.db
                ),
            )
            yield from self.both_ways(
                name, (3, 5), ours, partial(peer, silu=bool(activation)), [self.peer_x, *self.parameters]
            )

    def batch(self) -> Iterator[Case]:
        channels, relu, epsilon = self.peer_x.shape[1], self.activation(RELU), c_double(EPSILON)
        peers = [self.bench.random(channels) for _ in range(4)]
        scale, bias, *others = held = [Tensor(self.library, it.view(1, -1, 1, 1)) for it in peers * 2]
        mean, variance, saved_mean, saved_inverse, dscale, dbias = (it.mem for it in others)
        parameters, saved = (scale.mem, bias.mem), (epsilon, saved_mean, saved_inverse)
        running, four = (c_double(MOMENTUM), mean, variance), [scale.descriptor] * 4
        # Near 0, rounding decides whether a ReLU passes a gradient.
        normal = functional.batch_norm(self.peer_x.float(), None, None, *peers[:2], True)
        self.dy.write(self.peer_dy.mul_((normal.abs() > 0.05) & ((normal + self.peer_z).abs() > 0.05)))

        def peer(x: torch.Tensor, w: torch.Tensor, b: torch.Tensor, *z: torch.Tensor) -> torch.Tensor:
            y = functional.batch_norm(x, peers[2], peers[3], w, b, True, MOMENTUM, EPSILON)
            return torch.relu_(y.add_(z[0]) if z else y)

        ours = (
            self.bind(
                "BatchNormForwardTrainingActivation",
                SPATIAL,
                ONE,
                ZERO,
                self.x,
                self.y,
                *four,
                *parameters,
                *running,
                *saved,
                relu,
            ),
            self.bind(
                "BatchNormBackwardActivation",
                SPATIAL,
                ONE,
                ZERO,
                ONE,
                ZERO,
                self.x,
                self.dy,
                self.dx,
                *four,
                *parameters,
                dscale,
                dbias,
                *saved,
                relu,
            ),
        )
        yield from self.both_ways("batch norm + ReLU", (3, 5), ours, peer, [self.peer_x, *peers[:2]])
        z, dz = Tensor(self.library, self.peer_z), Tensor.poisoned(self.library, self.peer_z)
        ours = (
            self.bind("ExtBatchNormAddForward", SPATIAL, relu, self.x, z, self.y, scale, bias.mem, *running, *saved),
            self.bind(
                "ExtBatchNormAddBackward",
                SPATIAL,
                relu,
                self.x,
                z,
                self.y,
                self.dy,
                self.dx,
                dz,
                scale,
                bias.mem,
                dscale,
                dbias,
                *saved,
            ),
        )
        yield from self.both_ways("batch norm + add + ReLU", (4, 7), ours, peer, [self.peer_x, *peers[:2], self.peer_z])
        del held


SHAPES = {"layer": ROWS, "group": GROUPED, "batch": BATCHED}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    parser.add_argument("--norms", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--json", type=Path, help="also write the rows to this file")
    options = parser.parse_args()
    bench = Bench(options.seconds)
    table = Table(bench, options.type)
    for norm in options.norms:
        for batch, *rest in SHAPES[norm]:
            shape = (batch if bench.library.is_gpu or norm == "group" else batch // 8, *rest)
            for layout in [None] if norm == "layer" else list(LAYOUTS):
                for case in getattr(Norms(bench, shape, TYPES[options.type], layout), norm)():
                    table.add(f"{norm} norms", f"{'x'.join(map(str, shape))} {layout or ''}".strip(), case)
    table.finish(options.json)


if __name__ == "__main__":
    main()
