"""Shows who runs each of a model's layers, and how fast."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from ._jobs import Job
from ._plans import plan_for
from ._scope import Scope


@dataclass
class Row:
    """A layer, with what is fused to it. Times are in milliseconds, for the forward pass."""

    module: str
    calls: list[str] = field(default_factory=list)
    why_left: str = ""
    ours: float | None = None
    pytorch: float | None = None


def _milliseconds(call: Callable[[], object], on: Any) -> float:
    def seconds(runs: int) -> float:
        start = perf_counter()
        for _ in range(runs):
            call()
        if isinstance(on, Tensor) and on.is_cuda:
            torch.cuda.synchronize(on.device)
        return (perf_counter() - start) / runs

    with torch.no_grad():
        seconds(1)
        return 1e3 * min(seconds(5) for _ in range(2))


class _Explaining(Scope):
    explains = True

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.modules = [""]

    def _row(self) -> Row:
        self.rows.append(Row(self.modules[-1] or "(the model)"))
        return self.rows[-1]

    def note(self, func: Any, job: Job) -> None:
        job.note = job.note or self._row()
        job.note.calls += [func.__name__.strip("_")] if func else []

    def launch(self, job: Job) -> None:
        super().launch(job)
        y = job.result()
        if job.record.has_failed:
            job.note.why_left = "the library failed, as a warning has said"
        elif not job.is_superseded:
            x, outputs = job.inputs[0], (job.allocators[0]() if y is None else y, *job.others)
            if any(race.is_lost for race in plan_for(job.record.layer, job.inputs, outputs).races):
                job.note.why_left = "PyTorch was faster"
            else:
                job.note.ours = _milliseconds(job.launch, x)
            with torch.autocast(x.device.type, enabled=False):
                job.note.pytorch = _milliseconds(partial(job.record.layer.as_usual, job.inputs), x)

    def leave(self, func: Any, why: str, args: Any, kwargs: Any) -> Any:
        self.launch_all()
        row, (copies, named) = self._row(), tree_map_only(Tensor, Tensor.clone, (args, kwargs))
        row.calls, row.why_left = [func.__name__.strip("_")], why
        row.pytorch = _milliseconds(partial(func, *copies, **named), args[0] if args else None)
        return func(*args, **kwargs)


def _print(rows: list[Row]) -> None:
    def shown(milliseconds: float | None) -> str:
        return "" if milliseconds is None else f"{milliseconds:.3f}"

    total = Row(
        "total", ours=sum(it.ours or it.pytorch or 0 for it in rows), pytorch=sum(it.pytorch or 0 for it in rows)
    )
    table = [("layer", "calls", "run by", "ours, ms", "PyTorch, ms", "why it was left")]
    for it in [*rows, total]:
        who = "" if it is total else "PyTorch" if it.why_left else "miopen-rs"
        table.append((it.module, " + ".join(it.calls), who, shown(it.ours), shown(it.pytorch), it.why_left))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print(
            "  ".join(
                f"{cell:{side}{width}}" for cell, side, width in zip(line, "<<<>><", widths, strict=True)
            ).rstrip()
        )


def explain(model: nn.Module, *inputs: Any, **named: Any) -> list[Row]:
    """Runs the model once as `accelerate` would, and prints a row for each layer. The model is left as it was."""
    scope, buffers = _Explaining(), [(it, it.clone()) for it in model.buffers()]
    devices = {it.device for it in model.parameters() if it.is_cuda}
    with ExitStack() as stack, torch.random.fork_rng(devices):
        for name, module in model.named_modules():
            stack.enter_context(module.register_forward_pre_hook(lambda *_, name=name: scope.modules.append(name)))
            stack.enter_context(module.register_forward_hook(lambda *_: scope.modules.__delitem__(-1)))
        try:
            scope.run(model, *inputs, **named)
        finally:
            for buffer, saved in buffers:
                buffer.data.copy_(saved)
    _print(scope.rows)
    return scope.rows
