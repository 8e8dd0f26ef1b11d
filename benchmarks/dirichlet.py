"""How often the Dirichlet family's default 95% intervals hold the truth.

python -m benchmarks.dirichlet [draws]
"""

import math
import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import popm

from .timing import header, row

CDFS = {
    "logit": stats.logistic.cdf,
    "probit": stats.norm.cdf,
    "cloglog": stats.gumbel_l.cdf,
    "loglog": stats.gumbel_r.cdf,
    "cauchit": stats.cauchy.cdf,
}
COEF, THRESHOLDS = np.array([1, -0.5, 0.3]), np.array([-1.5, 0, 1.5])
SCALE, NOMINAL = 0.3, np.array([0.3, 0, -0.2])


class Case(NamedTuple):
    response: str  # "counts", "shares" or "rounded shares"
    precision: float
    rows: int = 400
    link: str = "logit"
    extras: bool = False  # a scale effect and a nominal one

    def __str__(self):
        return f"{self.response}, {self.link}" + ", scale and nominal effects" * self.extras


CASES = [
    *(Case("counts", precision) for precision in (2, 30, math.inf)),
    *(Case("counts", 30, link=link) for link in ("probit", "cloglog", "cauchit")),
    Case("counts", 30, extras=True),
    Case("counts", 30, rows=40),
    *(Case("shares", precision) for precision in (5, 100)),
    Case("shares", 30, link="loglog", extras=True),
    Case("shares", 30, rows=40),
    Case("rounded shares", 10),
]


def simulate(case, rng):
    """Counts have totals from 1 to thousands, and rounded shares are whole percents."""
    X, (spread, shift) = rng.normal(size=(case.rows, 3)), rng.integers(0, 2, (2, case.rows, 1))
    cuts = THRESHOLDS - X @ COEF[:, None]
    if case.extras:
        cuts = (cuts + shift * NOMINAL) / np.exp(SCALE * spread)
    Y = np.diff(CDFS[case.link](cuts), prepend=0, append=1)
    if case.precision < math.inf:
        Y = rng.gamma(case.precision * Y)
        Y /= Y.sum(axis=1, keepdims=True)
    if case.response == "counts":
        Y = rng.multinomial(np.ceil(rng.lognormal(1.5, 2.2, case.rows)).astype(int), Y)
    elif case.response == "rounded shares":
        Y = Y.round(2)
    columns = [*"abcd", "x1", "x2", "x3", "spread", "shift"]
    return pd.DataFrame(np.hstack([Y, X, spread, shift]), columns=columns)


def study(case, draws):
    """Each parameter's coverage with that of s last, the estimates of s, and the failed fits."""
    rng, covered, estimates, failed = np.random.default_rng(0), [], [], 0
    options = {"scale": "~ spread", "nominal": "~ shift"} if case.extras else {}
    truth = [*THRESHOLDS, *NOMINAL, *COEF, SCALE] if case.extras else [*THRESHOLDS, *COEF]
    truth = np.append(truth, case.precision)
    for _ in range(draws):
        frame = simulate(case, rng)
        fit = popm.clm(
            "a + b + c + d ~ x1 + x2 + x3", frame, family="dirichlet", link=case.link, **options
        )
        lower, upper = fit.confint().loc[[*fit.parameters.index, "precision"]].to_numpy().T
        covered.append((lower <= truth) & (truth <= upper))
        estimates.append(fit.precision)
        failed += not fit.converged
    return 100 * np.mean(covered, axis=0), np.array(estimates), failed


def main(draws=1000):
    warnings.simplefilter("ignore", popm.DataWarning)
    header("Response", "Rows", "s", "Median estimate", "Covers s", "Covers the others", "Failed")
    for case in CASES:
        coverage, estimates, failed = study(case, int(draws))
        others = f"{coverage[:-1].min():.1f} to {coverage[:-1].max():.1f}%"
        median = f"{np.quantile(estimates, 0.5, method='nearest'):.3g}"
        row(case, case.rows, case.precision, median, f"{coverage[-1]:.1f}%", others, failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
