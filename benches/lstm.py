#!/usr/bin/env python3
"""Times an LSTM's inference and training through the library and through PyTorch, after checking that they agree."""

import argparse
from collections.abc import Callable, Sequence
from ctypes import c_void_p

import torch
from harness import TOLERANCES, TYPES, Bench, add_common_arguments
from library import DATA_TYPES, Buffer, Tensor, ints

LSTM, WITH_BIAS = 2, 1
# PyTorch orders the gates input, forget, candidate, output; the library has the candidate last.
GATE_ORDER = [0, 1, 3, 2]


def weight_buffer(parameters: Sequence[torch.Tensor], directions: int) -> torch.Tensor:
    """From PyTorch's W, R, bW and bR for each layer and direction."""
    layers = range(len(parameters) // (4 * directions))
    order = [
        4 * (layer * directions + direction) + kind
        for kinds in ((0, 1), (2, 3))
        for layer in layers
        for kind in kinds
        for direction in range(directions)
    ]
    return torch.cat([parameters[index].detach().reshape(4, -1)[GATE_ORDER].flatten() for index in order])


class Lstm:
    """One network and one batch, on both sides."""

    def __init__(self, bench: Bench, options: argparse.Namespace) -> None:
        library, dtype, hidden = bench.library, TYPES[options.type], options.hidden
        self.bench, self.directions = bench, 1 + options.bidirectional
        self.peer = torch.nn.LSTM(hidden, hidden, options.layers, bidirectional=options.bidirectional)
        self.peer.to(bench.device, dtype).flatten_parameters()
        state = (options.layers * self.directions, options.batch, hidden)
        shapes = {
            "x": (options.steps, options.batch, hidden),
            "dy": (options.steps, options.batch, self.directions * hidden),
            "hx": state,
            "cx": state,
        }
        self.inputs = {name: bench.random(*shape, dtype=dtype).requires_grad_() for name, shape in shapes.items()}
        values = {**self.inputs, "w": weight_buffer(list(self.peer.parameters()), self.directions)}
        self.ours = {name: Tensor(library, tensor) for name, tensor in values.items()}
        likes = {"y": "dy", "hy": "hx", "cy": "cx", "dx": "x", "dhx": "hx", "dcx": "cx", "dw": "w"}
        self.ours |= {name: Tensor.poisoned(library, values[like]) for name, like in likes.items()}
        self.descriptor = library.create("RNNDescriptor")
        modes = (0, int(options.bidirectional), LSTM, WITH_BIAS, 0, DATA_TYPES[dtype])
        library.call("miopenSetRNNDescriptor", self.descriptor, hidden, options.layers, *modes)

    def steps(self, name: str) -> tuple[object, c_void_p]:
        """A descriptor for each time step, and the buffer."""
        library, like = self.bench.library, self.ours[name].like
        step = library.create("TensorDescriptor")
        library.call("miopenSetTensorDescriptor", step, DATA_TYPES[like.dtype], 2, ints(like.shape[1:]), None)
        return (c_void_p * len(like))(*[step] * len(like)), self.ours[name].mem

    def our_calls(self) -> dict[str, Callable[[], None]]:
        library, null = self.bench.library, (None, None)
        x, y, dx, dy = map(self.steps, ("x", "y", "dx", "dy"))
        hx, cx, hy, cy, dhx, dcx = (self.ours[name] for name in ("hx", "cx", "hy", "cy", "dhx", "dcx"))
        w, dw = self.ours["w"], self.ours["dw"]
        network = (library.handle, self.descriptor, len(self.inputs["x"]))
        queries = ("miopenGetRNNWorkspaceSize", "miopenGetRNNTrainingReserveSize")
        self.spaces = [Buffer(library, library.size(query, *network, x[0])) for query in queries]
        work, reserve = ((space.mem, space.size) for space in self.spaces)
        forward = (*x, hx, cx, w, *y, hy, cy, *work)
        arguments = {
            "ForwardInference": forward,
            "ForwardTraining": (*forward, *reserve),
            "BackwardData": (*y, *dy, *null, *null, w, hx, cx, *dx, dhx, dcx, *work, *reserve),
            "BackwardWeights": (*x, hx, *y, dw, *work, *reserve),
        }
        return {name: library.bind(f"miopenRNN{name}", *network, *args) for name, args in arguments.items()}

    def peer_forward(self) -> dict[str, torch.Tensor]:
        y, (hy, cy) = self.peer(self.inputs["x"], (self.inputs["hx"], self.inputs["cx"]))
        return {"y": y, "hy": hy, "cy": cy}

    def peer_training(self) -> tuple[torch.Tensor, ...]:
        wanted = [self.inputs["x"], self.inputs["hx"], self.inputs["cx"], *self.peer.parameters()]
        return torch.autograd.grad(self.peer_forward()["y"], wanted, self.inputs["dy"])

    def check(self, results: dict[str, torch.Tensor]) -> None:
        for name, want in results.items():
            # Each side rounds to the type at every step and layer, and not only once.
            self.bench.check(name, self.ours[name], want, 2 * TOLERANCES[want.dtype])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    for name, default in {"layers": 2, "hidden": 1024, "batch": 64, "steps": 50}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--bidirectional", action="store_true")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    bench = Bench(options.seconds)
    lstm = Lstm(bench, options)
    calls = lstm.our_calls()
    infer = calls.pop("ForwardInference")

    def train() -> None:
        for call in calls.values():
            call()

    infer()
    lstm.check(lstm.peer_forward())
    train()
    dx, dhx, dcx, *dw = lstm.peer_training()
    lstm.check({"dx": dx, "dhx": dhx, "dcx": dcx, "dw": weight_buffer(dw, lstm.directions)})

    size = f"{options.layers} layers of {lstm.directions} x {options.hidden} units"
    print(f"LSTM, {size}, batch {options.batch}, {options.steps} steps, {options.type}")
    print(f"{'':<18} {'ours ms':>9} {'peer ms':>9} {'ratio':>6}")
    pairs = {"inference": (infer, torch.no_grad()(lstm.peer_forward)), "training": (train, lstm.peer_training)}
    for name, (ours, peer) in pairs.items():
        ours_ms, peer_ms = bench.time_ours(ours), bench.time_peer(peer)
        print(f"{name:<18} {ours_ms:9.3f} {peer_ms:9.3f} {peer_ms / ours_ms:6.2f}")
    for name, call in calls.items():
        print(f"  {name:<16} {bench.time_ours(call):9.3f}")


if __name__ == "__main__":
    main()
