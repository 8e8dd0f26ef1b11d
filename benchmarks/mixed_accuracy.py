"""Seeded simulations of mixed models: python -m benchmarks.mixed_accuracy [PART ...]

coverage  how often 95% intervals hold the fixed effects
level     how often the test of an effect between ten raters rejects, if it is 0
boundary  how often the test of a variance that is 0 rejects
bias      Laplace's estimates beside quadrature's, by the size of the groups
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import chdtrc

import popm

from .timing import header, row, run_chosen

CUTS = {2: [0.0], 5: [-2.0, -0.7, 0.7, 2.0]}
COEF = pd.Series({"within": 0.7, "between": -0.5})
NOISES = {"logit": "logistic", "probit": "standard_normal", "cauchit": "standard_cauchy"}


def draw(rng, raters, size, deviation=1.0, classes=5, link="logit", item=0, slope=0, nest=0):
    """`within` varies between a rater's rows, and `between` between raters.

    `item`, `slope` and `nest` are the deviations of 40 crossed items, of each rater's slope, and
    of a rater's two sessions.
    """
    rows = raters * size
    rater, items = np.arange(rows) // size, rng.integers(40, size=rows)
    session, within = np.arange(rows) % 2, rng.normal(size=rows)
    table = pd.DataFrame({"within": within, "between": rng.normal(size=raters)[rater]})
    latent = table @ COEF + getattr(rng, NOISES[link])(size=rows)
    latent += rng.normal(0, deviation, raters)[rater] + rng.normal(0, item, 40)[items]
    latent += rng.normal(0, slope, raters)[rater] * within
    latent += rng.normal(0, nest, (raters, 2))[rater, session]
    y = np.digitize(latent, CUTS[classes])
    return table.assign(rater=rater, item=items, session=session, y=y)


def coverage(trials=1000):
    designs = [
        ("(1 | rater)", {}, {}),
        ("(1 | rater)", {"size": 3}, {}),
        ("(1 | rater) + (1 | item)", {"item": 0.7}, {}),
        ("(1 | rater/session)", {"nest": 0.6, "link": "probit"}, {"link": "probit"}),
        ("(1 + within | rater)", {"slope": 0.5}, {}),
        ("(1 | rater)", {"raters": 10}, {}),
        ("(1 | rater)", {"raters": 6, "size": 30}, {}),
        ("(1 | rater) + (1 | item)", {"raters": 10, "size": 40, "item": 0.7}, {}),
        ("(1 + within | rater)", {"raters": 10, "size": 20, "slope": 0.5}, {}),
    ]
    header("Terms", "Raters", "Rows each", "Settings", *COEF.index, "Converged")
    for seed, (terms, design, settings) in enumerate(designs):
        rng, design, found = np.random.default_rng(seed), {"raters": 100, "size": 10} | design, []
        for _ in range(trials):
            fit = popm.clm(f"y ~ within + between + {terms}", draw(rng, **design), **settings)
            lower, upper = fit.confint().loc[COEF.index].to_numpy().T
            found.append([*COEF.between(lower, upper), fit.converged])
        shares = (f"{share:.1%}" for share in np.mean(found, axis=0))
        row(terms.replace("|", r"\|"), design["raters"], design["size"], settings or "", *shares)


def level(trials=400):
    designs = [
        ("C(rater % 2)", "(1 | rater)", {}),
        ("C(rater % 3)", "(1 | rater)", {}),
        ("C(rater % 2)", "(1 | rater)", {"deviation": 0.3}),
        ("C(rater % 2)", "(1 | rater) + (1 | item)", {"size": 20, "item": 0.7}),
    ]
    header("Tested", "Terms", "Design", "`anova` rejects", "A chi-square would")
    for seed, (tested, terms, design) in enumerate(designs):
        rng, found = np.random.default_rng(seed), []
        for _ in range(trials):
            table = draw(rng, **{"raters": 10, "size": 10} | design)
            fits = (popm.clm(f"y ~ within + between + {x} + {terms}", table) for x in (1, tested))
            test = popm.anova(*fits).iloc[1]
            found.append([test["p"], chdtrc(test["df"], test["statistic"])])
        shares = (f"{share:.1%}" for share in np.less(found, 0.05).mean(axis=0))
        row(tested, terms.replace("|", r"\|"), design or "", *shares)


def boundary(trials=1000):
    rng, formula = np.random.default_rng(0), "y ~ within + between"
    p = []
    for _ in range(trials):
        table = draw(rng, 100, 10, deviation=0.0)
        fits = (popm.clm(formula + term, table) for term in ("", " + (1 | rater)"))
        p.append(popm.anova(*fits)["p"].iloc[1])
    print(f"\nThe 5% test of a variance that is 0 rejects {np.mean(np.less(p, 0.05)):.1%}.")


def bias(trials=10, raters=2000):
    """Mean errors, in percent of the true value."""
    methods = {"Laplace": 1, "quadrature": "auto"}
    columns = [f"{what}, {method}" for method in methods for what in ("Deviation", "Slope")]
    header("Link", "Classes", "Deviation", "Rows each", *columns)
    rng = np.random.default_rng(0)
    for link, classes, deviation in (
        ("logit", 5, 1.0),
        ("logit", 5, 2.0),
        ("logit", 2, 1.0),
        ("logit", 2, 2.0),
        ("cauchit", 5, 1.0),
    ):
        for size in (2, 5, 10):
            errors = []
            for _ in range(trials):
                table = draw(rng, raters, size, deviation, classes, link)
                for count in methods.values():
                    formula = "y ~ within + between + (1 | rater)"
                    fit = popm.clm(formula, table, link=link, quadrature=count)
                    errors.append(fit.random_sd["rater"].iloc[0] / deviation - 1)
                    errors.append(fit.coef["within"] / COEF["within"] - 1)
            means = np.reshape(errors, (trials, -1)).mean(axis=0)
            row(link, classes, deviation, size, *(f"{error:+.0%}" for error in means))


if __name__ == "__main__":
    parts = coverage, level, boundary, bias
    run_chosen({part.__name__: part for part in parts}, sys.argv[1:])
