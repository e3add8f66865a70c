"""What every layer offers, and the activation, which most of them can end in."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from ._descriptors import KEPT, ONE, ZERO, activation, pair
from ._plans import Plan, Switches

# A layer's tensors. One that is left out is None.
Tensors = Sequence[Any]

_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "": lambda x: x,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": torch.relu,
    "relu6": functional.relu6,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "hardswish": functional.hardswish,
}


def activated(x: Tensor, name: str, slope: float) -> Tensor:
    """By PyTorch."""
    return functional.leaky_relu(x, slope) if name == "leaky_relu" else _FUNCTIONS[name](x)


NO_SWITCHES = Switches()
# The place among its inputs, for a layer that takes one.
RESIDUAL = 3


@contextmanager
def writing(y: Tensor) -> Iterator[None]:
    """For PyTorch to compute a result in the library's place, whatever modes are on by then."""
    with torch.inference_mode(y.is_inference()), torch.no_grad(), torch.autocast(y.device.type, enabled=False):
        yield


class Layer:
    """An operation and its options, which are the fields of a dataclass. Its first output is its result, and the others
    are for its gradients. A residual is added before any activation. Any inputs after it are a batch norm's, and get no
    gradient."""

    # As in a schema, and the number of outputs.
    INPUTS: ClassVar[str]
    OUTPUTS: ClassVar[int] = 1
    TAKES_RESIDUAL: ClassVar[bool] = False
    # Its backward pass takes a gradient that lies otherwise than its result.
    COPIES_GRADIENT: ClassVar[bool] = False
    activation: str = ""
    slope: float = 0.0

    def outputs(self, *inputs: Any) -> Tensors:
        """Still to be written."""
        raise NotImplementedError

    def switches(self, x: Tensor) -> Switches:
        return NO_SWITCHES

    def forward(self, plan: Plan, inputs: Tensors, outputs: Tensors) -> None:
        raise NotImplementedError

    def backward(self, plan: Plan, inputs: Tensors, outputs: Tensors, dy: Tensor, needs: Sequence[bool]) -> Tensors:
        """The gradient of each input that needs one. It is given no residual."""
        raise NotImplementedError

    def differentiates(self, inputs: Tensors, needs: Sequence[bool]) -> bool:
        """Otherwise only PyTorch can give these gradients."""
        return True

    def plain(self, *inputs: Any) -> Tensor:
        """By PyTorch, with no residual and no activation, and with no effects."""
        raise NotImplementedError

    def history(self, inputs: Tensors) -> Tensors:
        """Those that autograd is told of."""
        return inputs

    def has_residual(self, inputs: Tensors) -> bool:
        return self.TAKES_RESIDUAL and inputs[RESIDUAL] is not None

    def keeps_result(self, has_residual: bool) -> bool:
        """Whether `backward` reads it. With an activation, that is then a ReLU."""
        return False

    def has_gradient(self, has_residual: bool) -> bool:
        """Whether `backward` can undo its activation."""
        return self.activation in ("", "relu") or not self.keeps_result(has_residual)

    def reference(self, inputs: Tensors) -> Tensor:
        """By PyTorch, with no effects."""
        y = self.plain(*inputs)
        return activated(y + inputs[RESIDUAL] if self.has_residual(inputs) else y, self.activation, self.slope)

    def as_usual(self, inputs: Tensors) -> Tensor:
        """By the kernels that PyTorch would choose."""
        return self.reference(inputs)

    def fall_back(self, inputs: Tensors, y: Tensor) -> None:
        """Does through PyTorch what `forward` failed to do."""
        y.copy_(self.as_usual(inputs))


@lru_cache(KEPT)
def _interned(kind: Any, *options: tuple[str, Any]) -> Any:
    return kind(**dict(options))


def interned(layer: Any) -> Any:
    """The one object of all that are equal, so that plans can be found by its identity."""
    return _interned(
        layer.__class__, *((name, tuple(it) if isinstance(it, list) else it) for name, it in vars(layer).items())
    )


@lru_cache(KEPT)
def changed(layer: Any, **changes: Any) -> Any:
    return interned(replace(layer, **changes))


@dataclass(eq=False)
class Activation(Layer):
    INPUTS = "Tensor x"
    activation: str
    slope: float = 0.0

    def outputs(self, *inputs: Any) -> Tensors:
        return (torch.empty_like(inputs[0]),)

    def forward(self, plan: Plan, inputs: Tensors, outputs: Tensors) -> None:
        plan.call(
            "ActivationForward", activation(self.activation, self.slope), ONE, *pair(inputs[0]), ZERO, *pair(outputs[0])
        )

    def backward(self, plan: Plan, inputs: Tensors, outputs: Tensors, dy: Tensor, needs: Sequence[bool]) -> Tensors:
        # These two read only y, and the others only x.
        if self.activation in ("sigmoid", "tanh"):
            self.forward(plan, inputs, outputs := self.outputs(*inputs))
            inputs = outputs
        return (activation_gradient(plan, self.activation, self.slope, inputs[0], dy),)

    def plain(self, *inputs: Any) -> Tensor:
        return inputs[0]


def activation_gradient(plan: Plan, name: str, slope: float, x: Tensor, dy: Tensor) -> Tensor:
    dx = torch.empty_like(x)
    plan.call("ActivationBackward", activation(name, slope), ONE, *pair(x), *pair(dy), *pair(x), ZERO, *pair(dx))
    return dx
