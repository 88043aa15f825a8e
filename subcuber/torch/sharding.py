"""How the op splits over one dimension of a DTensor's mesh."""

from typing import Any

import torch
from torch.distributed.tensor import Partial, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from subcuber.torch.options import OpOptions

Rule = tuple[list[Placement], list[Placement | None]]


@register_sharding(torch.ops.subcuber.matmul.default)
def _rules(a: Any, b: Any, bias: Any = None, *options: Any) -> list[Rule]:
    def rule(result: Placement, of_a: Placement, of_b: Placement, of_bias: Placement) -> Rule:
        return [result], [of_a, of_b, None if bias is None else of_bias, *(None for _ in options)]

    def along_batch(operand: Any, axis: int) -> Placement:
        """`axis` counts from the end. An operand that is broadcast along it is needed whole."""
        return Shard(operand.ndim + axis) if operand.ndim >= -axis and operand.shape[axis] != 1 else whole

    whole, ndim = Replicate(), max(a.ndim, b.ndim)
    rules = [
        rule(whole, whole, whole, whole),
        rule(Shard(ndim - 2), Shard(a.ndim - 2), whole, whole),
        rule(Shard(ndim - 1), whole, Shard(b.ndim - 1), Shard(0)),
    ]
    if not OpOptions(*options).modulus:  # the ranks' results would add up to more than it
        # Each rank sums over its part of k, and the bias is shared out so that it counts once.
        rules.append(rule(Partial(), Shard(a.ndim - 1), Shard(b.ndim - 2), Partial()))
    for axis in range(-ndim, -2):
        of_a, of_b = along_batch(a, axis), along_batch(b, axis)
        if (of_a, of_b) != (whole, whole):
            rules.append(rule(Shard(ndim + axis), of_a, of_b, whole))
    return rules
