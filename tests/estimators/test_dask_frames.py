"""Raw frames on Dask: whole where they fit in memory, and otherwise a sample and all partitions."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold
from support import assert_close

import popm
from popm import AutoMembership, BoostedOdds
from popm.metrics import ranked_probability_score


def table(rows, seed=0):
    """Its keys are whole numbers in no useful order."""
    rng, worth = np.random.default_rng(seed), np.random.default_rng(9).normal(size=60)
    X = pd.DataFrame(
        {
            "dose": rng.normal(size=rows),
            "site": rng.integers(60, size=rows),
            "arm": rng.choice(["drug", "placebo", None], rows),
            "day": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(300, size=rows), "D"),
        }
    )
    latent = X["dose"] + worth[X["site"]] + (X["arm"] == "drug")
    y = pd.Series(np.digitize(latent + rng.logistic(size=rows), [-1, 1]))
    return X.assign(dose=X["dose"].mask(X.index % 11 == 0)), y


def lazy(*tables):
    return [dd.from_pandas(each, 3) for each in tables]


ESTIMATORS = pytest.mark.parametrize("kind", [AutoMembership, BoostedOdds])


@ESTIMATORS
def test_a_frame_that_fits_in_memory_gets_the_local_fit(kind):
    X, y = table(300)
    local, spread = (kind(random_state=0).fit(*data) for data in ((X, y), lazy(X, y)))
    assert spread.summary() == local.summary()
    assert_close(spread.predict(*lazy(X)).compute(), local.predict(X))


@ESTIMATORS
def test_a_larger_frame_is_sampled_and_says_so(kind, tmp_path):
    (X, y), (new, truth) = table(7000), table(3000, 1)
    model = kind(memory_budget_mb=0.5, random_state=0).fit(*lazy(X, y))
    assert "From a sample of 3,000 of 7,000 rows" in model.summary()
    assert ("From all partitions" in model.summary()) == (kind is AutoMembership)
    keys = popm.clm("y ~ dose + C(site) + arm", X.assign(y=y).fillna({"dose": 0, "arm": "?"}))
    best = keys.predict(new.fillna({"dose": 0, "arm": "?"}))
    errors = [ranked_probability_score(truth, shares) for shares in (model.predict(new), best)]
    # That is the true model on all rows. With the keys as a quantity its error is 1.16 times this.
    assert errors[0] < (1.04 if kind is AutoMembership else 1.07) * errors[1]
    popm.save(model, tmp_path / "model")
    assert popm.load(tmp_path / "model").summary() == model.summary()


def test_rows_outside_the_sample_count():
    X, y = table(7000)
    X, model = X[["dose", "arm"]], AutoMembership(memory_budget_mb=0.5, random_state=0)
    model.fit(X[:200], y[:200])
    spread, local = (model.refit(*data).predict(X) for data in (lazy(X, y), (X, y)))
    sampled = model.refit(X[:3000], y[:3000]).predict(X)
    assert abs(spread - local).mean() < abs(sampled - local).mean() / 3
    spoilt = X.assign(dose=X["dose"].astype(str).mask(X.index == 4998, "lost"))
    with pytest.raises(ValueError, match=r"starts at row 4667.*'dose'.*'lost'"):
        model.refit(*lazy(spoilt, y))
    with pytest.raises(TypeError, match="a splitter needs X in memory"):
        model.set_params(cv=KFold(2)).fit(*lazy(X[:200], y[:200]))
