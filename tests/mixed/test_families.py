"""Random effects with families that the core does not know."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from mixed_support import check_gradient, problem
from scipy import special, stats
from support import assert_close

from popm import anova, clm
from popm._families.dirichlet import Dirichlet
from popm._families.structures import Cumulative

FORMULA = "A + B + C ~ x + (1 | site)"


@dataclass(frozen=True)
class Disguised(Cumulative):
    def rows(self, *given):
        return super().rows(*given)


@pytest.mark.parametrize(
    ("kind", "nodes", "link"),
    [("crossed slopes", 1, "cloglog"), ("scalar", 5, "probit"), ("uncorrelated", 4, "logit")],
)
def test_any_family_gives_what_the_native_one_does(kind, nodes, link):
    native, model, point = problem(kind, link, table=True, quadrature=nodes)
    general = replace(native, family=Disguised(link))
    assert_close(*(np.append(*each.evaluate(model, point)) for each in (native, general)), 1e-6)
    np.testing.assert_allclose(*(e.hessian(model, point) for e in (native, general)), atol=2e-3)
    dirichlet = replace(native, family=Dirichlet(link, True, 0.0))
    check_gradient(dirichlet, model, np.insert(point, model.size, 2.0))


def test_a_familys_error_comes_through_the_core():
    class Failing(Disguised):
        def rows(self, *_):
            raise ZeroDivisionError

    likelihood, model, point = problem("crossed", "logit")
    with pytest.raises(ZeroDivisionError):
        replace(likelihood, family=Failing("logit")).evaluate(model, point)


def sites(precision, votes, rows=160):
    rng, site = np.random.default_rng(1), np.arange(rows) % 20
    x = rng.normal(size=rows)
    below = special.expit([-0.8, 0.8] - (0.7 * x + rng.normal(0, 0.8, 20)[site])[:, None])
    target = np.array([rng.dirichlet(precision * p) for p in np.diff(below, prepend=0, append=1)])
    target = rng.multinomial(votes, target) if votes else target
    return pd.DataFrame(target, columns=list("ABC")).assign(x=x, site=site)


@pytest.mark.parametrize("votes", [0, 30])
def test_the_dirichlet_fit_has_the_plain_integral_and_finds_the_truth(votes):
    table = sites(20, votes)
    fit = clm(FORMULA, table, family="dirichlet")
    assert fit.converged
    grid, target = np.linspace(-6, 6, 121), table[list("ABC")].to_numpy()
    latent = fit.coef["x"] * table[["x"]].to_numpy() + fit.random_sd["site"].iloc[0] * grid
    below = special.expit(fit.thresholds.to_numpy() - latent[:, :, None])
    alpha = fit.precision * np.diff(below, prepend=0, append=1)
    if votes:
        logs = stats.dirichlet_multinomial.logpmf(target[:, None], alpha, votes)
    else:
        each = (alpha - 1) * np.log(target[:, None]) - special.gammaln(alpha)
        logs = each.sum(axis=2) + special.gammaln(fit.precision)
    by_site = pd.DataFrame(logs).groupby(table["site"]).sum() + stats.norm.logpdf(grid)
    assert_close(fit.log_likelihood, special.logsumexp(by_site, axis=1, b=0.1).sum(), 2e-4)
    bounds = fit.confint()
    for name, truth in {"x": 0.7, "sd(Intercept | site)": 0.8, "precision": 20}.items():
        assert bounds.loc[name, "lower"] < truth < bounds.loc[name, "upper"]
    assert "Dirichlet" in str(fit)
    assert_close(fit.predict(table).sum(axis=1), np.ones(len(table)))
    alone = clm("A + B + C ~ x", table, family="dirichlet")
    assert_close(fit.drop1().loc["(1 | site)", "statistic"], anova(alone, fit)["statistic"].iloc[1])


def test_counts_that_scatter_by_their_sites_alone_have_an_infinite_precision():
    table = sites(1e9, 30, 80)
    table = pd.concat([table, table.assign(x=-table["x"])])[::2]
    table[list("ABC")] = table.groupby("site")[list("ABC")].transform("first")
    fit, votes = clm(FORMULA, table, family="dirichlet"), clm(FORMULA, table)
    assert fit.converged
    assert fit.precision == np.inf
    assert_close(fit.parameter_se, votes.parameter_se, 1e-4)
    assert anova(votes, fit)["p"].iloc[1] > 0.49
