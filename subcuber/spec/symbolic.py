"""Arithmetic that also runs on unknown sizes.

Geometry and the cost model are each written once, as ordinary Python over the operators and functions here. Run on
a Trace's unknowns, that code leaves a straight line of assignments. Printed as C++, they are an export's host logic;
compiled as Python, they plan a new shape in microseconds. Such code may not branch on a size: it uses `where`.
"""

import math
from collections.abc import Callable, Iterable
from enum import Enum
from functools import reduce
from typing import Any, NamedTuple

Number = Any  # an int, a float or an Unknown


class Operation(NamedTuple):
    python: str
    cpp: str | None = None  # where it is spelled differently


ADD, MULTIPLY = Operation("{0} + {1}"), Operation("{0} * {1}")
MAXIMUM = Operation("{0} if {0} > {1} else {1}", "{0} > {1} ? {0} : {1}")
MINIMUM = Operation("{0} if {0} < {1} else {1}", "{0} < {1} ? {0} : {1}")
WHERE = Operation("{1} if {0} else {2}", "{0} ? {1} : {2}")
ROOT = Operation("isqrt({0})", "Wide(std::sqrt(double({0})))")


def _operators(operation: Operation, neutral: int | None = None) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The methods for `unknown op other` and for `other op unknown`."""

    def forward(self: "Unknown", other: Number) -> Number:
        if type(other) is int and other == neutral:
            return self
        if operation is MULTIPLY and not isinstance(other, Unknown) and other == 0:
            return other
        return self.trace.record(operation, self, other)

    def reflected(self: "Unknown", other: Number) -> Number:
        return forward(self, other) if operation in (ADD, MULTIPLY) else self.trace.record(operation, other, self)

    return forward, reflected


class Unknown:
    """`//` and `%` are for numbers that are not negative, where Python and C++ agree."""

    def __init__(self, trace: "Trace", name: str) -> None:
        self.trace, self.name = trace, name

    __add__, __radd__ = _operators(ADD, neutral=0)
    __sub__, __rsub__ = _operators(Operation("{0} - {1}"), neutral=0)
    __mul__, __rmul__ = _operators(MULTIPLY, neutral=1)
    __floordiv__, __rfloordiv__ = _operators(Operation("{0} // {1}", "{0} / {1}"), neutral=1)
    __truediv__, __rtruediv__ = _operators(Operation("{0} / {1}", "double({0}) / {1}"), neutral=1)
    __mod__, __rmod__ = _operators(Operation("{0} % {1}"))
    __pow__, __rpow__ = _operators(Operation("{0} ** {1}", "std::pow({0}, {1})"))
    __and__, __rand__ = _operators(Operation("{0} and {1}"))
    __lt__, __gt__ = _operators(Operation("{0} < {1}"))
    __le__, __ge__ = _operators(Operation("{0} <= {1}"))

    def __bool__(self) -> bool:
        raise TypeError("a size that is not known yet cannot decide a branch: use `where`")

    def __repr__(self) -> str:
        return self.name


class Trace:
    """Equal operations on equal arguments are recorded once."""

    def __init__(self) -> None:
        self._steps: dict[tuple[Operation, tuple[str, ...]], Unknown] = {}

    def unknown(self, name: str) -> Unknown:
        return Unknown(self, name)

    def record(self, operation: Operation, *arguments: Number) -> Unknown:
        key = (operation, tuple(map(spell, arguments)))
        return self._steps.setdefault(key, Unknown(self, f"v{len(self._steps)}"))

    def cpp_statements(self, results: Any) -> list[str]:
        """It spells only whole numbers. `Wide` must be an integer type that no product of sizes overflows."""
        steps = self._needed_for(results)
        return [f"const Wide {name} = {(how.cpp or how.python).format(*values)};" for name, how, values in steps]

    def python_function(self, parameters: Iterable[str], results: Any) -> Callable[..., Any]:
        """It returns `results`, which are numbers in nested tuples, as plain tuples."""
        lines = [f"{name} = {how.python.format(*values)}" for name, how, values in self._needed_for(results)]
        body = "".join(f"    {line}\n" for line in (*lines, f"return {spell(results)}"))
        names: dict[str, Any] = {"isqrt": math.isqrt}
        exec(f"def traced({', '.join(parameters)}):\n{body}", names)
        return names["traced"]

    def _needed_for(self, results: Any) -> list[tuple[str, Operation, tuple[str, ...]]]:
        wanted, steps = set(map(spell, _leaves(results))), []
        for (operation, arguments), result in reversed(self._steps.items()):
            if result.name in wanted:
                wanted.update(arguments)
                steps.append((result.name, operation, arguments))
        return steps[::-1]


def spell(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"({''.join(f'{spell(each)}, ' for each in value)})"
    if isinstance(value, Unknown):
        return value.name
    return repr(float(value) if isinstance(value, float) else int(value.value if isinstance(value, Enum) else value))


def _leaves(value: Any) -> list[Number]:
    return [leaf for each in value for leaf in _leaves(each)] if isinstance(value, tuple | list) else [value]


def _either(operation: Operation, known: Callable[..., Number], *arguments: Number) -> Number:
    unknown = next((each for each in arguments if isinstance(each, Unknown)), None)
    return known(*arguments) if unknown is None else unknown.trace.record(operation, *arguments)


def maximum(*numbers: Number) -> Number:
    return reduce(lambda x, y: x if x is y else _either(MAXIMUM, max, x, y), numbers)


def minimum(*numbers: Number) -> Number:
    return reduce(lambda x, y: x if x is y else _either(MINIMUM, min, x, y), numbers)


def where(condition: Number, then: Number, otherwise: Number) -> Number:
    if isinstance(condition, Unknown):
        return condition.trace.record(WHERE, condition, then, otherwise)
    return then if condition else otherwise


def whole_root(number: Number) -> Number:
    return _either(ROOT, math.isqrt, number)


def divide_up(number: Number, divisor: Number) -> Number:
    return (number + (divisor - 1)) // divisor


def round_up(number: Number, multiple: Number) -> Number:
    return divide_up(number, multiple) * multiple
