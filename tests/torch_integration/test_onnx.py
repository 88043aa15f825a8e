"""A graph that holds the ops goes to ONNX, as standard ops with the same result."""

import io
from contextlib import nullcontext

import pytest
import torch
from torch_integration.modules import Calling

import subcuber
from subcuber.torch.functional import conv1d
from subcuber.torch.linear import layer_options

onnx = pytest.importorskip("onnx")
reference = pytest.importorskip("onnx.reference")
pytest.importorskip("onnxscript")
pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters warn of much that is PyTorch's own


def exported(model, x, mode=nullcontext):
    program = torch.export.export(model, (x,))
    assert "subcuber" in program.graph_module.code
    with mode():
        return torch.onnx.export(program, verbose=False).model_proto


def exported_for_inference(model, x):
    return exported(model, x, torch.inference_mode)


def traced(model, x):
    script, file = torch.jit.trace(model, x, check_trace=False), io.BytesIO()
    assert "subcuber::" in str(script.inlined_graph)
    torch.onnx.export(script, (x,), file, dynamo=False)
    return onnx.load_from_string(file.getvalue())


def result_of(model, x):
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    (result,) = reference.ReferenceEvaluator(model).run(None, {model.graph.input[0].name: x.numpy()})
    return torch.from_numpy(result)


each_route = pytest.mark.parametrize("route", [exported, exported_for_inference, traced])


@each_route
def test_a_converted_models_graph(route, models, whole):
    (stock, converted), x = models, whole(2, 5, 6)
    assert torch.equal(result_of(route(converted.eval(), whole(2, 5, 6)), x), stock(x))


@each_route
@pytest.mark.parametrize("dtype", [torch.float64, torch.int64], ids=str)
def test_alpha_beta_and_out(route, dtype, whole):
    def function(x):
        product = subcuber.matmul(x, x.t(), alpha=2)
        return subcuber.matmul(product, x, x + 1, alpha=-1, beta=3)

    x = whole(4, 6).to(dtype)
    result = result_of(route(Calling(function), x + 1), x)
    torch.testing.assert_close(result, 3 * (x + 1) - 2 * x @ x.mT @ x, rtol=0, atol=0)


@each_route
def test_a_converted_conv1ds_graph(route, whole):
    weight, bias, x = whole(6, 4), whole(4), whole(5, 6)
    layer = Calling(lambda x: conv1d(x, weight, bias, layer_options(None, level=1)))
    assert torch.equal(result_of(route(layer, x + 1), x), x @ weight + bias)


@each_route
def test_a_modulus_is_refused(route, whole):
    with pytest.raises(Exception, match="ONNX has no product modulo"):
        route(Calling(lambda x: subcuber.matmul(x, x, modulus=7)), whole(4, 4).long())
