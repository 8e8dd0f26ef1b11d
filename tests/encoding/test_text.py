"""Free text as a kind of column."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from support import assert_close

import popm
from popm import FrameEncoder
from popm._encoding import prose, ridge

# The first letter of each script, and whether it puts spaces between words.
SCRIPTS = {"latin": (0x61, " "), "cyrillic": (0x430, " "), "han": (0x4E00, ""), "thai": (0xE01, "")}


def reviews(rows, seed=0, script="latin"):
    """Texts of 12 words, their stars, and what the words are worth."""
    rng, (first, space) = np.random.default_rng(0), SCRIPTS[script]
    alphabet, length = (300, 2) if script == "han" else (26, 5)
    letters = first + rng.integers(alphabet, size=(120, length))
    words, worth = ["".join(map(chr, word)) for word in letters], rng.normal(size=120)
    rng = np.random.default_rng(seed + 1)
    picks = rng.integers(120, size=(rows, 12))
    truth = worth[picks].sum(axis=1)
    X = pd.DataFrame({"review": [space.join(words[at] for at in each) for each in picks]})
    return X, np.digitize(truth + rng.logistic(size=rows), [-3, 0, 3]), truth


def named():
    return FrameEncoder().set_output(transform="pandas")


@pytest.mark.parametrize("script", SCRIPTS)
def test_words_are_read_in_any_script(script):
    (X, y, _), (new, _, truth) = reviews(600, 0, script), reviews(300, 1, script)
    encoder = named().fit(X, y)
    assert encoder.columns_["review"].startswith("text; gives review:length")
    assert np.corrcoef(encoder.transform(new)["review:effect"], truth)[0, 1] > 0.8


@pytest.mark.parametrize("repeats", ["none", "copies", "votes", "groups"])
def test_text_of_no_effect_is_dropped_however_rows_repeat(repeats):
    rng, rows = np.random.default_rng(0), np.arange(900) % (900 if repeats == "none" else 300)
    X, y, groups = reviews(900)[0].iloc[rows], rng.integers(4, size=900)[rows], None
    if repeats == "votes":
        y = np.where(rng.random(900) < 0.3, rng.integers(4, size=900), y)
    if repeats == "groups":
        X, groups = X + " " + reviews(900, 1)[0].to_numpy(), rows
    encoder = FrameEncoder()
    assert not encoder.fit_transform(X, y, groups=groups).any()
    assert encoder.columns_["review"] == "text; dropped, as it shows no effect on held-out rows"


def test_keys_names_and_long_labels_stay_what_they_are():
    X, y, _ = reviews(300)
    names = X.review.str[:11].str.title() + X.review.str[-3:]
    X = X.assign(
        order_id=X.review, name=names.to_numpy()[::-1], question=X.review[y * 5 + X.index % 5].array
    )
    account = FrameEncoder().fit(X, y).columns_
    assert account["order_id"] == account["name"] == "identifier; dropped"
    assert account["question"].startswith("category of 20 levels")


def test_a_stored_model_is_bounded_and_holds_no_text(tmp_path, monkeypatch):
    monkeypatch.setattr(prose, "_MOST_NGRAMS", 500)
    monkeypatch.setattr(prose, "_MOST_CHARACTERS", 30_000)
    X, y, truth = reviews(600)
    encoder = named()
    assert np.corrcoef(encoder.fit_transform(X, y)["review:effect"], truth)[0, 1] > 0.3
    popm.save(encoder, tmp_path / "text.popm")
    for stored in ((tmp_path / "text.popm").read_bytes(), pickle.dumps(encoder)):
        assert len(stored) < 20_000
        assert not any(word.encode() in stored for word in X.review[0].split())
    assert_array_equal(popm.load(tmp_path / "text.popm").transform(X), encoder.transform(X))


@pytest.fixture(scope="module")
def encoder():
    return FrameEncoder().fit(*reviews(300)[:2])


@settings(max_examples=20)
@given(st.lists(st.none() | st.text(st.characters()), min_size=1, max_size=4))
def test_any_cells_give_the_same_finite_numbers_alone_and_together(encoder, cells):
    together = encoder.transform({"review": cells})
    assert np.isfinite(together).all()
    assert_array_equal(np.vstack([encoder.transform({"review": cell}) for cell in cells]), together)


def test_case_and_spacing_change_nothing(encoder):
    X = reviews(5, 1)[0]
    untidy = X.review.str.upper().str.replace(" ", " \n\xa0")
    assert_array_equal(encoder.transform(X.assign(review=untidy)), encoder.transform(X))


def test_the_ridge_fits_are_those_of_dense_algebra(monkeypatch):
    monkeypatch.setattr(ridge, "_TOLERANCE", 1e-5)
    rng, folds = np.random.default_rng(0), np.arange(140) % ridge.FOLDS
    X = rng.random((140, 30)) * (rng.random((140, 30)) < 0.3)
    weights = rng.uniform(0.5, 1.5, 140)
    centred = X - np.average(X, 0, weights)
    Y = centred @ rng.normal(size=(30, 3)) * [1, 0.3, 0.1] + rng.normal(size=(140, 3))
    Y -= np.average(Y, 0, weights)

    def solved(rows, penalty):
        left = centred[rows].T * weights[rows]
        return np.linalg.solve(left @ centred[rows] + penalty * np.eye(30), left @ Y[rows])

    def held_out(penalty):
        coef = np.array([solved(folds != fold, penalty) for fold in range(ridge.FOLDS)])
        return np.einsum("ij,ijk->ik", centred, coef[folds])

    errors = [weights @ (held_out(penalty) - Y) ** 2 for penalty in ridge._PENALTIES]
    fit = ridge.fit_ridge(csr_array(X.astype("f")), Y, weights, folds)
    for at, penalty in enumerate(ridge._PENALTIES[np.argmin(errors, axis=0)]):
        coef = solved(folds >= 0, penalty)[:, at]
        assert_close(fit.coef[:, at], coef, 1e-3)
        assert_close(fit.held_out[:, at], held_out(penalty)[:, at] + (X - centred) @ coef, 1e-3)
