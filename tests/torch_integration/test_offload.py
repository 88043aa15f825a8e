"""Under "auto", each of a layer's products is PyTorch's own unless a kernel wins it."""

import copy
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from api.support import generated_kernels
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from subcuber.spec.profile import H100
from subcuber.torch import Linear, convert, functional, offload
from subcuber.torch.options import OpOptions

CUDA = torch.device("cuda", 0)


@pytest.fixture(autouse=True)
def no_memory():
    def forget():
        offload.kernel_wins.cache_clear()
        functional._any_kernel.cache_clear()
        torch.compiler.reset()

    forget()
    yield
    forget()


@pytest.fixture
def rig(monkeypatch):
    """Makes the CPU a card on which a kernel wins the problems that `wins` picks. The interpreter runs those."""

    def rig(wins):
        asked = []

        def candidates(problem, profile, request):
            asked.append(problem)
            yield SimpleNamespace(kernel="a kernel" if wins(problem) else None)

        monkeypatch.setattr(offload, "profile_of", lambda device: H100)
        monkeypatch.setattr(offload, "candidates", candidates)
        monkeypatch.setattr(offload, "HOST_SECONDS", 0)
        monkeypatch.setattr(functional, "LEAST_MULTIPLICATIONS", 0)
        return asked

    return rig


class Ops(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        self.names.append(op.name())
        return op(*arguments, **options or {})


def layers(device="cpu", dtype=torch.float32, bias=True):
    torch.manual_seed(0)
    stock = nn.Linear(16, 24, bias, device, dtype)
    return stock, convert(copy.deepcopy(stock), min_features=1)


def step(layer, x):
    """The result, and the gradients of the input and the weight."""
    result = layer(x)
    return result, *torch.autograd.grad(result.square().sum(), (x, layer.weight))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.complex64])
@pytest.mark.parametrize("shape", [(16,), (0, 16), (2, 5, 16)])
def test_with_no_winner_a_layer_runs_the_stock_ops(device, dtype, shape, monkeypatch):
    monkeypatch.setattr(offload, "candidates", lambda *arguments: iter([SimpleNamespace(kernel=None)]))
    x, names, results = torch.randn(shape, device=device, dtype=dtype, requires_grad=True), [], []
    for layer in layers(device, dtype):
        with Ops() as ops:
            results.append(torch.autograd.grad(layer(x).abs().sum(), (x, *layer.parameters())))
        names.append(ops.names)
    assert names[0] == names[1]
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_on_the_cpu_no_kernel_wins():
    assert not offload.kernel_wins(torch.device("cpu"), torch.float32, (16384, 16384, 16384, 1, "nt"), OpOptions())


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("winner", range(3), ids=["forward", "to the input", "to the weight"])
def test_each_product_is_decided_on_its_own(rig, winner, bias):
    sizes = [(40, 24, 16), (40, 16, 24), (24, 16, 40)][winner]
    asked = rig(lambda problem: (problem.m, problem.n, problem.k) == sizes)
    (stock, converted), x = layers(bias=bias), torch.randn(2, 20, 16, requires_grad=True)
    upstream = torch.randn(2, 20, 24)

    def products(layer):
        result = layer(x)
        return result, *torch.autograd.grad(result, (x, layer.weight), upstream)

    with generated_kernels() as launchers:
        actual = products(converted)
    assert len(launchers) == 1
    for index, (ours, theirs) in enumerate(zip(actual, products(stock), strict=True)):
        torch.testing.assert_close(ours, theirs, **{} if index == winner else {"rtol": 0, "atol": 0})
    products(converted)
    assert len(asked) == 3  # the layer and the op ask about the same problems, and each once


def test_a_product_that_will_not_run_has_no_say(rig):
    rig(lambda problem: problem.k == 40)
    with Ops() as ops, torch.no_grad():
        layers()[1](torch.ones(40, 16))
    assert "aten::addmm" in ops.names and "subcuber::matmul" not in ops.names


def test_the_choice_is_made_in_autocasts_dtype(rig):
    asked = rig(lambda problem: False)
    with torch.autocast("cpu", torch.bfloat16):
        layers()[1](torch.ones(40, 16))
    assert {problem.dtype.name for problem in asked} == {"bf16"}


def compiled(layer, **options):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return graph

    return torch.compile(layer, backend=backend, fullgraph=True, **options), graphs


def test_a_compiled_layer_holds_the_op_only_at_sizes_where_a_kernel_wins(rig):
    rig(lambda problem: problem.m >= 40)
    layer, graphs = compiled(layers()[1], dynamic=False)
    layer(torch.ones(8, 16)), layer(torch.ones(40, 16))
    assert ["subcuber" in graph for graph in graphs] == [False, True]


def test_with_dynamic_sizes_one_graph_decides_in_each_call(rig):
    rig(lambda problem: problem.m >= 40)
    stock, converted = layers()
    layer, graphs = compiled(converted, dynamic=True)
    for rows, kernels in ((8, 0), (48, 2), (9, 0)):
        x = torch.randn(rows, 16, requires_grad=True)
        with generated_kernels() as launchers:
            torch.testing.assert_close(step(layer, x), step(stock, x))
        assert len(launchers) == kernels
    assert len(graphs) == 1


def test_on_an_h100_a_kernel_wins_a_large_layer_and_not_a_few_tokens(monkeypatch):
    monkeypatch.setattr(offload, "profile_of", lambda device: H100)
    large = (16384, 28672, 8192, 1, "nt")
    assert offload.kernel_wins(CUDA, torch.bfloat16, large, OpOptions(accuracy="row"))
    assert offload.kernel_wins(CUDA, torch.float32, large, OpOptions())
    assert not offload.kernel_wins(CUDA, torch.bfloat16, large, OpOptions())
    assert not offload.kernel_wins(CUDA, torch.bfloat16, (4, 12288, 4096, 1, "nt"), OpOptions())
    assert offload.kernel_wins(CUDA, torch.float32, (4096, 1024, 1024, 1, "nt"), OpOptions())
    assert not offload.kernel_wins(CUDA, torch.float32, (1024, 1024, 1024, 1, "nt"), OpOptions())  # the host is slower


# The settings are global, and PyTorch cannot put back the state in which neither interface has been used.
SETTINGS = """
import torch
from subcuber.torch import offload
from subcuber.torch.options import OpOptions
from subcuber.torch import functional

offload.kernel_wins = lambda device, dtype, sizes, options: not options.tf32  # no kernel beats cuBLAS's TF32
settings = torch.backends.cuda.matmul

def ours(dtype=torch.float32, **options):
    return functional._graph_gains(torch.device("cuda", 0), dtype, (8, 8), (8, 8), True, True, OpOptions(**options))

assert ours()
torch.backends.fp32_precision = "tf32"
assert not ours()
torch.backends.fp32_precision = "none"
for change, allow, forbid in [
    (torch.set_float32_matmul_precision, "high", "highest"),
    (torch.set_float32_matmul_precision, "medium", "highest"),
    (lambda value: setattr(settings, "allow_tf32", value), True, False),
    (lambda value: setattr(settings, "fp32_precision", value), "tf32", "ieee"),
]:
    assert ours()
    change(allow)
    assert not ours() and ours(torch.float64) and ours(torch.bfloat16) and ours(level=1) and ours(accuracy="element")
    change(forbid)
assert ours() and ours(torch.float16)
settings.allow_fp16_accumulation = True
assert not ours(torch.float16)
"""


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs PyTorch 2.9")
def test_pytorch_keeps_the_products_that_its_settings_make_faster():
    subprocess.run([sys.executable, "-c", SETTINGS], check=True)


@pytest.mark.gpu
def test_with_tf32_allowed_a_layer_has_the_stock_bits_or_a_tf32_kernel(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    layer, x = Linear(4096, 4096, device="cuda"), torch.randn(4096, 4096, device="cuda")
    stock = partial(nn.functional.linear, weight=layer.weight, bias=layer.bias)
    with generated_kernels() as launchers:
        assert torch.equal(layer(x[:64]), stock(x[:64]))
        assert (layer(x) - stock(x)).norm() < 1e-3 * stock(x).norm()
    assert [each.plan.kernel.precision.is_coarse for each in launchers] == [True]
