"""What every benchmark does: set up PyTorch as the peer, check our output against it, and time both alike."""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from library import Library, Tensor

TYPES = {"float32": torch.float32, "half": torch.float16, "bfloat16": torch.bfloat16}
LAYOUTS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}

# Relative to the norm of the peer's output. Each side rounds to the type once, and the peer may also sum in it, or
# use Winograd or FFT; one dropped term in a thousand is several times as much.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


def arranged(tensor: torch.Tensor, layout: str) -> torch.Tensor:
    is_volume = layout == "NHWC" and tensor.dim() == 5
    return tensor.contiguous(memory_format=torch.channels_last_3d if is_volume else LAYOUTS[layout])


def backward_of(output: torch.Tensor, gradient: torch.Tensor) -> Callable[[], torch.Tensor]:
    """The step that autograd would run, without the engine's overhead."""
    step = output.grad_fn
    assert step is not None

    def call() -> torch.Tensor:
        result = step(gradient)  # type: ignore[operator]
        return result[0] if isinstance(result, tuple) else result

    return call


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--type", choices=TYPES, default="float32")
    parser.add_argument(
        "--seconds", type=float, help="time for each measurement (default: 0.02 on a GPU, 0.3 on a CPU)"
    )


class Bench:
    """The library, and PyTorch on the same device with cuDNN's benchmark mode on."""

    def __init__(self, seconds: float | None = None, tf32: bool = False) -> None:
        self.library = Library()
        self.device = torch.device("cuda" if self.library.is_gpu else "cpu")
        if self.library.is_gpu and not torch.cuda.is_available():
            raise SystemExit(
                f"PyTorch cannot use {self.library.device_name}; set MIOPEN_DEVICE=cpu to compare on the CPU"
            )
        self.seconds = seconds or (0.02 if self.library.is_gpu else 0.3)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32
        torch.manual_seed(1)
        if self.library.is_gpu:
            peer = f"cuDNN {torch.backends.cudnn.version()} on {torch.cuda.get_device_name()}, TF32 {'on' if tf32 else 'off'}"
        else:
            peer = f"oneDNN on {torch.get_num_threads()} threads"
        self.description = f"ours: {self.library.device_name}; peer: PyTorch {torch.__version__}, {peer}"
        print(self.description)

    def random(self, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.randn(shape, device=self.device).to(dtype)

    def difference(self, ours: Tensor, peer: torch.Tensor) -> float:
        want = peer.detach().float()
        return float((ours.read().to(self.device).float().reshape(want.shape) - want).norm() / want.norm())

    def check(self, what: str, ours: Tensor, peer: torch.Tensor, tolerance: float | None = None) -> None:
        error = self.difference(ours, peer)
        tolerance = tolerance or TOLERANCES[peer.dtype]
        if not error <= tolerance:
            raise SystemExit(
                f"{what}: our output differs from the peer's by {error:.3g} of its norm; the limit is {tolerance:g}"
            )

    def wait_for_peer(self) -> None:
        if self.library.is_gpu:
            torch.cuda.synchronize()

    def time_ours(self, call: Callable[[], object]) -> float:
        return self.milliseconds(call, self.library.finish)

    def time_peer(self, call: Callable[[], object]) -> float:
        return self.milliseconds(call, self.wait_for_peer)

    def milliseconds(self, call: Callable[[], object], wait: Callable[[], None]) -> float:
        """The median of five rounds of calls made back to back, by the host's clock, after a warm-up."""

        def mean_seconds(calls: int) -> float:
            start = time.perf_counter()
            for _ in range(calls):
                call()
            wait()
            return (time.perf_counter() - start) / calls

        mean_seconds(1)
        calls = max(1, round(self.seconds / 5 / mean_seconds(2)))
        return 1e3 * statistics.median(mean_seconds(calls) for _ in range(5))
