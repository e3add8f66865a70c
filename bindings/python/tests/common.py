"""Compares an accelerated model with PyTorch's own, against float64. The tests run on a GPU if there is one."""

import copy
from contextlib import nullcontext

import torch
from miopen_rs.torch import accelerate, explain
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Two right results differ by their roundings, and a ReLU can then pass other elements.
FACTOR = 4


def random(*shape):
    return torch.randn(shape, device=DEVICE)


def step(model, inputs, autocast=None, trains=True):
    """The outputs, the gradients and the buffers."""
    torch.manual_seed(2)
    inputs = tree_map_only(
        torch.Tensor, lambda it: it.detach().clone().requires_grad_(trains and it.is_floating_point()), inputs
    )
    with torch.set_grad_enabled(trains), torch.autocast(DEVICE, autocast) if autocast else nullcontext():
        outputs = [it for it in tree_leaves(model(*inputs)) if isinstance(it, torch.Tensor) and it.is_floating_point()]
    results = {"outputs": outputs, "buffers": [it for it in model.buffers() if it.is_floating_point()]}
    if trains:
        sum((it * torch.arange(it.numel(), device=DEVICE).view(it.shape).sin()).sum() for it in outputs).backward()
        results["gradients"] = [it.grad for it in (*inputs, *model.parameters()) if it.grad is not None]
    return results


def error(got, want):
    assert [it.shape for it in got] == [it.shape for it in want]
    got, want = (torch.cat([it.detach().double().flatten() for it in each]) for each in (got, want))
    return float((got - want).norm() / want.norm())


def norm(tensors):
    return float(torch.stack([it.detach().double().norm() for it in tensors]).norm())


def check(model, *inputs, autocast=None, trains=True, steps=3):
    model = model.to(DEVICE)
    doubled = tree_map_only(torch.Tensor, lambda it: it.double() if it.is_floating_point() else it, inputs)
    want = step(copy.deepcopy(model).double(), doubled, None, trains)
    theirs, accelerated = step(copy.deepcopy(model), inputs, autocast, trains), accelerate(copy.deepcopy(model))
    # The later steps run blocks as chains.
    for _ in range(steps):
        accelerated.load_state_dict(model.state_dict()), accelerated.zero_grad()
        ours = step(accelerated, inputs, autocast, trains)
        for name, wanted in want.items():
            assert [it.dtype for it in ours[name]] == [it.dtype for it in theirs[name]], name
            if wanted:
                errors = error(ours[name], wanted), error(theirs[name], wanted)
                print(f"{name}: ours {errors[0]:.2e}, PyTorch's {errors[1]:.2e}")
                assert errors[0] <= FACTOR * max(errors[1], torch.finfo(torch.float32).eps), name
                # In 16 bits a deep network's gradients are so far off that zeros would pass.
                assert 0.5 < norm(ours[name]) / norm(theirs[name]) < 2, name
    return ours, theirs


def served(model, *inputs):
    """The calls of each layer that the library runs."""
    return [" ".join(row.calls) for row in explain(model.to(DEVICE), *inputs) if not row.why_left]


class Block(nn.Module):
    """A residual block, in one of the usual spellings."""

    def __init__(self, in_place=True, stride=1):
        super().__init__()
        self.in_place = in_place
        self.body = nn.Sequential(
            nn.Conv2d(8, 8, 3, stride, 1, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU(in_place),
            nn.Conv2d(8, 8, 1, bias=False),
            nn.BatchNorm2d(8),
        )
        self.shortcut = (
            nn.Sequential(nn.Conv2d(8, 8, 1, stride, bias=False), nn.BatchNorm2d(8)) if stride > 1 else nn.Identity()
        )

    def forward(self, x):
        y = self.body(x)
        if not self.in_place:
            return functional.relu(self.shortcut(x) + y)
        y += self.shortcut(x)
        return y.relu_()


def network():
    return nn.Sequential(Block(), Block(False), Block(stride=2), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8 * 9, 5)).to(
        DEVICE
    )


def images(batch=4):
    return random(batch, 8, 12, 12)


class Function(nn.Module):
    """A convolution and a batch norm, called as this function of the module and x says."""

    def __init__(self, function):
        super().__init__()
        self.function, self.conv, self.norm = function, nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8)

    def forward(self, x):
        return self.function(self, x)
