#!/usr/bin/env python3
"""Times the memory-bound layers through the library and through PyTorch, after checking that they agree.

A rate counts each tensor's bytes once, but batch norm's inputs twice: its statistics need a pass of their own.
"""

import argparse
from collections.abc import Callable, Iterator
from ctypes import c_bool, c_double, c_size_t, c_void_p
from functools import partial
from pathlib import Path

import torch
from bandwidth import Case, Table
from harness import LAYOUTS, TYPES, Bench, add_common_arguments, backward_of
from library import DATA_TYPES, ONE, ZERO, Buffer, Tensor
from torch.nn import functional

# Channels, height and width.
SHAPES = ((64, 112, 112), (256, 56, 56), (1024, 14, 14))
SPATIAL, MAX_POOLING, RELU, ADD = 1, 0, 3, 0
EPSILON, MOMENTUM = 1e-5, 0.1


class Layers:
    """Two random tensors on both sides, and the cases over them. A backward case follows its forward one."""

    def __init__(self, bench: Bench, shape: tuple[int, ...], options: argparse.Namespace) -> None:
        self.bench, self.library, self.layout = bench, bench.library, LAYOUTS[options.layout]
        self.peer_x, self.peer_dy = (self.arranged(bench.random(*shape, dtype=TYPES[options.type])) for _ in range(2))
        self.x, self.dy = Tensor(self.library, self.peer_x), Tensor(self.library, self.peer_dy)
        self.size = self.peer_x.nbytes

    def arranged(self, values: torch.Tensor) -> torch.Tensor:
        return values.contiguous(memory_format=self.layout)

    def bind(self, name: str, *args: object) -> Callable[[], None]:
        return self.library.bind(f"miopen{name}", self.library.handle, *args)

    def output(self, like: torch.Tensor | None = None) -> Tensor:
        return Tensor.poisoned(self.library, self.peer_x if like is None else like)

    def peer_backward(
        self, forward: Callable[[torch.Tensor], torch.Tensor], dy: torch.Tensor
    ) -> Callable[[], torch.Tensor]:
        with torch.enable_grad():
            return backward_of(forward(self.peer_x.detach().requires_grad_()), dy)

    def batch_norm(self) -> Iterator[Case]:
        channels = self.peer_x.shape[1]
        peers = [self.bench.random(channels).requires_grad_(index < 2) for index in range(4)]
        scale, bias, mean, variance, saved_mean, saved_inverse, dscale, dbias = (
            Tensor(self.library, values.view(1, channels, 1, 1)) for values in peers * 2
        )

        def forward(x: torch.Tensor) -> torch.Tensor:
            return functional.batch_norm(x, peers[2], peers[3], peers[0], peers[1], True, MOMENTUM, EPSILON)

        y, dx, saved = self.output(), self.output(), (c_double(EPSILON), saved_mean.mem, saved_inverse.mem)
        parameters = (scale, bias.mem, c_double(MOMENTUM), mean.mem, variance.mem, *saved)
        ours = self.bind("BatchNormalizationForwardTraining", SPATIAL, ONE, ZERO, self.x, y, *parameters)
        yield Case("batch norm", 3 * self.size, ours, y, partial(forward, self.peer_x))
        tensors = (self.x, self.dy, dx, scale, dscale.mem, dbias.mem)
        ours = self.bind("BatchNormalizationBackward", SPATIAL, ONE, ZERO, ONE, ZERO, *tensors, *saved)
        yield Case("batch norm, backward", 5 * self.size, ours, dx, self.peer_backward(forward, self.peer_dy))

    def pooling(self) -> Iterator[Case]:
        pooling = self.library.create("PoolingDescriptor")
        self.library.call("miopenSet2dPoolingDescriptor", pooling, MAX_POOLING, 3, 3, 1, 1, 2, 2)
        forward = partial(functional.max_pool2d, kernel_size=3, stride=2, padding=1)
        peer_dy = self.arranged(self.peer_dy[:, :, ::2, ::2])
        y, dy, dx = self.output(peer_dy), Tensor(self.library, peer_dy), self.output()
        indices = Buffer(self.library, self.library.size("miopenPoolingGetWorkSpaceSizeV2", pooling, y.descriptor))
        moved = self.size + peer_dy.nbytes + indices.size.value
        ours = self.bind("PoolingForward", pooling, ONE, self.x, ZERO, y, c_bool(True), indices.mem, indices.size)
        yield Case("max pool 3x3/2", moved, ours, y, partial(forward, self.peer_x))
        ours = self.bind("PoolingBackward", pooling, ONE, y, dy, self.x, ZERO, dx, indices.mem)
        yield Case("max pool 3x3/2, backward", moved, ours, dx, self.peer_backward(forward, peer_dy))

    def softmax(self) -> Iterator[Case]:
        forward, y, dx = partial(torch.softmax, dim=1), self.output(), self.output()
        ours = self.bind("SoftmaxForward", ONE, self.x, ZERO, y)
        yield Case("softmax", 2 * self.size, ours, y, partial(forward, self.peer_x))
        ours = self.bind("SoftmaxBackward", ONE, y, self.dy, ZERO, dx)
        yield Case("softmax, backward", 3 * self.size, ours, dx, self.peer_backward(forward, self.peer_dy))

    def relu(self) -> Iterator[Case]:
        relu, y, dx = self.library.create("ActivationDescriptor"), self.output(), self.output()
        self.library.call("miopenSetActivationDescriptor", relu, RELU, *[c_double(0)] * 3)
        ours = self.bind("ActivationForward", relu, ONE, self.x, ZERO, y)
        yield Case("ReLU", 2 * self.size, ours, y, partial(torch.relu, self.peer_x))
        ours = self.bind("ActivationBackward", relu, ONE, y, self.dy, self.x, ZERO, dx)
        yield Case("ReLU, backward", 3 * self.size, ours, dx, self.peer_backward(torch.relu, self.peer_dy))

    def add(self) -> Iterator[Case]:
        total = self.output()
        ours = self.bind("OpTensor", ADD, ONE, self.x, ONE, self.dy, ZERO, total)
        yield Case("add", 3 * self.size, ours, total, partial(torch.add, self.peer_x, self.peer_dy))

    def sums(self) -> Iterator[Case]:
        reduction = self.library.create("ReduceTensorDescriptor")
        self.library.call("miopenSetReduceTensorDescriptor", reduction, ADD, DATA_TYPES[torch.float32], 0, 0, 0)
        for name, axis in {"first": 0, "second": 1, "last": 3}.items():
            peer = partial(torch.sum, self.peer_x, axis, keepdim=True)
            sums = self.output(self.arranged(peer()))
            query = (self.library.handle, reduction, self.x.descriptor, sums.descriptor)
            workspace = Buffer(self.library, self.library.size("miopenGetReductionWorkspaceSize", *query))
            buffers = (None, c_size_t(0), workspace.mem, workspace.size)
            ours = self.bind("ReduceTensor", reduction, *buffers, ONE, self.x, ZERO, sums)
            yield Case(f"sum over the {name} axis", self.size + sums.size.value, ours, sums, peer)

    def transform(self) -> Iterator[Case]:
        name, other = next((name, layout) for name, layout in LAYOUTS.items() if layout != self.layout)
        peer = partial(self.peer_x.contiguous, memory_format=other)
        one = torch.ones(1, dtype=self.peer_x.dtype)  # this call's scalars have the tensors' type
        y, alpha = self.output(peer()), c_void_p(one.data_ptr())
        yield Case(f"copy to {name}", 2 * self.size, self.bind("TransformTensor", alpha, self.x, ZERO, y), y, peer)


# Each operation's group, which has a total of its own.
OPERATIONS = {
    **dict.fromkeys(("batch_norm", "pooling", "softmax", "relu", "add"), "layers"),
    "sums": "sums",
    "transform": "layout changes",
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    parser.add_argument("--layout", choices=LAYOUTS, default="NCHW")
    parser.add_argument("--batch", type=int, help="default: 128 on a GPU, 16 on a CPU")
    parser.add_argument("--operations", nargs="+", choices=OPERATIONS, default=list(OPERATIONS))
    parser.add_argument("--json", type=Path, help="also write the rows to this file")
    return parser.parse_args()


@torch.no_grad()
def main() -> None:
    options = parse_options()
    bench = Bench(options.seconds)
    batch = options.batch or (128 if bench.library.is_gpu else 16)
    table = Table(bench, f"{options.type}, {options.layout}, batch {batch}")
    for shape in SHAPES:
        layers, label = Layers(bench, (batch, *shape), options), "x".join(map(str, shape))
        for operation in (name for name in options.operations if name != "sums" or shape == SHAPES[1]):
            for case in getattr(layers, operation)():
                table.add(OPERATIONS[operation], label, case)
    table.finish(options.json)


if __name__ == "__main__":
    main()
