"""AutoMembership on raw frames: reading them, accounting for them, refitting and saving."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn import clone
from sklearn.exceptions import NotFittedError
from support import assert_close, assert_valid_shares

import popm
from popm import AutoMembership
from popm.metrics import maec, ranked_probability_score, soft_log_loss

EFFECTS = np.random.default_rng(0).normal(size=30)


def shops(rows, seed, slope=1.0):
    """A frame, its counts, and the true shares."""
    rng = np.random.default_rng(seed)
    shop, price = rng.integers(30, size=rows), rng.normal(size=rows)
    X = pd.DataFrame(
        {
            "order": [f"{seed}-{row}" for row in range(rows)],
            "shop": [f"shop {number}" for number in shop],
            "price": price,
            "gift": rng.random(rows) < 0.5,
            "weight": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
        }
    )
    latent = EFFECTS[shop] + slope * price
    shares = np.diff(expit([-1.0, 1.0] - latent[:, None]), prepend=0, append=1)
    return X, rng.multinomial(50, shares), shares


@pytest.fixture(scope="module")
def fitted():
    return AutoMembership(random_state=0).fit(*shops(320, 1)[:2])


def test_it_learns_from_text_and_numbers(fitted):
    X, counts, shares = shops(1000, 2)
    assert maec(shares, fitted.predict(X)) < 0.06  # without the shops, 0.3
    loss = ranked_probability_score(counts, fitted.predict(X))
    assert -fitted.best_score_ == pytest.approx(loss, rel=0.25)


def test_columns_are_matched_by_name_in_any_library(fitted):
    X = shops(20, 2)[0]
    turned = X[X.columns[::-1]]
    for table in (turned, pl.from_pandas(turned), pa.Table.from_pandas(turned)):
        assert_array_equal(fitted.predict(table), fitted.predict(X))
    with pytest.raises(ValueError, match="price"):
        fitted.predict(X.drop(columns="price"))


def test_a_dask_frame_with_text_is_predicted_block_by_block(fitted):
    X = shops(20, 2)[0]
    lazy = dd.from_pandas(X[X.columns[::-1]], 3)
    assert_close(fitted.predict(lazy).compute(), fitted.predict(X), 1e-12)
    with pytest.raises(ValueError, match="price"):
        fitted.predict(lazy.drop(columns="price"))


def test_an_unseen_level_and_a_new_gap_get_middling_shares(fitted):
    X = shops(30, 2)[0].assign(price=0.0, shop=[f"shop {number}" for number in range(30)])
    known = fitted.predict(X)[:, 0]
    unknown = fitted.predict(X.assign(shop="new", price=np.nan))
    assert_valid_shares(unknown)
    assert np.quantile(known, 0.25) < unknown[:, 0].mean() < np.quantile(known, 0.75)


def test_importances_are_by_original_column(fitted):
    importances = dict(zip(fitted.feature_names_in_, fitted.feature_importances_, strict=True))
    assert sum(importances.values()) == pytest.approx(1)
    assert min(importances["shop"], importances["price"]) > 0.3
    assert max(importances["gift"], importances["weight"]) < 0.05
    assert importances["order"] == 0


def test_the_summary_names_the_score_the_members_and_the_columns(fitted):
    lines = fitted.summary().splitlines()
    assert lines[0] == f"Held-out ranked probability score: {-fitted.best_score_:.4g}"
    assert sum("alpha" in line for line in lines) == len(fitted.chosen_)
    assert "order: " in lines[-1]
    assert "identifier" in lines[-1]


def test_a_saved_model_predicts_from_a_raw_frame_and_refits(fitted, tmp_path):
    popm.save(fitted, tmp_path / "shops.popm")
    model = popm.load(tmp_path / "shops.popm")
    X, counts, shares = shops(900, 3, slope=-1.0)
    assert_array_equal(model.predict(X), fitted.predict(X))
    assert model.summary() == fitted.summary()

    model.refit(X[X.columns[::-1]][:600], counts[:600])
    assert maec(shares[600:], model.predict(X[600:])) < 0.06
    for name in ("kernel", "features", "metric", "loss", "links"):
        assert [m[name] for m in model.chosen_] == [m[name] for m in fitted.chosen_]


def test_a_refit_that_cannot_work_is_refused_and_changes_nothing(fitted):
    X, counts, _ = shops(50, 2)
    before = fitted.predict(X)
    with pytest.raises(ValueError, match="price"):
        fitted.refit(X.drop(columns="price"), counts)
    with pytest.raises(ValueError, match="classes"):
        fitted.refit(X, counts[:, :2] + 1)
    with pytest.raises(NotFittedError):
        clone(fitted).refit(X, counts)
    assert_array_equal(fitted.predict(X), before)


@pytest.mark.parametrize("copies", [1, 3])
def test_identifiers_and_repeats_do_not_leak_a_target_of_noise(copies):
    rng, prior = np.random.default_rng(0), np.array([0.2, 0.5, 0.3])
    X = shops(2400, 4)[0].assign(buyer=rng.integers(200, size=2400).astype(str))
    y = rng.choice(3, 2400, p=prior)
    rows = np.tile(np.arange(400), copies)
    train = X.iloc[rows].assign(order=[f"line {row}" for row in range(len(rows))])
    model = AutoMembership(random_state=0).fit(train, y[rows])
    seen = np.bincount(y[:400]) / 400
    mean_loss = soft_log_loss(y[400:], np.tile(seen, (2000, 1)))
    assert soft_log_loss(y[400:], model.predict(X[400:])) < 1.01 * mean_loss
    assert -model.best_score_ > 0.99 * seen.cumsum() @ (1 - seen.cumsum())  # the mean's RPS
