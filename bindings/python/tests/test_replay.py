"""A block runs as a chain only while that cannot be told from running its code."""

import copy
import random as host_random

import pytest
import torch
from common import DEVICE, Block, check, error, images, network, step
from miopen_rs.torch import _arena, _convolution, _layer, _plans, _race, _recording, accelerate
from torch import nn


@pytest.fixture
def replays(monkeypatch):
    """The number of links in each chain that has run."""
    counts, run = [], _recording._ChainCall.run
    monkeypatch.setattr(
        _recording._ChainCall, "run", lambda self, x: (counts.append(len(self.chain.links)), run(self, x))[1]
    )
    return counts


class Inverted(Block):
    """Its gradient reaches x unchanged, beside that of a weight which is used twice."""

    def forward(self, x):
        return self.body(self.body[3](x)) + x


@pytest.mark.parametrize("trains", [True, False])
def test_blocks_become_chains(trains, replays):
    model = network()
    model.insert(0, Inverted())
    check(model.train(trains), images(), trains=trains, steps=2)
    assert replays == ([5, 4, 4, 6] if trains else [3, 2, 2, 2, 1])


class Mixed(Block):
    """PyTorch's calls lie between the chains, and one works in place."""

    def forward(self, x):
        y = self.body(x)
        gate, shift = y.mean((2, 3), keepdim=True).sigmoid().chunk(2, 1)
        y = y * torch.cat([shift, gate], 1)
        return self.body[3](y.relu_()).permute(0, 2, 3, 1)


def test_chains_among_pytorchs_calls(replays):
    check(Mixed(), images(), steps=2)
    assert replays == [4, 1]


def test_a_second_derivative_of_a_chain(replays):
    plain, x = Block(stride=2).to(DEVICE), images().requires_grad_()
    model, found = accelerate(copy.deepcopy(plain)), []
    for it in (plain, model, model):
        (dx,) = torch.autograd.grad(it(x).square().sum(), x, create_graph=True)
        found.append(torch.autograd.grad(dx.square().sum(), [x, *it.parameters()]))
    assert replays and error(found[2], found[0]) < 1e-4


def new_weight(model):
    model.body[0].weight = nn.Parameter(model.body[0].weight.detach() * 2 + 1)


CHANGES = {
    "attribute": lambda model: setattr(model.body[1], "eps", 0.5),
    "spelling": lambda model: setattr(model, "in_place", False),
    "mode": lambda model: model.body[1].eval(),
    "module": lambda model: model.body.__setitem__(2, nn.Tanh()),
    "parameter": new_weight,
    "frozen": lambda model: model.body[:2].requires_grad_(False),
    "layout": lambda model: model.to(memory_format=torch.channels_last),
    "type": lambda model: model.double(),
    "hook": lambda model: model.body[0].register_forward_hook(lambda _, x, y: y.abs()),
    "forward": lambda model: setattr(model.body[2], "forward", torch.sin),
}


@pytest.mark.parametrize("name", [pytest.param(it, marks=[pytest.mark.long] * (it == "layout")) for it in CHANGES])
def test_a_change_is_seen(name, replays):
    plain, x, results = Block().to(DEVICE), images(), []
    for model in (accelerate(copy.deepcopy(plain)), plain):
        step(model, [x]), step(model, [x])
        CHANGES[name](model)
        for _ in range(2):
            model.zero_grad()
            results.append(
                copy.deepcopy(
                    {
                        key: [it.detach() for it in each]
                        for key, each in step(model, [x.to(model.body[0].weight.dtype)]).items()
                    }
                )
            )
        results[-1]["count"] = [model.body[4].num_batches_tracked]
    assert replays
    for ours, theirs in zip(results[:2], results[2:], strict=True):
        assert all(error(ours[key], theirs[key]) < 1e-5 for key in theirs)


seen = []


class Counts(Block):
    def forward(self, x):
        self.calls = getattr(self, "calls", 0) + 1
        return self.body(x)


class Appends(Block):
    def forward(self, x):
        seen.append(x)
        return self.body(x)


class Keeps(Block):
    seen = seen

    def forward(self, x):
        self.seen.append(x)
        return self.body(x)


class Draws(Block):
    def forward(self, x):
        return self.body(x) if host_random.random() < 2 else x


class ReadsData(Block):
    def forward(self, x):
        return self.body(x) if x.isfinite().all() else x


@pytest.mark.parametrize("kind", [Counts, Appends, Keeps, Draws, ReadsData])
def test_code_that_does_more_than_its_layers_always_runs(kind, replays):
    model = accelerate(kind().to(DEVICE))
    for _ in range(3):
        model(images())
    assert not any((model.forward.args[1]._replays or {}).values())


SKIPS = False


class Switched(Block):
    def forward(self, x):
        with torch.set_grad_enabled(self.in_place):
            y = self.body(x)
        return x if SKIPS else y


def test_globals_and_modes_are_seen(monkeypatch, replays):
    x, (model, untrained) = images(), (accelerate(Switched(it).to(DEVICE)) for it in (True, False))
    assert all(model(x).requires_grad and not untrained(x).requires_grad for _ in range(3)) and replays
    monkeypatch.setitem(globals(), "SKIPS", True)
    assert all(model(x) is x for _ in range(3))


def test_a_part_that_is_fused_with_what_follows_is_no_chain(replays):
    model = accelerate(Draws().to(DEVICE))
    for _ in range(3):
        model(images())
    assert replays == [4, 4]
    replays.clear()
    outer = accelerate(nn.Sequential(copy.deepcopy(model), nn.ReLU()))
    for _ in range(3):
        outer(images())
    assert not replays


@pytest.mark.parametrize("is_lost", [True, False])
@pytest.mark.parametrize("trains", [True, False])
def test_either_side_of_a_race_gives_the_result(is_lost, trains, monkeypatch):
    held = []

    def hold(race, ours, theirs, _device):
        ours(), theirs(), ours(), held.append(race)
        race.is_lost = is_lost

    monkeypatch.setattr(_convolution, "_switches", lambda *_: _plans.Switches(races=True))
    monkeypatch.setattr(_race.Race, "is_due", lambda race, _: _race.Steps.count != race.first_step)
    monkeypatch.setattr(_race.Race, "hold", hold)
    model = nn.Sequential(nn.Conv2d(8, 8, 1), Inverted(), *network())
    check(model.train(trains), images(), trains=trains, steps=4)
    assert len(held) == len(set(held)) > 8


def test_a_block_that_comes_twice_counts_both_batches(replays):
    block = Block().to(DEVICE)
    model = accelerate(nn.Sequential(block, block, *network(), nn.Linear(5, 5).to(DEVICE)))
    for _ in range(3):
        model(images())
    assert replays and [int(it.body[1].num_batches_tracked) for it in model[1:3]] == [6, 3]


def test_tensors_share_memory_only_at_different_times():
    draw = host_random.Random(1).randrange
    for _ in range(200):
        needs = {it: _arena.Need(draw(1, 2000), first := draw(6), first + draw(3)) for it in range(draw(2, 9))}
        offsets, size = _arena.lay_out(needs)
        for call in range(8):
            live = sorted((offsets[it], need.size) for it, need in needs.items() if need.first <= call <= need.last)
            ends = [0, *map(sum, live)]
            assert all(end <= start for end, (start, _) in zip(ends, [*live, (size, 0)], strict=True))
    assert _arena.lay_out({0: _arena.Need(256, 0, 1), 1: _arena.Need(256, 2, 2)}) == ({0: 0, 1: 0}, 256)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_plan_copies_each_type(dtype):
    class Copy(_layer.Layer):
        def forward(self, plan, inputs, outputs):
            plan.copy(inputs[0], outputs[0])

    x = images().to(dtype)
    for y in (torch.zeros_like(x, memory_format=torch.channels_last), torch.zeros_like(x, dtype=torch.float32)):
        _plans.run(Copy(), [x], [y])
        assert torch.equal(x.float(), y.float())
