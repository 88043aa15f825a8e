"""The one expression parser: sums and products of numbers and names, evaluated exactly to Polynomials."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import ONE, bounded, excerpt, parse_number
from subcuber.scheme.forms import Polynomial
from subcuber.scheme.limits import MAX_NESTING, MAX_NUMBER_BITS
from subcuber.scheme.readers.tokens import Token

Parsed = TypeVar("Parsed")

_ROOT = re.compile(r"(sqrt|rootof)[(\[]?[0-9]*[)\]]?")


class Parser:
    """A cursor over tokens. `resolve` gives the value of a block or a name."""

    def __init__(self, tokens: Iterable[Token], resolve: Callable[[Token], Polynomial], line: int = 1) -> None:
        self._tokens = iter(tokens)
        self._resolve = resolve
        self._line = line
        self._depth = 0
        self._next = next(self._tokens, Token("end", "", line))

    @contextlib.contextmanager
    def reporting_line(self) -> Iterator[None]:
        """Add the line reached so far to any SchemeError raised inside."""
        try:
            yield
        except SchemeError as error:
            raise SchemeError(f"line {self._line}: {error}") from None

    def accept(self, text: str) -> bool:
        found = text == (self._next.text if self._next.kind == "name" else self._next.kind)
        if found:
            self._take()
        return found

    def expect(self, *texts: str) -> None:
        for text in texts:
            if not self.accept(text):
                raise self._unexpected(repr(text))

    def expect_end(self) -> None:
        if self._next.kind != "end":
            token = self._take()
            if token.kind in (",", ";") and self._next.line > token.line:
                token = self._take()  # the line ended properly, so the next one is at fault
            raise SchemeError(f"unexpected {excerpt(token.text)}")

    def items(self, brackets: str, item: Callable[[], Parsed]) -> Iterator[Parsed]:
        """The members of a comma-separated list between the two characters of `brackets`."""
        opening, closing = brackets[0], brackets[1]
        self.expect(opening)
        while True:
            yield item()
            more = self.accept(",")
            if self.accept(closing):
                return
            if not more:
                raise self._unexpected(f"',' or {closing!r}")

    def expression(self) -> Polynomial:
        terms = [self._signed(self._term)]
        while self._next.kind in ("+", "-"):
            terms.append(self._signed(self._term))
        return Polynomial.sum(terms) if len(terms) > 1 else terms[0]

    def _signed(self, operand: Callable[[], Polynomial]) -> Polynomial:
        negative = False
        while self._next.kind in ("+", "-"):
            negative ^= self._take().kind == "-"
        return operand().scaled(-ONE) if negative else operand()

    def _term(self) -> Polynomial:
        value = self._power()
        while True:
            if self.accept("*"):
                value *= self._signed(self._power)
            elif self.accept("/"):
                value /= self._signed(self._power)
            elif self._next.kind in ("(", "block", "name"):
                # Neighbours multiply, but a number on the right is more likely a lost comma or sign.
                value *= self._power()
            else:
                return value

    def _power(self) -> Polynomial:
        base = self._atom()
        return _raised(base, self._signed(self._atom)) if self.accept("^") else base

    def _atom(self) -> Polynomial:
        if self._next.kind not in ("number", "block", "name", "("):
            raise self._unexpected("a number, a name or '('")
        token = self._take()
        if token.kind == "number":
            return Polynomial.number(parse_number(token.text))
        if _ROOT.fullmatch(token.text):
            raise SchemeError(f"{token.text} makes a coefficient irrational; coefficients must be rational")
        if token.kind != "(":
            return self._resolve(token)
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise SchemeError(f"parentheses are nested deeper than the limit of {MAX_NESTING}")
        value = self.expression()
        self.expect(")")
        self._depth -= 1
        return value

    def _take(self) -> Token:
        token = self._next
        self._line = token.line
        self._next = next(self._tokens, None) or Token("end", "", token.line)
        return token

    def _unexpected(self, wanted: str) -> SchemeError:
        token = self._take()
        found = "nothing more" if token.kind == "end" else excerpt(token.text)
        return SchemeError(f"expected {wanted}, but found {found}")


def _raised(base: Polynomial, exponent: Polynomial) -> Polynomial:
    if not (base.is_number and exponent.is_number):
        raise SchemeError("only a number can be raised to a power")
    if exponent.value.denominator != 1:
        raise SchemeError("a root makes a coefficient irrational; coefficients must be rational")
    if abs(exponent.value) > MAX_NUMBER_BITS:
        raise SchemeError(f"an exponent is above the limit of {MAX_NUMBER_BITS}")
    magnitude = Polynomial.number(bounded(base.value ** abs(exponent.value.numerator)))
    return magnitude if exponent.value >= 0 else Polynomial.number(ONE) / magnitude
