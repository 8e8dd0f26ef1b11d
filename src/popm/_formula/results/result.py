"""What `clm` returns. Each method is written in the module of its subject."""

from functools import cached_property
from typing import Any

from . import checks, comparisons, contrasts, effects, means, new_data, summary
from .estimates import Estimates
from .scatter import scatter_of
from .tables import Tabulated, as_text


class CumulativeLinkFit(Estimates, Tabulated):
    """A fitted cumulative link model. It prints as its summary, and pickles with its data.

    With random effects, `random` on a method says which groups it speaks of: "known" uses each
    group's fitted effect and treats an unseen level as a new group, "typical" sets the effects to
    0, and "average" averages over new groups. The result's ``attrs["random"]`` records it.

    Attributes
    ----------
    coef, coef_se : Series
        The location effects. A positive one moves shares to higher classes.
    scale, scale_se, nominal, nominal_se, thresholds, threshold_se : Series
    parameters, parameter_se : Series
        All of those in R's order, with structured thresholds as their own parameters.
    covariance : DataFrame
        Of `parameters`.
    log_likelihood, aic, bic : float
    n_observations : int
    pseudo_r2, concordance : float
        McFadden's, and the share of pairs in different classes that the fit puts in their order.
    dispersion : float
        Pearson's statistic over its degrees of freedom. Well above 1, votes scatter more than
        the model allows.
    converged : bool
    convergence : Convergence
        Names the terms with separation.
    aliased : dict
        The columns that were dropped from the location, the scale or the nominal effects.
    dropped : Index
        The rows that were dropped for gaps.
    random_sd, random_correlation, random_effects, conditional_variances : dict
        With random effects, by grouping term.
    icc : Series
        With random effects, each grouping term's share of the latent variance.
    precision, precision_se : float
        With the Dirichlet family.
    latent_sd, latent_sd_se : float
        With latent noise.
    formula, link, classes

    Examples
    --------
    >>> import popm
    >>> fit = popm.clm("rating ~ temp + contact", popm.datasets.load_wine(as_frame=True).frame)
    >>> fit.predict({"temp": "warm", "contact": "no"}).round(2).to_numpy()
    array([[0.02, 0.2 , 0.5 , 0.2 , 0.08]])
    """

    summary = summary.summary
    confint = contrasts.confint
    test = contrasts.hypothesis_table
    drop1 = comparisons.drop1
    null_test = comparisons.null_test
    nominal_test = comparisons.nominal_test
    scale_test = comparisons.scale_test
    predict = new_data.predict
    marginal_effects = effects.marginal_effects
    win_probability = effects.win_probability
    marginal_means = means.marginal_means
    residuals = checks.residuals
    simulate = checks.simulate
    n_observations = property(checks.n_observations)
    dispersion = cached_property(checks.dispersion)
    pseudo_r2 = cached_property(checks.pseudo_r2)
    concordance = cached_property(checks.concordance)
    _noisy_cuts = new_data.noisy_cuts

    @cached_property
    def _scatter(self) -> tuple[float, float] | None:
        return scatter_of(self._rows("known"))

    def __maketables_stat__(self, key: str) -> Any:
        if key == "null_p":
            p = self.null_test()["p"].iloc[0]
            return as_text("< 0.001") if p < 0.001 else p
        names = {"N": "n_observations", "ll": "log_likelihood"}
        is_known = key in (*names, "aic", "bic", "pseudo_r2", "concordance")
        return getattr(self, names.get(key, key)) if is_known else None
