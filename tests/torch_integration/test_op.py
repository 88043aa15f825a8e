"""The op under autograd, autocast and the compiler. Sizes are multiples of 8, so that few kernels are compiled."""

from unittest import mock

import pytest
import torch
from api.support import generated_kernels, levels_of

import subcuber
import subcuber.torch
from subcuber.calls.plan_cache import plan_call
from subcuber.spec.precision import Accuracy
from subcuber.spec.request import Request
from subcuber.torch import op, options
from subcuber.torch.options import op_options

OP = torch.ops.subcuber.matmul.default


def gradients(function, inputs, upstream):
    result = function(*inputs)
    return result, *torch.autograd.grad(result, inputs, upstream)


def assert_matches(function, reference, inputs, upstream):
    """The result and every gradient equal those of `reference` in f64."""
    wide = [each.detach().cpu().double().requires_grad_() for each in inputs]
    expected = gradients(reference, wide, upstream.cpu().double())
    for actual, wanted in zip(gradients(function, inputs, upstream), expected, strict=True):
        torch.testing.assert_close(actual.cpu().double(), wanted, rtol=0, atol=0)


@pytest.mark.parametrize("as_layer", [False, True])
def test_opcheck(tensor, as_layer):
    a, b, bias = (tensor(*shape, requires_grad=True) for shape in ((2, 24, 16), (16, 32), (32,)))
    with generated_kernels() as launchers:
        torch.library.opcheck(OP, (a, b, bias, 1), {"as_layer": as_layer})
    assert set(levels_of(launchers)) == {1}


@pytest.mark.parametrize(
    ("a_shape", "b_shape"), [((40, 24), (24, 56)), ((3, 40, 24), (24, 56)), ((2, 1, 40, 24), (3, 24, 56))]
)
def test_matmul_keeps_the_graph(tensor, a_shape, b_shape):
    inputs = [tensor(*shape, requires_grad=True) for shape in (a_shape, b_shape)]
    upstream = tensor(*torch.broadcast_shapes(a_shape[:-2], b_shape[:-2]), 40, 56)
    plan_call.cache_clear()  # on a GPU, the backward products are then first prepared in autograd's thread
    with generated_kernels() as launchers:
        assert_matches(lambda a, b: subcuber.matmul(a, b, alpha=2, level=1), lambda a, b: 2 * a @ b, inputs, upstream)
    assert levels_of(launchers) == [1, 1, 1]


@pytest.mark.parametrize(
    ("a_shape", "b_shape"), [((3,), (3, 2)), ((2, 3), (3,)), ((3,), (3,)), ((3,), (2, 3, 2)), ((2, 3), (2, 3, 2))]
)
def test_first_and_second_derivatives(a_shape, b_shape):
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(shape, dtype=torch.float64, generator=generator) for shape in (a_shape, b_shape)]
    inputs = [each.requires_grad_() for each in inputs]
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda a, b: subcuber.matmul(a, b, level=1), inputs, fast_mode=True)


def test_only_the_needed_gradient_is_computed():
    a, b = torch.ones(4, 3, requires_grad=True), torch.ones(3, 2)
    with generated_kernels() as launchers:
        subcuber.matmul(a, b, level=1).sum().backward()
    assert len(launchers) == 2 and torch.equal(a.grad, torch.full((4, 3), 2.0))


@pytest.mark.parametrize("level", [None, 1])
def test_a_bias_of_any_alignment(tensor, level):
    a, b, storage = tensor(40, 24), tensor(24, 56), tensor(120)
    for bias in (storage[:56], storage[1:57], storage[:112:2]):
        assert torch.equal(OP(a, b, bias, level).float(), a.float() @ b.float() + bias)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_autocast(tensor, dtype, requires_grad):
    a, b = tensor(40, 24).float().requires_grad_(requires_grad), tensor(24, 56)
    with torch.autocast(a.device.type, dtype):
        result = subcuber.matmul(a, b, level=1)
        assert subcuber.matmul(a.double(), b.double()).dtype is torch.float64
    assert result.dtype is dtype and result.requires_grad == requires_grad
    assert torch.equal(result.float(), a @ b.float())


def test_compile_with_fullgraph(tensor):
    def step(a, b):
        return subcuber.matmul(subcuber.matmul(a, b, level=1), b, level=1, scheme="winograd")

    torch.compiler.reset()
    compiled = torch.compile(step, fullgraph=True, backend="aot_eager", dynamic=True)
    for rows in (40, 48):
        inputs = [tensor(rows, 24, requires_grad=True), tensor(24, 24, requires_grad=True)]
        with generated_kernels() as launchers:
            assert_matches(compiled, lambda a, b: a @ b @ b, inputs, tensor(rows, 24))
        assert levels_of(launchers) == [1] * 6


def test_compile_does_not_look_into_the_imported_modules():
    """Dynamo would copy them all, which fails where that imports one more."""
    explained = torch._dynamo.explain(lambda a: subcuber.matmul(a, a, level=1))(torch.ones(24, 24))
    names = [guard.name for guard in explained.out_guards]
    assert explained.graph_count == 1 and names and not [name for name in names if ".modules" in name]


def test_inductor(tensor):
    a, b = tensor(40, 24), tensor(24, 56)
    torch.compiler.reset()
    with generated_kernels() as launchers:
        result = torch.compile(lambda a, b: subcuber.matmul(a, b, level=1), fullgraph=True)(a, b)
    assert levels_of(launchers) == [1] and torch.equal(result.float(), a.float() @ b.float())


def test_a_scheme_object_passes_through_the_op_and_the_compiler():
    a = torch.ones(4, 4, requires_grad=True)

    def square(a, scheme):
        return subcuber.matmul(a, a, level=1, scheme=scheme)

    for function in (square, torch.compile(square, fullgraph=True, backend="aot_eager")):
        for scheme in map(subcuber.load_scheme, ("strassen", "winograd")):
            with generated_kernels() as launchers:
                function(a, scheme).sum().backward()
            assert [launcher.plan.kernel.schemes for launcher in launchers] == [(scheme,)] * 3


def test_a_schemes_tables_travel_with_the_op():
    winograd, other = subcuber.load_scheme("winograd"), subcuber.load_scheme("2x2x3")
    halved = [[entry / 2 for entry in row] for row in winograd.u], [[2 * entry for entry in row] for row in winograd.v]
    for scheme in (winograd, other, winograd.compose(other), subcuber.Scheme(*halved, winograd.w)):
        arguments = op_options(Request(level=1), scheme)
        options._TEXTS.clear()  # as in another process
        assert arguments.request().scheme == scheme


def test_accuracy_and_max_workspace_reach_every_product():
    a, expected = torch.ones(4, 4, requires_grad=True), Request(1, accuracy=Accuracy.NORM, max_workspace=2**30)

    def square(a):
        return subcuber.matmul(a, a, level=1, accuracy="norm", max_workspace=2**30)

    for function in (square, torch.compile(square, fullgraph=True, backend="aot_eager")):
        with mock.patch.object(op, "multiply", wraps=op.multiply) as multiply:
            function(a).sum().backward()
        assert [expected in call.args for call in multiply.call_args_list] == [True] * 3


def test_out_and_packs_break_the_graph_but_work():
    a, out = torch.ones(4, 4), torch.zeros(4, 4)
    packed = subcuber.pack(a, level=1)
    torch.compile(lambda a: subcuber.matmul(a + 1, packed, out), backend="aot_eager")(a)
    assert torch.equal(out, torch.full((4, 4), 8.0))


def test_meta_tensors_give_only_a_shape():
    result = subcuber.matmul(torch.empty(5, 4, 3, device="meta"), torch.empty(3, device="meta"))
    assert result.is_meta and result.shape == (5, 4)


def test_a_graph_is_never_dropped_in_silence():
    leaf, plain = torch.ones(2, 2, requires_grad=True), torch.ones(2, 2)
    for call in (
        lambda: subcuber.matmul(leaf, plain, torch.empty(2, 2)),
        lambda: subcuber.matmul(plain, plain, leaf),
        lambda: subcuber.matmul(leaf, subcuber.pack(plain)),
        lambda: subcuber.pack(leaf),
    ):
        with pytest.raises(subcuber.SubcuberError, match="requires grad"):
            call()
    with torch.no_grad():
        assert torch.equal(subcuber.matmul(leaf, subcuber.pack(leaf), torch.empty(2, 2)), 2 * plain)


def test_autograd_notices_that_out_was_overwritten():
    leaf, saved = torch.ones(2, 2, requires_grad=True), torch.ones(2, 2)
    loss = (leaf * saved).sum()
    subcuber.matmul(torch.ones(2, 2), torch.ones(2, 2), saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_out_in_inference_mode():
    with torch.inference_mode():
        assert subcuber.matmul(torch.ones(2, 2), torch.ones(2, 2), torch.empty(2, 2)).sum() == 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.ones(3), torch.ones(3, 2)), "multiplies matrices"),
        ((torch.ones(2, 3), torch.ones(3, 2), torch.ones(3)), r"bias has shape \(3,\)"),
        ((torch.ones(2, 3), torch.ones(3, 2), torch.ones(2).half()), "bias is torch.float16"),
        ((torch.ones(2, 3), torch.ones(3, 2), None, 9), "level must be"),
        ((torch.ones(2, 3), torch.ones(3, 2), None, 1, None, "<3x3x3r23 12345>"), "export it again"),
    ],
)
def test_the_op_checks_its_arguments(arguments, message):
    with pytest.raises(subcuber.SubcuberError, match=message):
        OP(*arguments)
