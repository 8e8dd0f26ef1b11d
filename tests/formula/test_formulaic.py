"""What popm asks of formulaic. A failure here after an upgrade points to language/library.py."""

import re
from pathlib import Path

import formulaic
import numpy as np
import pytest
from formula_support import simulated
from support import assert_close

import popm
from popm._formula.language import library
from popm._formula.language.columns import learn_terms
from popm._formula.language.text import parse
from popm._mle.cuts import dense

TABLE = simulated(200).assign(h=lambda t: np.take([*"uv"], t.index % 2), m=lambda t: t.index % 45)


def test_only_one_module_imports_it():
    sources = Path(popm.__file__).parent.rglob("*.py")
    pattern = re.compile(r"^\s*(from|import) formulaic", re.MULTILINE)
    assert [path.name for path in sources if pattern.search(path.read_text("utf-8"))] == [
        "library.py"
    ]


@pytest.mark.parametrize(
    "text",
    [
        "g * h * x",
        "g:h",
        "0 + g:h + x:g",
        "g:h:C(k) + h",
        "x + g / h / z",
        "2:x + 3:g",
        "bs(z, df=4):g + poly(x, 2) + poly(z, 2, raw=True)",
        "bs(z, df=5, include_intercept=True):h + cr(x, df=3) + cc(x, df=3)",
        "center(x) + scale(z) + standardize(k) + {x + 1}",
        "C(g, contr.sum) * C(k, contr.poly) + C(h, Treatment('v')):x",
        "C(g, contr.helmert) + C(k, contr.diff):h + C(h, levels=['v', 'u'])",
        "C(g, {'ab': [1, -1, 0]}) + hashed(g, 4)",
        "C(m) * poly(x, 2) + C(m, contr.sum):g",
    ],
)
def test_columns_and_their_names_are_formulaics(text):
    expected = formulaic.model_matrix(text, TABLE)
    terms, matrix = learn_terms(parse(text, tuple(TABLE)), TABLE, intercept=True)
    assert terms.names == list(expected.columns)
    assert_close(dense(matrix), expected)
    assert_close(dense(terms.matrix(TABLE[7:9])), expected[7:9])


def test_the_algebra_of_terms():
    assert library.expand("(. - b)**2", ["a", "b", "c"]) == [["1"], ["a"], ["c"], ["a", "c"]]
    assert [library.expand(text, []) for text in ("a b", "a | b", "a ~ b", "a**b")] == [None] * 4


def test_linear_constraints():
    matrix, values = library.constraints("a - 2 * b = 1, b / 2", ["a", "b"])
    assert (matrix.tolist(), values.tolist()) == ([[1, -2], [0, 0.5]], [1, 0])
    assert [library.constraints(text, ["a", "b"]) for text in ("a * b", "c", "a =")] == [None] * 3
