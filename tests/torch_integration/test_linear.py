"""`Linear`."""

import pickle
from unittest import mock

import pytest
import torch
from api.support import generated_kernels, levels_of
from torch import nn
from torch.nn.utils import parametrize, prune

import subcuber
from subcuber.spec.precision import Accuracy
from subcuber.spec.request import Request
from subcuber.torch import Linear, convert, op


def layer_pair(tensor, bias=True):
    """A Linear at level 1, and an nn.Linear in f64 with the same parameters."""
    weight = tensor(56, 24)
    layer = Linear(24, 56, bias, weight.device, weight.dtype, level=1)
    layer.load_state_dict({"weight": weight} | ({"bias": tensor(56)} if bias else {}))
    reference = nn.Linear(24, 56, bias, dtype=torch.float64)
    reference.load_state_dict(layer.state_dict())
    return layer, reference


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        lambda layer: parametrize.register_parametrization(layer, "bias", nn.Tanh()),
    ],
    ids=["pruned", "parametrized"],
)
def test_a_layer_multiplies_by_what_has_taken_a_parameters_place(change):
    layer, x = Linear(8, 4), torch.randn(3, 8)
    before = layer(x)
    change(layer)
    assert torch.equal(layer(x), nn.Linear.forward(layer, x)) and not torch.equal(layer(x), before)


def test_a_small_layer_shows_a_mode_only_the_stock_call_and_leaves_it_in_place():
    class Recording(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            seen.append(function)
            return function(*arguments, **options or {})

    layer, x, seen = Linear(8, 8), torch.ones(3, 8), []
    with Recording():
        layer(layer(x))
    assert seen == [nn.functional.linear] * 2


def assert_same(actual, expected):
    torch.testing.assert_close(actual.cpu().double(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_training_step(tensor, bias, compiled):
    layer, reference = layer_pair(tensor, bias)
    x, upstream = tensor(2, 20, 24, requires_grad=True), tensor(2, 20, 56)
    wide_x = x.detach().cpu().double().requires_grad_()
    torch.compiler.reset()
    with generated_kernels() as launchers:
        y = (torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer)(x)
        y.backward(upstream)
    assert levels_of(launchers) == [1, 1, 1]
    reference(wide_x).backward(upstream.cpu().double())
    assert_same(y, reference(wide_x))
    for ours, theirs in zip((x, *layer.parameters()), (wide_x, *reference.parameters()), strict=True):
        assert_same(ours.grad, theirs.grad)


@pytest.mark.parametrize("compiled", [False, True])
def test_under_autocast_the_gradients_keep_the_parameters_dtype(compiled):
    layer = Linear(8, 4, level=1)
    run = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    with torch.autocast("cpu", torch.bfloat16):
        y = run(torch.ones(3, 8))
    y.sum().backward()
    assert y.dtype is torch.bfloat16 and torch.equal(layer.weight.grad, torch.full((4, 8), 3.0))


@pytest.mark.parametrize("shape", [(8,), (0, 8), (2, 0, 8)])
def test_inputs_with_no_rows_or_no_batch(shape):
    layer = Linear(8, 4, level=1)
    assert layer(torch.ones(shape)).shape == (*shape[:-1], 4)


@pytest.mark.gpu
@pytest.mark.parametrize("tensor", ["cuda"], indirect=True)
def test_graph_capture(tensor):
    layer, reference = layer_pair(tensor)
    x, graph = tensor(40, 24), torch.cuda.CUDAGraph()
    with torch.no_grad():
        layer(x)
        with torch.cuda.graph(graph):
            y = layer(x)
        x.copy_(tensor(40, 24))
        graph.replay()
        assert_same(y, reference(x.cpu().double()))


def test_a_layer_survives_pickling():
    scheme = subcuber.load_scheme("strassen")
    layer = pickle.loads(pickle.dumps(Linear(8, 4, level=1, scheme=scheme)))
    with generated_kernels() as launchers:
        layer(torch.ones(2, 8))
    assert launchers[0].plan.kernel.schemes == (scheme,)


def test_the_accuracy_reaches_the_product():
    for layer in (
        Linear(4, 4, level=1, accuracy="norm"),
        convert(nn.Linear(4, 4), min_features=1, level=1, accuracy="norm"),
    ):
        with mock.patch.object(op, "multiply", wraps=op.multiply) as multiply:
            layer(torch.ones(2, 4))
        assert Request(1, accuracy=Accuracy.NORM) in multiply.call_args.args and "accuracy='norm'" in repr(layer)


@pytest.mark.parametrize("options", [{"level": 7}, {"accuracy": "exact"}, {"scheme": "nothing"}])
def test_a_wrong_option_shows_when_the_layer_is_built(options):
    with pytest.raises(subcuber.SubcuberError, match=str(*options.values())):
        Linear(4, 4, **options)


@pytest.mark.parametrize("shape", [(5, 6), (2, 3, 6), (0, 6)])
def test_plain_eager_mode_goes_around_the_op_and_gives_its_results(models, whole, shape):
    def step(model, x=whole(*shape)):  # noqa: B008
        model.zero_grad()
        (y := model(x := x.clone().requires_grad_())).sum().backward()
        return type(y.grad_fn).__name__, [y, x.grad, *(each.grad for each in model.parameters())]

    stock, converted = models
    with torch.profiler.profile() as profile:
        through_op = step(converted)
    around_op, expected = step(converted), step(stock)[1]
    assert (through_op[0], around_op[0]) == ("SubcuberMatmulBackward", "SubcuberLinearBackward")
    assert sum(event.name == "subcuber::matmul" for event in profile.events()) >= 6
    for results in (through_op[1], around_op[1]):
        torch.testing.assert_close(results, expected, rtol=0, atol=0, check_stride=True)


def test_a_layer_takes_the_op_while_the_compiler_watches_frames_that_it_does_not_trace(models, whole):
    (stock, converted), x = models, whole(2, 3, 6)
    result = torch._dynamo.run(converted)(x)
    assert type(result.grad_fn).__name__ == "SubcuberMatmulBackward" and torch.equal(result, stock(x))


def test_a_compiled_backward_pass_after_an_eager_forward_one(models, whole):
    x = whole(2, 3, 6)
    torch.compiler.reset()
    for model in models:
        torch.compile(lambda loss: loss.backward(), backend="eager")(model(x).square().sum())
    stock, converted = ([each.grad for each in model.parameters()] for model in models)
    torch.testing.assert_close(converted, stock, rtol=0, atol=0)
