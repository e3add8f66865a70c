"""An accelerated model is still a PyTorch model."""

import copy
import inspect
import io
import threading
from functools import partial

import pytest
import torch
from common import DEVICE, Function, check, error, images, network, served, step
from miopen_rs import MIOpenError
from miopen_rs.torch import _plans, _progress, accelerate, explain
from torch import distributed, multiprocessing, nn
from torch.utils.checkpoint import checkpoint


@pytest.fixture
def calls(monkeypatch):
    """The names of the library's calls."""
    names, planned = [], _plans.Plan.step

    def noted(plan, name, *arguments):
        planned(plan, name, *arguments)
        plan.steps.append(partial(names.append, name))

    monkeypatch.setattr(_plans.Plan, "step", noted)
    return names


def test_it_keeps_its_parameters_and_can_be_copied_and_saved(calls):
    model, x = network().eval(), images()
    keys, parameters, signature, want = (
        list(model.state_dict()),
        list(model.parameters()),
        inspect.signature(model.forward),
        model(x),
    )
    assert accelerate(accelerate(model)) is model and type(model) is nn.Sequential and not model.training
    assert list(model.state_dict()) == keys and all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    assert inspect.signature(model.forward) == signature
    torch.save(model, file := io.BytesIO())
    copies = copy.deepcopy(model), torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    nn.init.zeros_(model[-1].weight)
    for other in copies:
        calls.clear()
        assert error([other(x)], [want]) < 1e-5 and calls


def test_hooks_see_and_change_what_they_would():
    seen, models, x = [], (first := network(), accelerate(copy.deepcopy(first))), images()
    for model in models:
        model[0].body[1].register_forward_hook(lambda _, inputs, y: seen.append(y.clone()))
        model[1].body[1].register_forward_hook(lambda _, inputs, y: seen.append(y))
        model[1].body[3].register_forward_hook(lambda _, inputs, y: y * 2)
        model[1].body[1].register_full_backward_hook(lambda _, dx, dy: seen.extend((*dx, *dy)))
        step(model, [x])
    assert len(seen) == 8 and error(seen[4:], seen[:4]) < 1e-5


def test_a_part_is_accelerated_when_it_is_called_by_itself(calls):
    accelerate(network())[1](images())
    assert calls


def test_a_second_derivative():
    def penalty(m, x):
        y = (m.conv(m.norm(m.conv(x).relu()).tanh()) + x).relu_()
        return torch.autograd.grad((m.norm(y) + x).relu().square().sum(), x, create_graph=True)

    check(Function(penalty), images())


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpoints(use_reentrant, calls):
    check(
        Function(
            lambda m, x: checkpoint(
                lambda y: (m.norm(m.conv(y)) + y).relu_(), m.conv(x), use_reentrant=use_reentrant
            ).relu()
        ),
        images(),
        steps=1,
    )
    assert calls.count("ConvolutionBiasActivationForward") == 3 - use_reentrant


def test_saved_tensors_can_be_moved():
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda it: it):
        check(network(), images())


def test_inputs_that_are_strided_or_empty():
    check(network(), images(8)[::2].transpose(2, 3))
    check(network(), images(1).expand(4, -1, -1, -1) + images()[:, :, :1])
    assert accelerate(network()).eval()(images(0)).shape == (0, 5)


def test_transforms_and_tracers_get_pytorch():
    plain, x = network().eval(), images(2)
    model, jacobian = (
        accelerate(copy.deepcopy(plain)),
        partial(torch.autograd.functional.jacobian, inputs=x, vectorize=True),
    )
    with torch.inference_mode():
        assert error([model(x)], [plain(x)]) < 1e-5
    for use in (
        lambda m: torch.func.vmap(m)(x[None]),
        lambda m: torch.func.jvp(m, (x,), (x,))[1],
        jacobian,
        lambda m: torch.export.export(m, (x,)).module()(x * 2),
        lambda m: torch.fx.symbolic_trace(m)(x),
    ):
        assert error([use(model)], [use(plain)]) < 1e-5


def test_pytorchs_errors_come_through_and_the_mode_ends():
    model = accelerate(network())
    with pytest.raises(RuntimeError, match="channels"):
        model(images()[:, :7])
    with pytest.raises(ZeroDivisionError):
        accelerate(Function(lambda m, x: (m.conv(x), 1 / 0)).to(DEVICE))(images())
    assert not torch._C._len_torch_function_stack() and not torch._C._len_torch_dispatch_stack()
    with pytest.raises(TypeError, match="nn.Module"):
        accelerate(len)


def test_a_layer_that_the_library_fails_on_is_left_to_pytorch(monkeypatch):
    def fail(*_, **__):
        raise MIOpenError("planted")

    monkeypatch.setattr(_plans.Plan, "run", fail)
    with pytest.warns(UserWarning, match="planted"):
        check(network(), images())


def test_a_gradient_scaler_sees_an_overflow():
    model, scaler = accelerate(network()), torch.amp.GradScaler(DEVICE, 2.0**40)
    optimizer, before = torch.optim.SGD(model.parameters(), 0.1), model[0].body[0].weight.clone()
    with torch.autocast(DEVICE, torch.float16):
        scaler.scale(model(images()).float().square().mean()).backward()
    scaler.step(optimizer), scaler.update()
    assert scaler.get_scale() == 2.0**39 and torch.equal(model[0].body[0].weight, before)


def test_torch_compile_round_it(calls):
    plain, x = network(), images()
    compiled = torch.compile(accelerate(copy.deepcopy(plain)), fullgraph=True, backend="aot_eager")
    ours, theirs = step(compiled, [x]), step(plain, [x])
    assert "ConvolutionBackwardData" in calls and all(error(ours[name], theirs[name]) < 1e-4 for name in ours)


def test_threads_share_a_model():
    model, x, results = accelerate(network().eval()), images(), []
    threads = [threading.Thread(target=lambda: results.append(torch.no_grad()(model)(x))) for _ in range(3)]
    [it.start() for it in threads], [it.join() for it in threads]
    assert len(results) == 3 and all(torch.equal(it, results[0]) for it in results)


def test_explain_changes_nothing_and_gives_reasons(capsys):
    model = nn.Sequential(network()[0], nn.MaxPool2d(2, dilation=2))
    before = copy.deepcopy(model.state_dict())
    rows = explain(model, images())
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert rows[0].module == "0.body.0" and rows[0].ours and rows[0].pytorch and "dilation" in rows[-1].why_left
    assert "batch_norm + add + relu" in capsys.readouterr().out
    assert not served(model.double(), images().double())


def train(rank, ranks, folder):
    torch.manual_seed(1)
    model = accelerate(nn.Sequential(nn.Conv2d(8, 8, 1), nn.ReLU(), nn.GroupNorm(2, 8), nn.SiLU()))
    distributed.init_process_group("gloo", f"file://{folder}/{ranks}", rank=rank, world_size=ranks)
    parallel, optimizer = nn.parallel.DistributedDataParallel(model), torch.optim.SGD(model.parameters(), 0.5)
    for x in torch.randn(3, 4, 8, 12, 12):
        optimizer.zero_grad()
        (parallel(x.chunk(ranks)[rank]) - 1).square().mean().backward()
        optimizer.step()
    torch.save(list(model.parameters()), f"{folder}/{ranks}-{rank}")
    distributed.destroy_process_group()


def test_two_ranks_train_to_the_weights_of_one(tmp_path):
    train(0, 1, tmp_path)
    multiprocessing.spawn(train, (2, tmp_path), 2)
    one, *two = (torch.load(tmp_path / name) for name in ("1-0", "2-0", "2-1"))
    assert error(*two) == 0 and error(two[0], one) < 1e-6


def test_the_first_builds_are_counted_at_once(monkeypatch, capsys):
    _progress._close()
    monkeypatch.setattr(_progress._Progress, "shown", 0)
    monkeypatch.setattr(_progress, "query", lambda name: 3)
    _progress.show_builds()
    _progress._close()
    assert "building kernels, to keep: 3 in" in capsys.readouterr().err
