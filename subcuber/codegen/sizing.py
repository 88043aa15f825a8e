"""A whole Plan's sizes as a function of the product: traced once, and then evaluated in microseconds."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from subcuber.codegen.description import Description, Sizes
from subcuber.plan.geometry import Geometry
from subcuber.plan.ir import Plan
from subcuber.spec import Problem
from subcuber.spec.problem import NUMBERS
from subcuber.spec.symbolic import Number, Trace


class Sizing(NamedTuple):
    fits: Number
    workspace_bytes: Number
    pack_bytes: Number
    parts: tuple[Sizes, ...]


def sizing_of(descriptions: Sequence[Description], problem: Problem, multiprocessors: Number) -> Sizing:
    """`descriptions` are those of a Plan's parts."""
    geometry = Geometry(descriptions[0].plan, problem, multiprocessors)
    geometries = (geometry, geometry.fallback) if geometry.fallback else (geometry,)
    parts = tuple(description.sizes(each) for description, each in zip(descriptions, geometries, strict=True))
    return Sizing(geometry.fits, geometry.workspace_bytes, geometry.pack_bytes, parts)


class Sizer:
    def __init__(self, plan: Plan, multiprocessors: int) -> None:
        self.plan, self.descriptions = plan, [Description(part) for part in plan.parts]
        trace = Trace()
        problem = Problem.unknown(plan.kernel.dtype, trace)
        self._traced = trace.python_function(NUMBERS, sizing_of(self.descriptions, problem, multiprocessors))

    def __call__(self, problem: Problem) -> Sizing:
        """Its parts are plain tuples."""
        return Sizing._make(self._traced(*problem.numbers))


sizer_of = lru_cache(maxsize=256)(Sizer)
