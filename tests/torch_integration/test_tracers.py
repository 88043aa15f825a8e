"""A tracer records `subcuber.matmul`, or the call raises. No product is left out of a graph."""

import pytest
import torch
from api.support import generated_kernels, levels_of
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode
from torch_integration.modules import Calling

import subcuber

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit", "ignore::torch.jit.TracerWarning")


def under_a_dispatch_mode(function, example):
    def run(x):
        with FlopCounterMode(display=False):
            return function(x)

    return run


def compiled(function, example):
    torch.compiler.reset()
    function = torch.compile(function, backend="aot_eager")
    function(example)
    return function


TRACERS = {
    "jit.trace": lambda function, x: torch.jit.trace(function, x, check_trace=False),
    "make_fx": lambda function, x: make_fx(function)(x),
    "make_fx, pre-dispatch": lambda function, x: make_fx(function, pre_dispatch=True)(x),
    "make_fx, symbolic": lambda function, x: make_fx(function, tracing_mode="symbolic")(x),
    "export": lambda function, x: torch.export.export(Calling(function), (x,), strict=False).module(),
    "functionalize": lambda function, x: torch.func.functionalize(function),
    "vmap": lambda function, x: lambda x: torch.vmap(function)(x[None])[0],
    "dispatch mode": under_a_dispatch_mode,
}
each_tracer = pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)


@each_tracer
def test_a_plain_product_is_recorded(trace, whole):
    traced, x = trace(lambda x: subcuber.matmul(x, x.mT, level=1), whole(4, 6)), whole(4, 6)
    with generated_kernels() as launchers:
        assert torch.equal(traced(x), x @ x.mT)
    assert levels_of(launchers) == [1]


@pytest.mark.parametrize("beta", [0, 3])
@pytest.mark.parametrize("trace", [*TRACERS.values(), compiled], ids=[*TRACERS, "compile"])
def test_a_product_into_out_is_recorded(trace, beta, whole):
    def update(x):
        whole_out = x + 1
        subcuber.matmul(x, x.mT, whole_out[:, 1:5], alpha=2, beta=beta, level=1)
        return whole_out

    traced, x = trace(update, whole(4, 6)), whole(4, 6)
    expected = x + 1
    expected[:, 1:5] = 2 * x @ x.mT + beta * expected[:, 1:5]
    with generated_kernels() as launchers:
        assert torch.equal(traced(x), expected)
    assert levels_of(launchers) == [1]


def test_a_graph_with_out_drops_no_derivative(whole):
    traced, x = make_fx(lambda x: subcuber.matmul(x, x, x * 0))(whole(4, 4)), whole(4, 4)
    with pytest.raises(subcuber.SubcuberError, match="requires grad"):
        traced(x.clone().requires_grad_())
    with pytest.raises(subcuber.SubcuberError, match="forward-mode tangent"):
        torch.func.jvp(traced, (x,), (x,))


@each_tracer
def test_packs_are_refused(trace, whole):
    x, packed = whole(4, 4), subcuber.pack(whole(4, 4), level=1)
    for function, message in [
        (lambda x: subcuber.matmul(x, packed), "cannot see a product with a pack"),
        (lambda x: subcuber.matmul(x, packed, x + 1), "cannot see a product with a pack"),
        (lambda x: x * subcuber.pack(x).shape[0], "cannot see a pack being made"),
    ]:
        with pytest.raises(subcuber.SubcuberError, match=message):
            trace(function, x)(x)


def test_the_compiler_packs_again_in_each_call(whole):
    function, x = compiled(lambda x: subcuber.matmul(x, subcuber.pack(x + 1, level=1)), whole(4, 4)), whole(4, 4)
    assert torch.equal(function(x), x @ (x + 1))


WITHOUT_THE_OP = {
    "out": lambda x: subcuber.matmul(x, x, x + 1),
    "pack": lambda x: subcuber.matmul(x, subcuber.pack(x)),
}


@pytest.mark.parametrize("function", WITHOUT_THE_OP.values(), ids=WITHOUT_THE_OP)
def test_tracers_that_allow_no_break_in_the_graph_raise(function, whole):
    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.export.export(Calling(function), (whole(4, 4),), strict=True)
    with pytest.raises(subcuber.SubcuberError, match="Proxy"):
        torch.fx.symbolic_trace(function)


@pytest.mark.parametrize("function", WITHOUT_THE_OP.values(), ids=WITHOUT_THE_OP)
def test_a_tangent_is_never_dropped(function, whole):
    x = whole(4, 4)
    with forward_ad.dual_level(), pytest.raises(subcuber.SubcuberError, match="forward-mode tangent"):
        function(forward_ad.make_dual(x, x))
    with pytest.raises(subcuber.SubcuberError):
        torch.func.jvp(function, (x,), (x,))
