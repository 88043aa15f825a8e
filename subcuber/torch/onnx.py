"""The ops as ONNX's own, for a graph that already holds them: an ONNX model runs without Python."""

from typing import Any

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import FunctionalTensorMode

from subcuber.errors import OperandError
from subcuber.torch.op import LIBRARY, matmul_op
from subcuber.torch.options import OpOptions
from subcuber.torch.update_op import update_op

OLDEST_OPSET = 9  # what is registered for it serves the later ones


def _functionalized(mode: FunctionalTensorMode, op: Any, types: Any, arguments: Any, named: Any) -> Tensor:
    """The exporter traces an exported graph again under this mode. A decomposition would reach Inductor too."""
    if not torch.onnx.is_in_onnx_export():
        return mode.__torch_dispatch__(op, types, arguments, named)
    with mode:
        return _stock_matmul(*arguments) if op is matmul_op else _stock_update(*arguments)


def _stock_matmul(a: Tensor, b: Tensor, bias: Tensor | None = None, *arguments: Any) -> Tensor:
    return _stock_update(bias, a, b, 1, *arguments)


def _stock_update(addend: Tensor | None, a: Tensor, b: Tensor, beta: complex, *arguments: Any) -> Tensor:
    alpha = _alpha(arguments)
    product = a @ b if alpha == 1 else a @ b * _scalar(alpha, a)
    if addend is None or not beta:
        return product
    return product + (addend if beta == 1 else addend * _scalar(beta, a))


def _traced_matmul(graph: Any, a: Any, b: Any, bias: Any, *arguments: Any) -> Any:
    """For the exporter of TorchScript, which translates a graph node by node."""
    return _traced_product(graph, a, b, bias, int(not bias.node().mustBeNone()), arguments)


def _traced_update(graph: Any, c: Any, a: Any, b: Any, beta: Any, *arguments: Any) -> Any:
    return _traced_product(graph, a, b, c, _constant(beta), arguments)


def _traced_product(graph: Any, a: Any, b: Any, addend: Any, beta: complex, arguments: tuple[Any, ...]) -> Any:
    def times(value: Any, factor: complex) -> Any:
        if factor == 1:
            return value
        return graph.op("Mul", value, graph.op("Constant", value_t=torch.tensor(factor, dtype=a.type().dtype())))

    product = times(graph.op("MatMul", a, b), _alpha(tuple(map(_constant, arguments))))
    return graph.op("Add", product, times(addend, beta)) if beta else product


def _constant(value: Any) -> Any:
    if (node := value.node()).mustBeNone():
        return None
    held = getattr(node, node.kindOf("value"))("value")
    return held.item() if isinstance(held, Tensor) else held


def _alpha(arguments: tuple[Any, ...]) -> complex:
    if (options := OpOptions(*arguments)).modulus:
        raise OperandError("ONNX has no product modulo a number: export the model without `modulus`")
    return options.factor


def _scalar(factor: complex, like: Tensor) -> complex:
    """The schema's alpha is a float, which would turn an integer product into one."""
    return factor if like.is_floating_point() or like.is_complex() else int(factor.real)


for _op, _traced in ((matmul_op, _traced_matmul), (update_op, _traced_update)):
    torch.library.register_torch_dispatch(_op, FunctionalTensorMode, _functionalized, lib=LIBRARY)
    if hasattr(torch.onnx, "register_custom_op_symbolic"):  # PyTorch has deprecated the exporter of TorchScript
        torch.onnx.register_custom_op_symbolic(_op.name(), _traced, OLDEST_OPSET)
