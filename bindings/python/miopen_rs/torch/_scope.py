"""The mode that sees each of a model's calls of PyTorch, and serves those that it can.

Nothing is traced. A layer's result is made at once, with its history, but its launch waits for the next call. If that is
a norm, an addition or an activation of the result, the two are fused. Any other call first launches all that waits.
"""

import inspect
import threading
from collections.abc import Callable, Iterable
from functools import partial
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils import checkpoint
from torch.utils._python_dispatch import TorchDispatchMode

from ._convolution import Convolution
from ._handles import current_stream
from ._jobs import Job
from ._layer import RESIDUAL, Activation, Layer, Tensors, changed, interned
from ._memo import Served, route
from ._norms import BatchNorm, BatchNormInference, GroupNorm
from ._plans import allocator
from ._routes import ACTIVATION_ROUTES, ADDITIONS, CONVOLUTIONS, ROUTES, SMALL, autocast_type, unsuitable

# These read no element.
_METADATA = {
    *(
        getattr(Tensor, name).__get__
        for name in ("shape", "ndim", "dtype", "device", "is_cuda", "requires_grad", "layout")
    ),
    *(
        Tensor.dim,
        Tensor.size,
        Tensor.numel,
        Tensor.stride,
        Tensor.is_contiguous,
        Tensor.is_floating_point,
        torch._assert,
    ),
}
# These change no argument.
_PURE = {functional.linear, Tensor.permute, Tensor.reshape, Tensor.mul, Tensor.__mul__}
_ENDS_IN_ACTIVATION = (Convolution, BatchNorm, BatchNormInference, GroupNorm)
_MOST_WAITING = 2
_PLAIN_TYPES = ((), (Tensor,))
saved_tensor_hooks = torch._C._autograd._top_saved_tensors_default_hooks

# PyTorch hands this function to a mode as a whole. Its copy does not, so the mode sees the attention inside.
_whole = functional.multi_head_attention_forward
_multi_head_attention = FunctionType(
    _whole.__code__, _whole.__globals__ | {"has_torch_function": lambda _: False}, argdefs=_whole.__defaults__
)


class _Net(TorchDispatchMode):
    """TorchScript and C++ reach tensors past a function mode. While launches wait, this catches their first call."""

    def __init__(self, scope: "Scope") -> None:
        super().__init__()
        self.scope = scope

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            self.scope.launch_all()
        return func(*args, **(kwargs or {}))


def transformed() -> str | None:
    if (
        torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    ):
        return "another mode or transform is active"
    if (hooks := saved_tensor_hooks(False)) and not _recomputes_alike(hooks[0]):
        return "a checkpoint would not repeat it"
    return "the model is being traced" if torch._C._get_tracing_state() else None


def _recomputes_alike(pack: Any) -> bool:
    """A checkpoint runs its function again during the backward pass, and must then save the same tensors."""
    if getattr(pack, "__module__", None) != checkpoint.__name__ or "_recomputation_hook" in pack.__qualname__:
        return True
    for cell in getattr(inspect.unwrap(pack), "__closure__", None) or ():
        frame = cell.cell_contents
        if hasattr(frame, "recompute_fn"):
            if getattr(frame.recompute_fn, "func", None) is not _recompute:
                frame.recompute_fn = partial(_recompute, frame.recompute_fn)
            return True
    return False


def _recompute(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return Scope().run(function, *args, **kwargs)


class Active(threading.local):
    scope: "Scope | None" = None


active = Active()


class Scope(TorchFunctionMode):
    explains = False

    def __init__(self) -> None:
        super().__init__()
        self.waiting: list[Job] = []
        self.net, self.has_net = _Net(self), False
        self.defers, self.changes_layout = True, False
        self.recording: Any = None
        self.counters: dict[int, Tensor] = {}

    def run(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        outer, active.scope = active.scope, self
        try:
            with self:
                return function(*args, **kwargs)
        finally:
            active.scope = outer
            self.lift_net()
            self.launch_all()
            self._count()

    def count_later(self, counters: list[Tensor]) -> None:
        """Each gets 1 added before PyTorch's next call, so that a run of blocks needs only one launch for them."""
        if not self.counters.keys().isdisjoint(map(id, counters)):
            self._count()
        self.counters.update(zip(map(id, counters), counters, strict=True))

    def _count(self) -> None:
        if self.counters:
            torch._foreach_add_(list(self.counters.values()), 1)
            self.counters.clear()

    def note(self, func: Any, job: Job) -> None:
        """A call has become this job, or the end of it."""
        if self.recording:
            self.recording.note(job)

    def leave(self, func: Any, why: str, args: Any, kwargs: Any) -> Any:
        self.launch_all()
        return self._pass(func, args, kwargs)

    def _pass(self, func: Any, args: Any, kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        if self.recording:
            self.recording.passed(func, args, kwargs, result)
        return result

    def launch(self, job: Job) -> None:
        self.defers &= job.launch()

    def launch_all(self, jobs: Iterable[Job] | None = None) -> None:
        for job in list(self.waiting if jobs is None else jobs):
            self.waiting.remove(job)
            if not job.is_superseded or job.result() is not None:
                self.launch(job)

    def _launch_for(self, tensors: Tensors) -> None:
        """Launches what these tensors must wait for: they may be a job's result, or its running statistics."""
        if self.waiting:
            wanted = {id(it) for it in tensors if it is not None}
            if jobs := [job for job in self.waiting if id(job.result()) in wanted or id(_running_mean(job)) in wanted]:
                self.launch_all(jobs)

    def spread_net(self) -> None:
        if self.waiting and not self.has_net:
            torch._C._push_on_torch_dispatch_stack(self.net)
            self.has_net = True

    def lift_net(self) -> None:
        if self.has_net:
            others = []
            while (top := torch._C._pop_torch_dispatch_stack(None)) is not self.net:
                others.append(top)
            for mode in reversed(others):
                torch._C._push_on_torch_dispatch_stack(mode)
            self.has_net = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _METADATA:
            return func(*args, **kwargs)
        self.lift_net()
        self._count()
        if types in _PLAIN_TYPES or func not in ROUTES:
            result = self._serve(func, args, kwargs)
        else:
            result = self.leave(func, "a tensor is not a plain one", args, kwargs)
        self.spread_net()
        return result

    def _serve(self, func: Any, args: Any, kwargs: Any) -> Any:
        if func in ROUTES:
            return self._layer(func, args, kwargs)
        if func in ACTIVATION_ROUTES and args and "out" not in kwargs:
            return self._activation(func, args, kwargs)
        if self.waiting:
            if func in ADDITIONS and len(args) == 2 and not kwargs:
                if (result := self._addition(func, *args)) is not None:
                    return result
                # A batch norm counts its batches.
                if type(args[0]) is Tensor and args[0].dtype is torch.int64 and type(args[1]) is int:
                    return self._pass(func, args, kwargs)
            if func is functional.linear and args:
                args = (self._narrowed(args[0]), *args[1:])
            if (not kwargs and func in _PURE) or (func is functional.dropout and not kwargs.get("inplace")):
                self._launch_for(args)
                self.launch_all([job for job in self.waiting if not job.is_superseded])
            else:
                self.launch_all()
        if func is _whole:
            with self:
                return _multi_head_attention(*args, **kwargs)
        if func is Tensor.view and self.changes_layout:
            try:
                return self._pass(func, args, kwargs)
            except RuntimeError:
                args = (self._pass(Tensor.contiguous, args[:1], {}), *args[1:])
        return self._pass(func, args, kwargs)

    def _waiting_for(self, tensor: Any) -> Job | None:
        """The job whose result this is, if something can be fused to it."""
        for job in self.waiting:
            if job.result() is tensor and not job.is_superseded:
                is_alike = job.is_recorded == torch.is_grad_enabled() and job.stream == current_stream(job.device)
                return job if is_alike and not saved_tensor_hooks(False) and not transformed() else None
        return None

    def _start(self, func: Any, served: Served, inputs: Tensors) -> Tensor:
        self._launch_for(inputs)
        layer, outputs = served.layer, [allocate() for allocate in served.allocators]
        job = Job(layer, inputs, outputs, served.allocators)
        self.note(func, job)
        # A hook sees what is saved, so that must have been written.
        can_fuse = isinstance(layer, _ENDS_IN_ACTIVATION) or getattr(layer, "widens", False)
        self._wait(job, self.defers and can_fuse and not saved_tensor_hooks(False))
        job.record_history(outputs)
        return outputs[0]

    def _wait(self, job: Job, defers: bool = True) -> None:
        self.waiting = [it for it in self.waiting if not it.is_superseded or it.result() is not None]
        self.waiting.append(job)
        if not defers or len(self.waiting) > _MOST_WAITING:
            self.launch_all(self.waiting[:-_MOST_WAITING] if defers else self.waiting)

    def _extend(
        self, func: Any, job: Job, layer: Layer, inputs: Tensors, in_place: bool, allocators: Any = None
    ) -> Tensor:
        """Puts a longer layer in the place of a job's."""
        y, allocators = job.result(), allocators or job.allocators
        assert y is not None
        if job.if_extended:
            job.if_extended()
        if (
            in_place
            and inputs is job.inputs
            and not (y.requires_grad and layer.keeps_result(layer.has_residual(inputs)))
        ):
            job.record.layer = layer
            self.note(func, job)
            return y
        job.is_superseded = True
        if in_place:
            self.waiting.remove(job)
            outputs = [y, *job.others]
        else:
            outputs = [allocate() for allocate in allocators]
            if type(layer) is BatchNorm:
                job.inputs = job.inputs[: RESIDUAL + 1]
        longer = Job(layer, inputs, outputs, allocators)
        longer.record_history(outputs, in_place)
        longer.note = job.note
        self.note(func, longer)
        self._wait(longer)
        return outputs[0]

    def _narrowed(self, x: Any) -> Any:
        """Autocast would cast this input. If it is a norm's float32 result, that need not be written."""
        job = self._waiting_for(x)
        if not (job and getattr(job.record.layer, "widens", False) and autocast_type(x) is job.inputs[0].dtype):
            return x
        allocators = [partial(job.allocators[0], dtype=job.inputs[0].dtype), *job.allocators[1:]]
        narrow = self._extend(None, job, changed(job.record.layer, widens=False), job.inputs, False, allocators)
        self._launch_for([narrow])
        return narrow

    def _layer(self, func: Any, args: Any, kwargs: Any) -> Any:
        if why := transformed():
            return self.leave(func, why, args, kwargs)
        if (
            func in CONVOLUTIONS
            and args
            and type(x := args[0]) is Tensor
            and x.dtype is torch.float32
            and (dtype := autocast_type(x))
        ):
            self._launch_for([x := self._narrowed(x)])
            args = (self._pass(Tensor.to, (x, dtype), {}), *args[1:])
        elif func is functional.scaled_dot_product_attention:
            self.launch_all()  # its route may cast
        routed = route(func, args, kwargs)
        if isinstance(routed, str):
            return self.leave(func, routed, args, kwargs)
        served, inputs = routed
        layer, x = served.layer, inputs[0]
        if type(layer) is BatchNormInference and (job := self._waiting_for(x)):
            conv = job.record.layer
            if type(conv) is Convolution and not (
                conv.norm_epsilon or conv.activation or conv.has_residual(job.inputs)
            ):
                self._launch_for(inputs[1:])
                return self._extend(func, job, changed(conv, norm_epsilon=layer.eps), (*job.inputs, *inputs[1:]), False)
        elif type(layer) is GroupNorm:
            self.changes_layout = True
        return self._start(func, served, inputs)

    def _addition(self, func: Any, first: Any, second: Any) -> Tensor | None:
        in_place = ADDITIONS[func]
        for y, residual in ((first, second), (second, first))[: 2 - in_place]:
            job = self._waiting_for(y)
            if not job or y is residual or not _lie_alike(y, residual):
                continue
            layer, inputs = job.record.layer, job.inputs
            if layer.TAKES_RESIDUAL and not (
                layer.has_residual(inputs)
                or layer.activation
                or len(inputs) > RESIDUAL + 1
                and type(layer) is Convolution
            ):
                self._launch_for([residual])
                return self._extend(func, job, layer, (*inputs[:RESIDUAL], residual, *inputs[RESIDUAL + 1 :]), in_place)
        return None

    def _activation(self, func: Any, args: Any, kwargs: Any) -> Any:
        try:
            x, activated = args[0], ACTIVATION_ROUTES[func](*args, **kwargs)
        except TypeError:
            activated = None
        if activated is None:
            return self.leave(func, "the library lacks it", args, kwargs)
        name, slope, in_place = activated
        if (
            (job := self._waiting_for(x))
            and isinstance(job.record.layer, _ENDS_IN_ACTIVATION)
            and not job.record.layer.activation
        ):
            layer = changed(job.record.layer, activation=name, slope=slope)
            if not x.requires_grad or layer.has_gradient(layer.has_residual(job.inputs)):
                return self._extend(func, job, layer, job.inputs, in_place)
        why = transformed() or unsuitable(x)
        # The others' gradients read y in PyTorch, which saves memory, or differ from ours at a corner.
        if not why and (
            in_place
            or name not in ("gelu", "gelu_tanh", "silu")
            or x.numel() < SMALL
            or x.ndim > 8
            or (x.is_cpu and name == "gelu")
        ):
            why = "alone it would be no faster"
        if why and not in_place and self.waiting and not self.explains:
            self._launch_for([x])
            self.launch_all([job for job in self.waiting if not job.is_superseded])
            return self._pass(func, args, kwargs)
        if why:
            return self.leave(func, why, args, kwargs)
        return self._start(
            func, Served(interned(Activation(name, slope)), [allocator(torch.empty_like(x), x.device)]), (x,)
        )


def _lie_alike(y: Tensor, other: Any) -> bool:
    if type(other) is not Tensor or other.layout is not torch.strided or other.is_nested or other.is_neg():
        return False
    return (y.dtype, y.device, y.shape, y.stride()) == (other.dtype, other.device, other.shape, other.stride())


def _running_mean(job: Job) -> Tensor | None:
    """The same norm may come twice, and its estimates then depend on the order."""
    return job.inputs[-2] if len(job.inputs) > RESIDUAL + 1 else None
