import json

import pytest
from scheme.samples import json_text, lopsided

DENSE = json.loads(json_text(lopsided()))


def by_keys(table):
    rows = {
        str(r): {"i": [i for i, c in enumerate(row) if c], "c": [c for c in row if c]} for r, row in enumerate(table)
    }
    return dict(sorted(rows.items()))  # as a writer that sorts keys leaves them: "10" comes before "2"


def by_pairs(table):
    return [[[i, c] for i, c in enumerate(row) if c] for row in table]


def sparse(form=by_keys, **changes):
    tables = {f"{key}_sparse": form(DENSE[key]) for key in "uvw"}
    return json.dumps({"n": DENSE["n"], "m": DENSE["m"], "fields": ["Q"], **tables, **changes})


@pytest.mark.parametrize("form", [by_keys, by_pairs])
def test_it_gives_the_scheme_of_the_full_form(load_text, form):
    assert load_text(sparse(form)) == lopsided()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"i": [0, 1], "c": [1]}, 'product 3 of "v_sparse": "c" has 1 entries, not 2'),
        ({"i": [12], "c": [1]}, "index 12 is outside"),
        ({"i": ["0"], "c": [1]}, "each index must be an integer"),
        ({"c": [1]}, '"i" must be a list'),
        ([[0]], "a term has 1 entries, not 2"),
    ],
)
def test_a_broken_row_is_named(load_text, refusal, row, cause):
    assert cause in refusal(load_text, sparse(v_sparse=by_keys(DENSE["v"]) | {"3": row}))


def test_a_missing_product_is_named(load_text, refusal):
    assert '"w_sparse" needs exactly the keys "0" to' in refusal(load_text, sparse(w_sparse={}))
