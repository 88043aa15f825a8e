import contextlib
import json
import random

import pytest
from scheme.samples import TEXT_FORMATS, coefficients, lopsided

from subcuber.errors import SchemeError
from subcuber.scheme import classical, load_scheme

SAVED_AS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "trailing blanks": lambda text: text.replace("\n", " \t\n") + "\n\n",
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "upper case": str.upper,
    "no last newline": str.rstrip,
    "typeset": lambda text: text.replace("-", "\N{MINUS SIGN}").replace(" ", "\N{NO-BREAK SPACE}"),
}


@pytest.mark.parametrize("habit", SAVED_AS)
@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_each_format_however_it_was_saved(load_text, name, habit):
    assert load_text(SAVED_AS[habit](TEXT_FORMATS[name](lopsided())), name) == lopsided()


@pytest.mark.parametrize("name", TEXT_FORMATS)
@pytest.mark.parametrize("scheme", [lopsided(), classical(1, 1, 4), classical(1, 1, 1)], ids=repr)
def test_the_content_tells_the_format(load_text, name, scheme):
    assert load_text(TEXT_FORMATS[name](scheme), "download") == scheme


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_a_broken_file_is_refused_with_its_line(load_text, refusal, name):
    lines = TEXT_FORMATS[name](lopsided()).split("\n")
    lines[3] = lines[3][:3] + "?" + lines[3][3:]
    assert f"{name}: line 4: " in refusal(load_text, "\n".join(lines), name)


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_damage_gives_a_scheme_or_a_scheme_error(load_text, name):
    text, chance = TEXT_FORMATS[name](load_scheme("2x2x3")), random.Random(0)
    survivors = 0
    for _ in range(150):
        start = chance.randrange(len(text))
        end = start + chance.choice([0, 1, 1, 5, 40, len(text)])
        with contextlib.suppress(SchemeError):
            load_text(text[:start] + chance.choice(["", *'09-/^.,=#()[]{}"\nabcx\0']) + text[end:], name)
            survivors += 1
    assert survivors < 75


# Two small schemes whose files use temporaries.
ELIMINATED = """#
# two comments
1 1 0 0
0 0 0 1
0 0 1 0
#
1 0 0 0
0 1 0 0
0 0 .5 0
0 0 0 1
#
0 0 0 0 1
0 1 0 1 0
# Substitution information
0 2
#

#
1 0 1 0
"""
REDUCED = {
    "n": [1, 2, 1],
    "m": 2,
    "u_fresh": [
        [{"index": 0, "value": 1}, {"index": 1, "value": 1}],
        [{"index": 2, "value": 1}, {"index": 1, "value": -2}],
    ],
    "u": [[{"index": 2, "value": 1}], [{"index": 3, "value": 1}]],
    "v_fresh": [],
    "v": [[{"index": 0, "value": 1}, {"index": 1, "value": 1}], [{"index": 0, "value": 1}, {"index": 1, "value": -1}]],
    "w_fresh": [[{"index": 0, "value": 1}, {"index": 1, "value": 1}]],
    "w": [[{"index": 2, "value": "1/2"}]],
}


def test_uvw_with_substitutions(load_text):
    scheme = load_text(ELIMINATED)
    assert scheme.u == ((1, 0), (1, 0), (0, 2), (0, 1))
    assert scheme.w == ((1, 0), (0, 1), (1, 0), (0, 1))


def test_reduced_json(load_text):
    assert coefficients(load_text(json.dumps(REDUCED))) == (((1, 1), (1, -1)), ((1, 1), (1, -1)), ((0.5,), (0.5,)))


@pytest.mark.parametrize(
    "text",
    [
        "(-3*(2*a11))*b11*(c11)/-6",
        "(a11) (b11) (c11)",
        "2a11*(b11 + b11)*c11/4",
        "(* comment *) {{{{1/2}},\n{{2\n}}, {{1}}}};",
        "T:=TriadSet([Triad([Matrix(1,1,[[(0-1*1)]]), Matrix(1,1,[[-0-2^2]]), Matrix(1,1,[[2^(-2)]])])]):",
        "1 1 1 1\n0.125\n8\n1e0",
        '{"n": [1, 1, 1], "m": 1, "u": [[0.1]], "v": [[10]], "w": [["1/1"]]}',
    ],
)
def test_spellings_of_one_product(load_text, text):
    scheme = load_text(text)
    assert scheme.dims == (1, 1, 1)
    assert scheme.u[0][0] * scheme.v[0][0] * scheme.w[0][0] == 1


def _maple(entry):
    return f"T:=TriadSet([Triad([Matrix(1,1,[[{entry}]]), Matrix(1,1,[[1]]), Matrix(1,1,[[1]])])]):"


REFUSED = [
    ("# nothing\n", "empty"),
    ("Dear reader,", "line 1: 'dear reader,' does not begin a known scheme format"),
    ("1\n#\n-2/3x2i\n#\n1", "line 3: the scheme is approximate"),
    ("(1+-x3)\n#\n1\n#\n1", "approximate"),
    ("1 0\n#\n1\n#\n1 0", "line 3: expected 2 numbers"),
    ("1\n#\n1", "found 2 of the blocks"),
    ("1\n#\n1\n#\n1\n#\n1", "line 7: a fourth block"),
    ("1 1 1 1\n1\n1 1\n1", "line 3: V needs 1 x 1 numbers"),
    ("1 1 1 1\n1\n1", "ends before W"),
    ("1 1 1 1\n1\n1\n1\n1", "line 5: there is more"),
    ("a11*b11*c11\n(a11*b11*c11", "line 2: expected ')'"),
    ("a11*b11", "line 1: a product must be"),
    ("a11*b11*c01", "count from 1"),
    ("a11*b11*c11/0", "division by zero"),
    ("a11*b11*c11\n" * 3, "valid only mod 2"),
    ("a11*b11*c11*__import__('os')", "but found '_'"),
    ("{{{{1}}, {{1}}, {{1}}},\n{{{1}}, {{1, 0}}, {{1}}}}", "line 2: product 2 needs matrices"),
    ("{{{{1 0}}, {{1}}, {{1}}}}", "expected ',' or '}'"),
    ("{{{{Sqrt[3]}}, {{1}}, {{1}}}}", "irrational"),
    (_maple("3^(1/2)"), "irrational"),
    (_maple("2*t"), "free parameter"),
    (_maple("1,1"), "holds 1 x 2 entries"),
    ('{"n": [1, 1, 1]}', 'no key "m"'),
    ('{"n": [1, 1, 1], "m": 1, "u": [[1]], "v": [[1, 0]], "w": [[1]]}', 'row 1 of "v" has 2 entries, not 1'),
    (json.dumps(REDUCED | {"w_fresh": [[{"index": 2, "value": 1}]]}), 'row 1 of "w_fresh": index 2 is outside'),
    (json.dumps(REDUCED | {"w": [[{"index": -1, "value": 1}]]}), "index -1 is outside"),
    (json.dumps(REDUCED | {"w": [[1, 1]]}), "each term must be"),
    ("(" * 5000 + "a11", "nested deeper than the limit"),
    ('{"n": ' + "[" * 5000, "nested deeper than the limit"),
    ("1000 1000 1000 7\n1", "limit of 4096"),
    ("2 2 2 1000000000\n1", "limit of 32768"),
    ("60 60 60 30000\n1", "more coefficients than the limit"),
    ("9" * 5000 + "\n#\n1\n#\n1", "limit of 256 bits"),
    ('{"n": ' + "9" * 5000, "limit of 256 bits"),
    ("1e999\n#\n1\n#\n1", "limit of 256 bits"),
    (_maple("(9^99)^99"), "limit of 256 bits"),
    (_maple("9^999999999999"), "exponent is above the limit"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_refusals(load_text, refusal, text, cause):
    assert cause in refusal(load_text, text)
