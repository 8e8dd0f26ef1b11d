"""What scoring="auto" stands for, on every tuned model."""

import numpy as np
import pytest
from support import having, make, problem

from popm._data.rows import read_dataset
from popm._selection.scoring import choose_scoring
from popm.metrics import soft_log_loss

X, SHARES = problem(200, classes=4)


def votes(count):
    return np.random.default_rng(0).multinomial(count, SHARES)


@pytest.mark.parametrize(
    ("Y", "expected"),
    [
        (votes(1).argmax(axis=1), "rps"),
        (votes(1), "rps"),
        (votes(3), "rps"),
        (votes(7) / 7, "rps"),
        ((votes(7) / 0.07).round(), "rps"),
        (votes(np.where(np.arange(200) < 150, 2, 500)), "rps"),
        (votes(np.where(np.arange(200) < 50, 2, 500)), "maec"),
        (votes(60), "maec"),
        (SHARES, "maec"),
        (SHARES.round(2), "maec"),
    ],
)
def test_auto_is_proper_where_most_rows_hold_few_votes(Y, expected):
    data = read_dataset(X, Y, None, None, False)
    assert choose_scoring("auto", data) == expected
    assert choose_scoring("log_loss", data) == "log_loss"


@pytest.mark.parametrize("name", having("scoring"))
def test_tuned_models_give_probabilities_from_labels(name):
    rng, prior = np.random.default_rng(0), np.array([0.05, 0.15, 0.6, 0.2])
    model = make(name)
    assert model.scoring == "auto"
    if "alphas" in model.get_params():
        model.set_params(alphas=None)
    model.fit(X, rng.choice(4, 200, p=prior))
    assert model.scoring_ == "rps"
    loss = soft_log_loss(np.tile(prior, (500, 1)), model.predict(rng.normal(size=(500, 3))))
    assert loss < 1.05 * -prior @ np.log(prior)
