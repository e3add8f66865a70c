"""Layers whose results exist as tensors, but whose kernels wait in case the next call can be fused to them."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._library import MIOpenError
from . import _plans
from ._autograd import Record, apply, report
from ._handles import current_stream
from ._layer import Layer, Tensors, writing


class Job:
    __slots__ = (
        "allocators",
        "device",
        "if_extended",
        "inputs",
        "is_recorded",
        "is_superseded",
        "note",
        "others",
        "record",
        "result",
        "stream",
    )

    def __init__(
        self, layer: Layer, inputs: Tensors, outputs: Tensors, allocators: list[Callable[..., Tensor]]
    ) -> None:
        """The caller keeps the result, which is the first output. So the job can tell when nobody needs it."""
        y = outputs[0]
        self.record, self.inputs, self.allocators = Record(layer), inputs, allocators
        self.result, self.others, self.device = weakref.ref(y), outputs[1:], y.get_device()
        self.stream, self.is_recorded = current_stream(self.device), torch.is_grad_enabled()
        # Another job has taken its work on. Its own result is needed only if that is still used.
        self.is_superseded = False
        self.note: Any = None
        self.if_extended: Callable[[], None] | None = None

    def record_history(self, outputs: Tensors, is_dirty: bool = False) -> None:
        """The result `is_dirty` if it has been handed out before."""
        if self.is_recorded:
            inputs = self.record.layer.history(self.inputs)
            for it in inputs:
                if it is not None and it.requires_grad:
                    apply(self.record, outputs, outputs[0].detach_() if is_dirty else None, *inputs)
                    return

    def launch(self) -> bool:
        """Says whether its stream was still the current one."""
        if self.stream == current_stream(self.device):
            self._launch()
            return True
        # Whatever the caller made its streams wait for came before this launch.
        stream = (
            torch.cuda.ExternalStream(self.stream, self.device)
            if self.stream
            else torch.cuda.default_stream(self.device)
        )
        with torch.cuda.stream(stream):
            self._launch()
        torch.cuda.current_stream(self.device).wait_stream(stream)
        if not torch.cuda.is_current_stream_capturing():
            stream.synchronize()
        return False

    def _launch(self) -> None:
        record, y = self.record, self.result()
        # A batch norm whose result was dropped still counts the batch.
        y = self.allocators[0]() if y is None else y
        try:
            _plans.run(record.layer, self.inputs, (y, *self.others))
        except MIOpenError as error:
            report(error)
            record.has_failed = True
            with writing(y):
                # What autograd has saved must not seem to change.
                record.layer.fall_back(self.inputs, y.data)
