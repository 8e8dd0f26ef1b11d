"""What scoring="auto" stands for, on every tuned model."""

import numpy as np
import pytest
from scipy.special import expit
from support import assert_close, having, make, problem

from popm.metrics import soft_log_loss

X = problem(200)[0]


@pytest.mark.parametrize("name", having("scoring"))
def test_tuned_models_predict_mean_shares(name):
    """Rows scatter so widely that the median share of an end class is far below its mean."""
    rng = np.random.default_rng(0)
    latent = X[:, :1] / 2 + 2 * rng.normal(size=(200, 1))
    Y = rng.multinomial(50, np.diff(expit([-3, 0, 3] - latent), prepend=0, append=1)) / 50
    model = make(name).fit(X, Y)
    assert model.scoring_ == "rps"
    assert np.median(Y[:, 0]) < Y[:, 0].mean() - 0.05
    assert_close(model.predict(X).mean(axis=0), Y.mean(axis=0), 0.015)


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
