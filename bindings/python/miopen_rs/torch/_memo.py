"""Remembers the answers of the routes, which would otherwise take longer than a GPU takes for the layer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ._descriptors import KEPT
from ._layer import Layer, Tensors, interned
from ._plans import allocator
from ._routes import BAD_ARGUMENTS, ROUTES, autocast_type


@dataclass(slots=True)
class Served:
    """A layer on inputs that lie a certain way."""

    layer: Layer
    # One for each output.
    allocators: list[Callable[..., Tensor]]
    # Where each input is among the call's arguments.
    places: list[int] = field(default_factory=list)


_known: dict[Any, Served | str] = {}


def route(func: Any, args: Any, kwargs: Any) -> tuple[Served, Tensors] | str:
    """The layer and its inputs, or the reason why the call is left to PyTorch."""
    values = (*args, *kwargs.values(), None)
    try:
        described = [
            (type(it), it.dtype, it.shape, it.stride(), it.device, it.requires_grad, it.is_neg())
            if isinstance(it, Tensor)
            else it
            for it in values
        ]
        key = (func, *kwargs, torch.is_grad_enabled(), autocast_type(values[0]), *described)
        if known := _known.get(key):
            return known if type(known) is str else (known, [values[place] for place in known.places])  # type: ignore[union-attr, return-value]
    except (TypeError, AttributeError, RuntimeError):
        # A list cannot be hashed, and a sparse tensor has no strides.
        key = None
    try:
        routed = ROUTES[func](*args, **kwargs)
    except (TypeError, AttributeError):
        return BAD_ARGUMENTS
    if len(_known) >= KEPT:
        _known.clear()
    if isinstance(routed, str):
        if key:
            _known[key] = routed
        return routed
    layer, inputs = routed
    made = Served(interned(layer), [allocator(it, it.device) for it in layer.outputs(*inputs)])
    places = [[-1] if it is None else [place for place, value in enumerate(values) if value is it] for it in inputs]
    # An input may be a cast of an argument, or be given twice.
    if key and all(len(it) == 1 for it in places):
        made.places, _known[key] = [it[0] for it in places], made
    return made, inputs
