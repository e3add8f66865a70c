"""What only a GPU has. pytest runs this file when it is named."""

import copy

import torch
from common import error, images, network, random, step
from miopen_rs.torch import accelerate
from torch import nn


def test_a_step_replays_from_a_graph():
    plain, x = network(), images()
    model, stream, graph = accelerate(copy.deepcopy(plain)), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        model(x).square().sum().backward()
    torch.cuda.current_stream().wait_stream(stream)
    model.zero_grad()
    with torch.cuda.graph(graph):
        model(x).square().sum().backward()
    for _ in range(2):
        x.copy_(images())
        graph.replay()
        plain.zero_grad()
        plain(x).square().sum().backward()
        assert error(*([it.grad for it in each.parameters()] for each in (model, plain))) < 1e-4


def test_a_change_of_stream_within_the_model():
    class Forked(nn.Conv2d):
        def forward(self, x):
            torch.cuda._sleep(10_000_000)
            y, stream = super().forward(x), torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                z = y.relu()
            torch.cuda.current_stream().wait_stream(stream)
            return z

    model, x = Forked(8, 8, 1).cuda(), images()
    want = model(x)
    assert error([accelerate(model)(x)], [want]) < 1e-5


def test_the_tf32_switch():
    model, x = nn.Conv2d(128, 128, 1, bias=False).cuda(), random(32, 128, 16, 16)
    want = copy.deepcopy(model).double()(x.double())
    accelerate(model)
    assert error([model(x)], [want]) < 1e-6
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
        assert 1e-5 < error([model(x)], [want]) < 1e-3


def test_benchmark_mode_races_and_determinism_does_not():
    plain, x = network(), images()
    model, want = accelerate(copy.deepcopy(plain)), step(plain, [x])["gradients"]
    for is_deterministic in (False, True):
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, deterministic=is_deterministic, allow_tf32=False):
            steps = [(model.zero_grad(), step(model, [x])["gradients"])[1] for _ in range(3)]
        assert error(steps[-1], want) < 1e-4
    assert error(steps[0], steps[-1]) == 0
