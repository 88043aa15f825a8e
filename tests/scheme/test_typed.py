import re

import pytest
from scheme.samples import coefficients

from subcuber.scheme import load_scheme

PRODUCTS = """\
M1 = (A11 + A22)(B11 + B22)
M2 = (A21 + A22) B11
M3 = A11 (B12 - B22)
M4 = A22 (B21 - B11)
M5 = (A11 + A12) B22
M6 = (A21 - A11)(B11 + B12)
M7 = (A12 - A22)(B21 + B22)
"""
RESULTS = """\
C11 = M1 + M4 - M5 + M7
C12 = M3 + M5
C21 = M2 + M4
C22 = M1 - M2 + M3 + M6
"""
STRASSEN = PRODUCTS + RESULTS
WINOGRAD = """\
# Sums are shared, and formulas stand in columns.
S1 = A21 + A22      T1 = B12 - B11
S2 = S1 - A11       T2 = B22 - T1
S3 = A11 - A21      T3 = B22 - B12
S4 = A12 - S2       T4 = T2 - B21
P1 = A11B11; P2 = A12 * B21; P3 = S4 @ B22; P4 = A22 \N{MULTIPLICATION SIGN} T4,
P5 := S1T1, P6 = S2 \N{MIDDLE DOT} T2, P7 = S3 \\cdot T3   % the last product
C11 = U1 = P1 + P2
U2 = P1 + P6
U3 = U2 + P7
U4 = U2
   + P5
C12 = U4 + P3
C21 = U3 - P4
C22 = U3 + P5.
"""


def _blocks(spell):
    return re.sub(r"([ABC])(\d)(\d)", lambda match: spell(match[1], int(match[2]), int(match[3])), STRASSEN)


@pytest.mark.parametrize(
    "text",
    [
        STRASSEN,
        STRASSEN.replace(" ", ""),
        RESULTS + PRODUCTS,
        PRODUCTS.replace("M", "m_") + re.sub(r"M(\d)", r"M_{\1}", RESULTS),
        STRASSEN.replace("=", "&=").replace("\n", " \\\\\n"),
        STRASSEN.translate({ord("0") + digit: 0x2080 + digit for digit in range(10)}),
        _blocks("{}_{{{}{}}}".format),
        _blocks("{}_{{{},{}}}".format),
        _blocks("{}{},{}".format),
        _blocks("{}_{}_{}".format),
        _blocks("{}({}, {})".format),
        _blocks(lambda letter, i, j: f"{letter}[{i - 1}][{j - 1}]"),
        _blocks(lambda letter, i, j: f"{letter}{i - 1}{j - 1}"),
    ],
    ids=lambda text: text[:24],
)
def test_ways_to_type_strassen(load_text, text):
    assert coefficients(load_text(text)) == coefficients(load_scheme("strassen"))


def test_named_intermediate_sums(load_text):
    assert coefficients(load_text(WINOGRAD)) == coefficients(load_scheme("winograd"))


def test_products_inside_the_results_and_two_digit_indices(load_text):
    scheme = load_text("C11 = " + " + ".join(f"A[1,{j}] B[{j},1]" for j in range(1, 13)))
    assert (scheme.dims, scheme.rank) == ((1, 12, 1), 12)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("M1 - M2", "M1 + M2", "C22 (line 11) has the term A21*B11 with coefficient 2, not 0"),
        ("M3 + M5", "M3 + M8", "line 9: 'M8' is not defined"),
        ("M3 + M5", "M3 +", "line 9: expected a number"),
        ("M3 + M5", "M3 + A11", "line 9: a sum mixes"),
        ("M3 + M5", "A11", "C12 (line 9) is not a sum of products"),
        ("M3 + M5", "C12 + M5", "line 9: 'C12' is defined in terms of itself"),
        ("M3 =", "M2 =", "line 3: 'M2' is already defined on line 2"),
        ("M3 =", "A11 =", "line 3: 'A11' is an input block"),
        ("(A21 + A22) B11", "B11 (A21 + A22)", "line 2: a product must be"),
        ("(A21 + A22) B11", "(A21 + A22 B11", "line 2: "),
        ("(A21 + A22) B11", "(A21 + A22) B10", "line 2: 'B10' has an index of 0"),
        ("(A21 + A22) B11", "(A21 + A22) B111", "two-digit indices"),
        ("(A21 + A22) B11", "\N{SQUARE ROOT}3 A21 B11", "irrational"),
        ("C21 = M2 + M4\n", "", "C21 has no formula"),
        ("M1 = ", "Seven products\nM1 = ", "line 1: expected a formula"),
        ("A12)", "A[9999,9999])", "limit"),
    ],
)
def test_mistakes(load_text, refusal, old, new, cause):
    assert cause in refusal(load_text, STRASSEN.replace(old, new))
