"""Scaled dot-product attention."""

from collections.abc import Sequence
from ctypes import c_float
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from ._descriptors import empty, pair
from ._layer import Layer, Tensors
from ._plans import Plan


@dataclass(eq=False)
class Attention(Layer):
    """The tensors are batch x heads x length x head size. It also gives each query's greatest score and inverse sum."""

    INPUTS = "Tensor q, Tensor k, Tensor v, Tensor? bias"
    OUTPUTS = 2
    scale: float
    is_causal: bool = False

    def outputs(self, *inputs: Any) -> Tensors:
        q, _, v, _ = inputs
        rows = q.shape[:3]
        # Like PyTorch's fused kernels, it keeps the heads where q has them.
        o = torch.empty_like(q) if q.shape[3] == v.shape[3] and q.stride(3) == 1 else empty(q, (*rows, v.shape[3]))
        return o, empty(q, (*rows, 2), dtype=torch.float32)

    def _arguments(self, inputs: Tensors, outputs: Tensors) -> list[Any]:
        return [self.is_causal, c_float(self.scale), *(word for it in (*inputs, *outputs) for word in pair(it))]

    def forward(self, plan: Plan, inputs: Tensors, outputs: Tensors) -> None:
        plan.call("ExtAttentionForward", *self._arguments(inputs, outputs))

    def differentiates(self, inputs: Tensors, needs: Sequence[bool]) -> bool:
        return not needs[3] and max(inputs[0].shape[3], inputs[2].shape[3]) <= 256

    def backward(self, plan: Plan, inputs: Tensors, outputs: Tensors, dy: Tensor, needs: Sequence[bool]) -> Tensors:
        gradients = [torch.empty_like(it) for it in inputs[:3]]
        plan.call("ExtAttentionBackward", *self._arguments(inputs, (*outputs, dy, *gradients)))
        return *gradients, None

    def plain(self, *inputs: Any) -> Tensor:
        # Only this back end has a second derivative.
        with sdpa_kernel(SDPBackend.MATH):
            return self.as_usual(inputs)

    def as_usual(self, inputs: Tensors) -> Tensor:
        q, k, v, bias = inputs
        if bias is not None and self.is_causal:
            bias = bias.masked_fill(~q.new_ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(), -torch.inf)
        options: dict[str, Any] = {"scale": self.scale, "enable_gqa": q.shape[1] != k.shape[1]}
        return functional.scaled_dot_product_attention(q, k, v, bias, 0.0, self.is_causal and bias is None, **options)

    def keeps_result(self, has_residual: bool) -> bool:
        return True
