"""A layer's first forward pass compiles the kernels of its whole training step at once."""

import pytest
import torch
from torch import nn

from subcuber.calls import launchers, plan_cache
from subcuber.choice.chooser import candidates
from subcuber.errors import ToolchainError
from subcuber.spec.profile import H100
from subcuber.torch import Linear, convert, offload, precompile
from subcuber.torch.functional import conv1d, linear
from subcuber.torch.linear import layer_options

HALVES = layer_options(None, encoding="halves")


@pytest.fixture(autouse=True)
def compiles(monkeypatch):
    """Makes the CPU an H100 that compiles nothing. The result has the Plans of each wait."""

    def forget():
        for cached in (precompile._compile_step, precompile._compile, offload.kernel_wins, plan_cache.plan_call):
            cached.cache_clear()
        precompile._expected.clear()

    waits = []
    for module in (offload, precompile):
        monkeypatch.setattr(module, "profile_of", lambda device: H100)
    monkeypatch.setattr(precompile, "compile_parts", lambda plans, target: waits.append(plans))
    forget()
    yield waits
    forget()


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize(("function", "shape"), [(linear, (24, 16)), (conv1d, (16, 24))], ids=["linear", "conv1d"])
def test_the_products_that_are_foreseen_are_those_of_the_step(compiles, monkeypatch, function, shape, is_frozen):
    def record(module):
        def recording(problem, profile, request):
            asked.add((problem, request))
            return candidates(problem, profile, request)

        asked = set()
        monkeypatch.setattr(module, "candidates", recording)
        return asked

    foreseen, run = record(precompile), record(launchers)
    x, weight = torch.ones(2, 20, 16, requires_grad=True), torch.ones(shape, requires_grad=not is_frozen)
    function(x, weight, torch.ones(24), HALVES).square().sum().backward()
    assert foreseen == run and len(run) == 3 - is_frozen
    (plans,) = compiles
    assert {plan.layouts for plan in plans} == {problem.layouts for problem, _ in run}


def test_an_mlp_waits_once_for_its_kernels_and_their_fallbacks(compiles):
    options = layer_options(None)
    weight = torch.empty(4096, 4096, dtype=torch.float64, device="meta", requires_grad=True)
    for x in (weight.detach(), weight, weight[:4000]):
        precompile.precompile(x, weight.mT, options)
    (plans,) = compiles
    assert sorted(plan.kernel.variant.is_fallback for plan in plans) == [False] * 3 + [True] * 3


def test_a_converted_model_compiles_the_kernels_of_all_its_layers_at_its_first(compiles):
    model = convert(nn.Sequential(nn.Linear(1024, 4096, device="meta"), nn.Linear(4096, 256, device="meta")))
    for layer in model:
        x = torch.empty(4096, layer.in_features, device="meta")
        precompile.precompile(x, layer.weight.mT, layer._options)
    first, second = ({(plan.kernel, plan.layouts) for plan in plans} for plans in compiles)
    assert second < first


def test_inference_and_tracers_compile_nothing_ahead(compiles):
    layer, x = Linear(16, 24, encoding="halves"), torch.ones(40, 16)
    with torch.no_grad():
        layer(x)
    torch.export.export(layer, (x,))
    layer.requires_grad_(False)(x)
    assert not compiles


def test_a_kernel_that_may_never_be_needed_fails_no_call(monkeypatch):
    def fail(*_):
        failures.append(ToolchainError("CUDA cannot compile for this GPU"))
        raise failures[-1]

    failures, layer, x = [], Linear(16, 24, encoding="halves"), torch.ones(40, 16)
    monkeypatch.setattr(precompile, "compile_parts", fail)
    torch.testing.assert_close(layer(x), nn.Linear.forward(layer, x))
    assert failures
