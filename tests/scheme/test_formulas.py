import operator
from fractions import Fraction

import pytest
import sympy
from scheme.samples import coefficients, lopsided

from subcuber.scheme import Scheme, load_scheme
from subcuber.scheme.formulas import block_symbols, prove_outputs


def strassen(a, b, times=operator.matmul, sign=-1):
    m1 = times(a[0, 0] + a[1, 1], b[0, 0] + b[1, 1])
    m2 = times(a[1, 0] + a[1, 1], b[0, 0])
    m3 = times(a[0, 0], b[0, 1] - b[1, 1])
    m4 = times(a[1, 1], b[1, 0] - b[0, 0])
    m5 = times(a[0, 0] + a[0, 1], b[1, 1])
    m6 = times(a[1, 0] - a[0, 0], b[0, 0] + b[0, 1])
    m7 = times(a[0, 1] - a[1, 1], b[1, 0] + b[1, 1])
    return [[m7 + m4 - m5 + m1, m3 + m5], [m2 + m4, m1 + sign * m2 + m3 + m6]]


@pytest.mark.parametrize("times", [operator.matmul, operator.mul])
def test_products_keep_their_written_order_and_signs(times):
    scheme = Scheme.from_formulas(lambda a, b: strassen(a, b, times), (2, 2, 2))
    assert scheme.u[5] == (-1, 0, 1, 0)
    assert coefficients(scheme) == coefficients(load_scheme("strassen"))


@pytest.mark.parametrize("half", [sympy.Rational(1, 2), Fraction(1, 2), 0.5])
def test_rational_coefficients_stay_where_they_are_written(half):
    def formulas(a, b):
        assert isinstance(a[0, 0], sympy.Symbol) and not a[0, 0].is_commutative
        plus = (half * (a[0, 0] + a[0, 1])) @ (b[0, 0] + b[1, 0])
        minus = (a[0, 0] - a[0, 1]) @ ((b[0, 0] - b[1, 0]) * 3)
        return [[plus + minus / 6]]

    u, v, w = coefficients(Scheme.from_formulas(formulas, (1, 2, 1)))
    assert (u, v, w) == (((0.5, 0.5), (1, -1)), ((1, 1), (3, -3)), ((1,), (Fraction(1, 6),)))


def test_a_wrong_sign_is_refused_with_its_block_and_term(refusal):
    message = refusal(Scheme.from_formulas, lambda a, b: strassen(a, b, sign=1), (2, 2, 2))
    assert "not a matrix product: C[1,1] has the term A[1,0]*B[0,0] with coefficient 2, not 0" in message


@pytest.mark.parametrize(
    ("formulas", "cause"),
    [
        (lambda a, b: [[b[0, 0] @ a[0, 0]]], "not (B)(A)"),
        (lambda a, b: [[(a[0, 0] + b[0, 0]) @ b[0, 0]]], "not (A+B)(B)"),
        (lambda a, b: [[a[0, 0] @ b[0, 0] @ b[0, 0]]], "two factors"),
        (lambda a, b: [[a[0, 0] @ b[0, 0] + a[0, 0]]], "mixes"),
        (lambda a, b: [[a[0, 0]]], "C[0,0] is not a sum of products"),
        (lambda a, b: [[0]], "coefficient 0, not 1"),
        (lambda a, b: [[sympy.sqrt(2) * a[0, 0] @ b[0, 0]]], "irrational"),
        (lambda a, b: [[sympy.Symbol("x") * a[0, 0] @ b[0, 0]]], "'x' is not a block"),
        (lambda a, b: [[a[1, 1] @ b[0, 0]]], "count from 0"),
        (lambda a, b: [a[0, 0] @ b[0, 0]], "lists"),
        (lambda a, b: None, "lists"),
    ],
)
def test_bad_formulas(refusal, formulas, cause):
    assert cause in refusal(Scheme.from_formulas, formulas, (1, 1, 1))


def test_prove_outputs_on_plain_symbols(refusal):
    scheme = load_scheme("winograd").compose(lopsided())
    a, b = block_symbols("A", 4, 6), block_symbols("B", 6, 8)

    def combine(row, values):
        return sympy.Add(*(sympy.Rational(c) * value for c, value in zip(row, values, strict=True) if c))

    rows = zip(scheme.u, scheme.v, strict=True)
    products = [combine(u, sympy.flatten(a)) * combine(v, sympy.flatten(b)) for u, v in rows]
    blocks = [combine(column, products) for column in zip(*scheme.w, strict=True)]
    outputs = [blocks[start : start + 8] for start in range(0, 32, 8)]
    prove_outputs(outputs, a, b)
    outputs[2][7] += a[3][1] * b[4][5] / 3
    assert "C[2,7] has the term A[3,1]*B[4,5] with coefficient 1/3, not 0" in refusal(prove_outputs, outputs, a, b)
