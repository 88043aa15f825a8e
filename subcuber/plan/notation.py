"""Sums and steps as a person would write them."""

from collections.abc import Callable, Iterable
from fractions import Fraction

from subcuber.plan.ir import Block, Product, Step, Term


def describe_sum(terms: Iterable[tuple[Fraction, object]], factor: Callable[[Fraction], str] = "{} ".format) -> str:
    """`factor` writes a positive coefficient other than 1."""
    text = "".join(f" {'-' if c < 0 else '+'} {'' if abs(c) == 1 else factor(abs(c))}{value}" for c, value in terms)
    return text[3:] if text.startswith(" +") else f"-{text[3:]}"


def describe_step(step: Step) -> str:
    if isinstance(step, Product):
        return f"acc {'+=' if step.accumulate else '='} {_operand(step.a)} @ {_operand(step.b)}"
    return f"{step.target} = {describe_sum(step.terms)}"


def _operand(terms: tuple[Term[Block], ...]) -> str:
    return f"({describe_sum(terms)})" if len(terms) > 1 else describe_sum(terms)
