"""Which layers `convert` changes, and what it says."""

import copy
import logging
import sys
from types import SimpleNamespace

import pytest
import torch
from api.support import generated_kernels, levels_of
from torch import nn

import subcuber
from subcuber.torch import Linear, convert

pytestmark = pytest.mark.filterwarnings("error:convert changed no layer")


class Gated(nn.Linear):
    pass


def test_convert_swaps_large_plain_layers_and_keeps_everything_else():
    model = nn.Sequential(nn.Linear(16, 16), nn.Sequential(nn.Linear(16, 16)), Gated(16, 16), nn.Linear(16, 4)).eval()
    model[1][0].weight = model[0].weight
    hooked = []
    model[0].register_forward_hook(lambda *_: hooked.append(True))
    original, parameters, x = copy.deepcopy(model), list(model.parameters()), torch.ones(3, 16)

    assert convert(model, min_features=16, level=1) is model
    assert [type(layer) for layer in (model[0], model[1][0], model[2], model[3])] == [Linear, Linear, Gated, nn.Linear]
    assert list(model.state_dict()) == list(original.state_dict()) and not model[0].training
    assert all(now is before for now, before in zip(model.parameters(), parameters, strict=True))
    with generated_kernels() as launchers:
        y = model(x)
    assert levels_of(launchers) == [1, 1] and hooked == [True]
    torch.testing.assert_close(y, original(x))


def test_by_default_no_layer_is_too_narrow():
    model = nn.Sequential(nn.Linear(1024, 1024, device="meta"), nn.Linear(1024, 2, device="meta"))
    assert [type(layer) for layer in convert(model)] == [Linear, Linear]


class Conv1D(nn.Module):
    """A stand-in for transformers' own."""

    def __init__(self, weight, bias):
        super().__init__()
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(bias)

    def forward(self, x):
        return x @ self.weight + self.bias


@pytest.mark.parametrize(("options", "levels"), [({}, []), ({"level": 1}, [1, 1, 1])])
def test_a_conv1d_stays_one_and_keeps_its_results(monkeypatch, whole, options, levels):
    utils = SimpleNamespace(Conv1D=Conv1D)
    monkeypatch.setitem(sys.modules, "transformers.pytorch_utils", utils)
    monkeypatch.setitem(sys.modules, "transformers", SimpleNamespace(pytorch_utils=utils))
    monkeypatch.setitem(sys.modules, "subcuber.torch.conv1d", None)  # so that this import is undone
    del sys.modules["subcuber.torch.conv1d"]
    stock, x = Conv1D(whole(6, 8), whole(8)), whole(2, 5, 6).requires_grad_()
    converted = convert(copy.deepcopy(stock), **options)
    with generated_kernels() as launchers:
        steps = [
            (y := each(x), torch.autograd.grad(y.square().sum(), (x, *each.parameters())))
            for each in (converted, stock)
        ]
    torch.testing.assert_close(*steps, rtol=0, atol=0)
    assert levels_of(launchers) == levels and isinstance(converted, Conv1D) and type(converted) is not Conv1D


def test_the_filter_picks_among_the_large_layers_and_the_log_names_them(caplog):
    model = nn.ModuleDict({"body": nn.Sequential(nn.Linear(8, 16)), "head": nn.Linear(8, 8), "gate": nn.Linear(8, 2)})
    asked = {}

    def is_no_head(name, layer):
        asked[name] = layer
        return name != "head"

    with caplog.at_level(logging.DEBUG, "subcuber.torch"):
        convert(model, min_features=8, filter=is_no_head)
    assert asked == {"body.0": model.body[0], "head": model.head}
    assert [type(layer) for layer in asked.values()] == [Linear, nn.Linear]
    assert [(record.levelname, record.message) for record in caplog.records] == [
        ("INFO", "converted body.0 (8 -> 16)"),
        ("DEBUG", "left head: refused by the filter"),
        ("DEBUG", "left gate: narrower than min_features=8"),
        ("INFO", "converted 1 of 3 linear layers"),
    ]


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([nn.ReLU()], "the model has no nn.Linear"),
        ([nn.Linear(4, 4), nn.Linear(4, 4), Gated(4, 4)], "2 narrower than min_features=5, 1 of the subclass Gated"),
        ([Linear(4, 4)], "1 converted already"),
    ],
)
def test_converting_nothing_warns_with_the_reasons(layers, message):
    with pytest.warns(UserWarning, match=f"convert changed no layer: {message}$") as caught:
        convert(nn.Sequential(*layers), min_features=5)
    assert caught[0].filename == __file__


def test_a_wrapper_that_kept_the_stock_forward_now_calls_ours():
    layer = nn.Linear(4, 4)
    layer.wrapped, layer.forward = layer.forward, lambda x: layer.wrapped(x + 1)
    expected = layer(torch.ones(2, 4))
    with generated_kernels() as launchers:
        torch.testing.assert_close(convert(layer, min_features=1, level=1)(torch.ones(2, 4)), expected)
    assert levels_of(launchers) == [1]


def test_a_layer_whose_forward_is_out_of_reach_does_not_claim_to_be_converted():
    layer = nn.Linear(4, 4)
    layer.forward = lambda x: x
    with pytest.warns(UserWarning, match="1 with a replaced forward"):
        assert type(convert(layer, min_features=1)) is nn.Linear


def test_mistakes_are_named_and_change_nothing():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    for call, message in [
        (lambda: convert(model, min_features=1, scheme="nothing"), "nothing"),
        (lambda: convert(model, min_features=1, accuracy="exact"), "accuracy must be"),
        (lambda: convert(model, min_features=1, filter=["0"]), "filter must be a function"),
        (lambda: convert(model, min_features="all"), "min_features"),
        (lambda: convert([model]), "not a list"),
    ]:
        with pytest.raises(subcuber.SubcuberError, match=message):
            call()
    with pytest.raises(KeyError):
        convert(model, min_features=1, filter=lambda name, layer: {"0": True}[name])
    assert [type(layer) for layer in model] == [nn.Linear, nn.Linear]
