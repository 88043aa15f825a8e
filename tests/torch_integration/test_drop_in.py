"""What works on a stock model works after `convert`. Kernels are forced on, so that nothing hides behind PyTorch."""

import copy
import io
import pickle
import sys
from functools import partial
from types import ModuleType

import pytest
import torch
from api.support import generated_kernels, levels_of
from torch import nn
from torch.nn.utils import parametrize, prune
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from subcuber.torch import convert

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit", "error::torch.jit.TracerWarning")


def assert_alike(models, use, runs_kernels=True):
    stock, converted = models
    with generated_kernels() as launchers:
        actual = use(converted)
    torch.testing.assert_close(actual, use(stock), rtol=0, atol=0)
    assert set(levels_of(launchers)) == ({1} if runs_kernels else set())


def step(model, x, run=None):
    """The result and the parameters' gradients."""
    result = (run or model)(x)
    return result, torch.autograd.grad(result.square().sum(), list(model.parameters()))


@pytest.mark.parametrize("shape", [(6,), (5, 6), (2, 5, 6), (2, 1, 3, 6)])
def test_the_result_is_no_view_so_its_hooks_survive_a_change_in_place(models, whole, shape):
    x = whole(*shape)

    def hooked_gradient(model):
        result, seen = model(x), []
        assert not result._is_view()
        result.register_hook(seen.append)
        result *= 2
        result.sum().backward()
        return seen

    assert_alike(models, hooked_gradient)


@pytest.mark.parametrize("transposed", [False, True])
def test_gradients_have_the_stock_strides(models, whole, transposed):
    x = (whole(6, 5).T if transposed else whole(5, 6)).requires_grad_()

    def strides(model):
        return [each.stride() for each in torch.autograd.grad(model(x).square().sum(), [x, *model.parameters()])]

    assert_alike(models, strides)


def test_autocast_casts_a_weight_once_in_each_region():
    layer = convert(nn.Linear(8, 8), min_features=1, level=1)
    x, weights = torch.ones(3, 8, requires_grad=True), {}

    def keep(tensor):
        if tensor.shape == (8, 8):
            weights[tensor.data_ptr()] = tensor
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor), generated_kernels() as launchers:
        with torch.autocast("cpu", torch.bfloat16):
            layer(layer(x)), nn.functional.linear(x, layer.weight)
        assert len(weights) == 1
        layer.weight.data.zero_()
        with torch.autocast("cpu", torch.bfloat16):
            assert torch.equal(layer(x)[0], layer.bias.bfloat16())
    assert len(weights) == 2 and levels_of(launchers) == [1, 1, 1]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_autocast_without_gradients(models, mode):
    def infer(model):
        with mode(), torch.autocast("cpu", torch.float16):
            return model.float()(torch.ones(5, 6))

    assert_alike(models, infer)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(models, whole, reentrant):
    x = whole(2, 5, 6).requires_grad_()

    def gradients(model):
        checkpoint(model, x, use_reentrant=reentrant).square().sum().backward()
        return [each.grad for each in model.parameters()]

    assert_alike(models, gradients)


def test_the_flop_counter(models, whole):
    def flops(model):
        with FlopCounterMode(display=False) as counter:
            model(whole(2, 5, 6)).sum().backward()
        return counter.get_total_flops()

    assert_alike(models, flops)


def exported(model, strict):
    dims = ({0: torch.export.Dim("batch"), 1: torch.export.Dim("length")},)
    program, file = (
        torch.export.export(model, (torch.ones(3, 4, 6).double(),), {}, dynamic_shapes=dims, strict=strict),
        io.BytesIO(),
    )
    torch.export.save(program, file)
    return torch.export.load(file).module()


REWRITES = {
    "fx": lambda model: pickle.loads(pickle.dumps(torch.fx.symbolic_trace(model))),
    "jit.trace": lambda model: torch.jit.trace(model, torch.ones(3, 6).double()),
    "export": partial(exported, strict=False),
    "strict export": partial(exported, strict=True),
    "compile": partial(torch.compile, fullgraph=True, dynamic=True, backend="aot_eager"),
    "deepcopy": copy.deepcopy,
}


@pytest.mark.parametrize("rewrite", REWRITES.values(), ids=REWRITES)
def test_a_rewritten_model_keeps_its_kernels_at_other_sizes(models, whole, rewrite):
    x = whole(2, 5, 6)
    torch.compiler.reset()
    assert_alike([rewrite(model) for model in models], lambda model: step(model, x))


def test_a_scripted_model_needs_no_python(models, whole):
    x = whole(2, 5, 6)
    assert_alike(models, lambda model: step(torch.jit.script(model), x), runs_kernels=False)
    assert_alike(models, lambda model: torch.jit.script(torch.fx.symbolic_trace(model))(x), runs_kernels=False)
    assert "subcuber::" not in str(torch.jit.script(models[1]).inlined_graph)


ODD_INPUTS = {
    "jagged": lambda x: torch.nested.nested_tensor([x[:2], x[2:]], layout=torch.jagged),
    "nested": lambda x: torch.nested.nested_tensor([x[:2], x[2:]]),
    "sparse": torch.Tensor.to_sparse,
    "a dispatch subclass": lambda x: TwoTensor(x, x.clone()),
}


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("make", ODD_INPUTS.values(), ids=ODD_INPUTS)
def test_other_kinds_of_input_go_to_pytorch(models, whole, make):
    x = make(whole(5, 6))
    assert_alike(models, lambda model: [row.sum().item() for row in model[0](x).unbind()], runs_kernels=False)


class Halved(torch.Tensor):
    """Stands for a quantized weight, whose stored values are not the ones that it multiplies by."""

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        if function is nn.functional.linear:
            return function(arguments[0], arguments[1].as_subclass(torch.Tensor) * 2, *arguments[2:])
        return super().__torch_function__(function, types, arguments, options)


def halve(layer):
    layer.weight = nn.Parameter((layer.weight.detach() / 2).as_subclass(Halved))


def share_bias(layer):
    layer.bias = nn.Parameter(layer.bias[:1])


def keep_one_row(layer):
    layer.weight, layer.bias = nn.Parameter(layer.weight[0]), None


@pytest.mark.parametrize("change", [halve, share_bias, keep_one_row])
def test_other_kinds_of_parameter_go_to_pytorch(models, whole, change):
    x = whole(5, 6)
    for model in models:
        change(model[0])
    assert_alike(models, lambda model: model[0](x), runs_kernels=False)


def test_a_meta_model_gives_shapes(models):
    assert_alike(models, lambda model: model.to("meta")(torch.empty(5, 6, device="meta").double()).shape, False)


class Counting(nn.Module):
    """A parametrization with state, as spectral norm's is: it must be evaluated once in a call."""

    calls = 0

    def forward(self, weight):
        self.calls += 1
        return weight * self.calls


def drop_inputs(layer):
    layer.weight = nn.Parameter(layer.weight[:, :4])  # in_features is left as it was


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: parametrize.register_parametrization(layer, "weight", Counting()),
        lambda layer: prune.custom_from_mask(layer, "weight", layer.weight > 0),
        drop_inputs,
    ],
    ids=["parametrized", "pruned", "resized"],
)
def test_weights_that_change_after_the_conversion(models, whole, change):
    for model in models:
        change(model[0])
    x = whole(5, 4 if change is drop_inputs else 6)
    assert_alike(models, lambda model: step(model, x))


def test_strided_inputs(models, whole):
    inputs = whole(5, 2, 6).transpose(0, 1), whole(5, 12)[:, ::2], whole(6).expand(5, 6)
    assert_alike(models, lambda model: [step(model, x) for x in inputs])


def test_a_default_device_keeps_the_kernels(models, whole):
    x = whole(5, 6)
    with torch.device("cpu"):
        assert_alike(models, lambda model: model(x))


def test_a_wrong_input_gets_pytorchs_own_error(models, whole):
    for x in (whole(5, 7), whole(5, 6).float(), whole()):
        with pytest.raises(RuntimeError) as stock:
            models[0](x)
        with pytest.raises(RuntimeError) as converted:
            models[1](x)
        assert str(converted.value) == str(stock.value)


def test_accelerates_offloading(models, whole):
    accelerate, x = pytest.importorskip("accelerate"), whole(5, 6)
    offloaded = accelerate.cpu_offload(copy.deepcopy(models[0]), execution_device="cpu")
    assert_alike((models[0], convert(offloaded, min_features=1, level=1)), lambda model: model(x))


def test_torchaos_quantized_weights(models, whole):
    quantization, x = pytest.importorskip("torchao.quantization"), whole(5, 6).float()
    for model in models:
        quantization.quantize_(model.float(), quantization.Int8WeightOnlyConfig())
    assert_alike(models, lambda model: model(x), runs_kernels=False)


def test_a_batch_whose_size_depends_on_data_compiles(models, whole):
    x, keep = whole(6, 3, 6), torch.tensor([True, False, True, True, False, True])

    def use(model):
        torch.compiler.reset()
        return step(model, x, torch.compile(lambda x: model(x[keep]), backend="aot_eager", fullgraph=True))

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert_alike(models, use)


def test_whatever_intercepts_the_stock_call_still_sees_it(models, whole, monkeypatch):
    class Doubling(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            return 2 * result if function is nn.functional.linear else result

    use, stock = partial(step, x=whole(5, 6)), nn.functional.linear
    with Doubling():
        assert_alike(models, use, runs_kernels=False)
    with torch.device("cpu"):  # a mode of PyTorch's own
        assert_alike(models, use)
    monkeypatch.setattr(nn.functional, "linear", lambda *arguments: 2 * stock(*arguments))
    assert_alike(models, use, runs_kernels=False)


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_warns_if_torchao_may_be_about_to_skip_its_layers(models, whole, monkeypatch, strict):
    monkeypatch.setitem(sys.modules, "torchao.quantization.pt2e.quantize_pt2e", ModuleType("quantize_pt2e"))
    with pytest.warns(UserWarning, match="export the stock model"):
        torch.export.export(models[1], (whole(5, 6),), strict=strict)
