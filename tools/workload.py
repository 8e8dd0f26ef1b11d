"""Small jobs that between them reach all of the native core. Prints their results as JSON."""

import json
import sys
from unittest.mock import patch

import numpy as np
import pandas as pd

import popm
from popm import inference
from popm._mle.mixed.integral import Integral

LINKS = ("logit", "probit", "cloglog", "loglog", "cauchit")
# Enough for every pass over the rows to be cut into several tasks.
THREADED_ROWS = 12_000


def jobs(rows, rng, n_threads=None):
    """By name, functions that each fit a model and return some of its numbers."""
    X = rng.normal(size=(rows, 3))
    rater, item = rng.integers(rows // 8, size=rows), rng.integers(15, size=rows)
    latent = X @ [1.0, -0.5, 0.0]
    effects = rng.normal(size=rows)[rater] + rng.normal(size=15)[item]
    labels = np.digitize(latent + effects + rng.logistic(size=rows), [-1, 1])
    bent = 0.05 + 0.9 / (1 + np.exp(2 * latent[:, None] - [-1, 1]))
    Y = rng.multinomial(20, np.diff(bent, prepend=0, append=1))
    frame = pd.DataFrame(np.c_[X, Y], columns=["a", "b", "c", "low", "mid", "high"])
    frame = frame.assign(rater=rater.astype(str), item=item.astype(str), y=labels)
    frame["length"] = latent + rng.logistic(size=rows)
    words = np.array(["awful", "poor", "dull", "fair", "good", "fine", "great", "superb"])
    texts = pd.DataFrame(
        {"t": map(" ".join, words[2 * labels[:, None] + rng.integers(4, size=(rows, 6))])}
    )

    def shares(kind, most=rows, **settings):
        model = kind(n_threads=n_threads, **settings)
        return lambda: model.fit(X[:most], Y[:most]).predict(X[:3])

    def formula(text, **settings):
        return lambda: popm.clm(text, frame, n_threads=n_threads, **settings).coef_se

    def linear():
        return popm.ProportionalOdds(n_threads=n_threads).fit(X, Y)

    def encoded():
        return popm.FrameEncoder().fit_transform(frame[["a", "rater", "item"]], labels)[:3]

    def iterative():
        with patch.object(Integral, "is_dense_block_dear", True):
            return formula("y ~ a + b + (1 | rater) + (1 | item)")()

    def sparse_test():
        fit = popm.clm("y ~ a + b", frame[:60], n_threads=n_threads)
        return fit.nominal_test().to_numpy(float)

    kernel = popm.KernelProportionalOdds
    return {link: shares(popm.ProportionalOdds, link=link) for link in LINKS} | {
        "exact": shares(kernel, 600),
        "landmarks": shares(kernel, n_components=10, random_state=0),
        "recomputed": shares(kernel, n_components=10, memory_budget_mb=0, random_state=0),
        "learned links": shares(popm.LearnedLinks),
        "trees": shares(popm.BoostedOdds, max_iter=10, monotonic_cst=[1, 0, 0], random_state=0),
        "errors": lambda: inference.summarize(linear(), X, Y).covariance,
        "parallel test": lambda: inference.proportional_odds_test(linear(), X, Y).statistic,
        "scale and nominal": formula("y ~ a", scale="~b", nominal="~c"),
        "jackknife": formula("y ~ a + b", clusters="item", covariance="jackknife"),
        "dirichlet": formula("low + mid + high ~ a + b", family="dirichlet"),
        "latent noise": formula("low + mid + high ~ a + b", family="dirichlet", latent_noise=True),
        "sequential": formula("y ~ a + b", structure="sequential"),
        "adjacent": formula("y ~ a + b", structure="adjacent"),
        "firth": formula("y ~ a + b", penalty="firth"),
        "continuous": formula("length ~ a + b"),
        "sparse test": sparse_test,
        "iterative": iterative,
        "crossed": formula("y ~ a + b + (1 + a | rater) + (1 | item)"),
        "quadrature": formula("y ~ a + b + (1 | rater)", quadrature=5),
        "encoder": encoded,
        "text": lambda: popm.FrameEncoder().fit_transform(texts, labels)[:3],
    }


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else THREADED_ROWS
    popm.show_config()
    chosen = jobs(rows, np.random.default_rng(0), n_threads=3)
    print(json.dumps({name: np.ravel(job()).tolist() for name, job in chosen.items()}))
