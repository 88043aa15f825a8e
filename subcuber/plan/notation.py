"""Sums and ops as a person would write them."""

from collections.abc import Callable, Iterable
from fractions import Fraction

from subcuber.plan.ir import Block, Op, Product, Term


def describe_sum(terms: Iterable[tuple[Fraction, object]], factor: Callable[[Fraction], str] = "{} ".format) -> str:
    """`factor` writes a positive coefficient other than 1."""
    text = "".join(f" {'-' if c < 0 else '+'} {'' if abs(c) == 1 else factor(abs(c))}{value}" for c, value in terms)
    return text[3:] if text.startswith(" +") else f"-{text[3:]}"


def describe_op(op: Op) -> str:
    if isinstance(op, Product):
        return f"acc {'+=' if op.accumulate else '='} {_operand(op.a)} @ {_operand(op.b)}"
    return f"{op.target} = {describe_sum(op.terms)}"


def _operand(terms: tuple[Term[Block], ...]) -> str:
    return f"({describe_sum(terms)})" if len(terms) > 1 else describe_sum(terms)
