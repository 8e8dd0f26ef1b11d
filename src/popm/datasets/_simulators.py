"""Draws rows of shares from the paper's models."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from .._backend.memory import require_memory
from .._data import check_features, check_parameters
from .._data.frames import is_frame
from .._data.parameters import FLAG, NOT_NEGATIVE, POSITIVE, Rule, integer, random_generator
from .._data.shares import read_shares
from .._data.tables import as_floats
from .._families.precision import draw_dirichlet
from .._typing import Array, Table

Link = Callable[[Array], Array]

_BLOCK = 2**14  # rows at a time, so that temporaries stay in the cache
_ROUNDING = 1e-12
_FUNCTION = Rule("a function of X", callable)
_RULES = {
    "latent": _FUNCTION,
    "latent_noise": NOT_NEGATIVE,
    "links": Rule(
        "a list of functions of the latent score, one for each class but the last",
        lambda v: isinstance(v, Sequence) and len(v) > 0 and all(map(callable, v)),
    ),
    "mean_shares": _FUNCTION,
    "n_samples": integer(1),
    "precision": POSITIVE,
    "return_true_shares": FLAG,
}


def _call(function: Callable[[Any], Any], X: Table, name: str, ndim: int) -> Array:
    """A user's function of X. It sees a frame as a frame, and anything else as an array."""
    values, _ = check_features(X)
    result, _ = as_floats(function(X if is_frame(X) else values), f"{name}(X)", "return numbers")
    if result.ndim != ndim or len(result) != len(values) or result.shape[1:] in ((0,), (1,)):
        wanted = f"({len(values)},)" if ndim == 1 else f"({len(values)}, K) with K of 2 or more"
        raise ValueError(f"{name}(X) has shape {result.shape}; it must have shape {wanted}")
    return result.astype(np.float64, copy=False)


def _cumulative(links: Sequence[Link], u: Array) -> Array:
    """Each link at each score, one row a link."""
    curves = np.empty((len(links), len(u)))
    for k, link in enumerate(links):
        curve, _ = as_floats(link(u), f"links[{k}](u)", "return numbers")
        if curve.shape not in ((), u.shape):
            raise ValueError(f"links[{k}] gave shape {curve.shape}; return one value a score")
        curves[k] = curve
    return curves


def _check_links(links: Sequence[Link], scores: Array) -> None:
    """Refuse links that break Proposition 4.1 at the scores, or on a grid across them."""
    points = np.concatenate([scores, np.linspace(scores.min(), scores.max(), 1025)])
    points.sort()
    for start in range(0, len(points) - 1, _BLOCK):
        u = points[start : start + _BLOCK + 1]
        curves = _cumulative(links, u)
        faults = {
            "is not between 0 and 1": ~(abs(curves - 0.5) <= 0.5 + _ROUNDING),
            "rises": np.diff(curves, axis=1) > _ROUNDING,
            "crosses above the next link": np.diff(curves, axis=0) < -_ROUNDING,
        }
        for problem, where in faults.items():
            if where.any():
                k, at = np.argwhere(where)[0]
                raise ValueError(
                    f"links[{k}] {problem} at latent score {u[at]:.6g}; links are cumulative "
                    "shares that fall as the score rises, listed from the lowest class"
                )


def simulate_unordered(
    X: Table,
    mean_shares: Callable[[Any], Table],
    *,
    precision: float = 100,
    random_state: Any = None,
) -> Array:
    """Draw shares of classes that need have no order (equations 4 and 10).

    Row i is Dirichlet with parameters ``precision * mean_shares(X)[i]``.

    Parameters
    ----------
    X : table of shape (n, features)
    mean_shares : callable
        The paper's f: from X to (n, K) expected shares. Each row is divided by its total.
    precision : float, default=100
        The paper's s. A share with mean f has variance ``f * (1 - f) / (precision + 1)``.
    random_state : int or generator, optional

    Returns
    -------
    Y : array of shape (n, K)

    Examples
    --------
    >>> from popm.datasets import simulate_unordered
    >>> simulate_unordered([[1, 3, 0]], lambda X: X / 4, precision=1e9, random_state=0).round(2)
    array([[0.25, 0.75, 0.  ]])
    """
    check_parameters(locals(), **_RULES)
    Y = read_shares(_call(mean_shares, X, "mean_shares", 2), "mean_shares(X)")[0]
    rng = random_generator(random_state)
    for start in range(0, len(Y), _BLOCK):
        Y[start : start + _BLOCK] = draw_dirichlet(Y[start : start + _BLOCK], precision, rng)
    return Y


def simulate_ordinal(
    X: Table,
    latent: Callable[[Any], Table],
    links: Sequence[Link],
    *,
    latent_noise: float = 0.0,
    precision: float = 100,
    random_state: Any = None,
    return_true_shares: bool = False,
) -> Any:
    """Draw shares of ordered classes (equation 13, as in Proposition 4.2).

    Each row is Dirichlet around the shares that the links give at ``latent(X) + noise``.

    Parameters
    ----------
    X : table of shape (n, features)
    latent : callable
        The paper's g: from X to n scores.
    links : list of K - 1 callables
        ``links[k](u)`` is the cumulative share of classes 0 to k, for an array of scores u. Links
        that rise or cross within the range of the scores are refused.
    latent_noise : float, default=0.0
        The standard deviation of normal noise on each score.
    precision, random_state
        As for `simulate_unordered`.
    return_true_shares : bool, default=False

    Returns
    -------
    Y : array of shape (n, K)
    true_shares : array of shape (n, K)
        If asked for: the mean of each row's Dirichlet. Without latent noise this is E[Y | X].

    Examples
    --------
    >>> from scipy.stats import norm
    >>> from popm.datasets import simulate_ordinal
    >>> links = [norm(-1).sf, norm(1).sf]
    >>> Y, true = simulate_ordinal([[0], [2]], lambda X: X[:, 0], links, return_true_shares=True)
    >>> true.round(2)
    array([[0.16, 0.68, 0.16],
           [0.  , 0.16, 0.84]])
    """
    check_parameters(locals(), **_RULES)
    rng = random_generator(random_state)
    scores = _call(latent, X, "latent", 1)
    if latent_noise:
        scores = scores + rng.normal(0, latent_noise, len(scores))
    if not np.isfinite(scores).all():
        row = np.isfinite(scores).argmin()
        raise ValueError(f"latent(X) is {scores[row]} in row {row}; it must be finite")
    _check_links(links, scores)
    Y = np.empty((len(scores), len(links) + 1))
    true_shares = np.empty_like(Y) if return_true_shares else None
    for start in range(0, len(Y), _BLOCK):
        rows = slice(start, start + _BLOCK)
        curves = np.maximum.accumulate(_cumulative(links, scores[rows]).clip(0, 1))
        means = np.diff(curves, axis=0, prepend=0, append=1).T
        Y[rows] = draw_dirichlet(means, precision, rng)
        if true_shares is not None:
            true_shares[rows] = means
    return Y if true_shares is None else (Y, true_shares)


def paper_latent(X: Array) -> Array:
    ratio = (X[:, 0] + X[:, 1] - X[:, 2] - X[:, 3]) / (X[:, 4] + X[:, 5] - X[:, 6])
    return 9 * np.sqrt(abs(ratio)) - 1.2


def _logistic(centre: float, u: Array) -> Array:
    return expit(centre - u)


PAPER_CENTRES = (1.5, 3.5, 5.5)
PAPER_LINKS = tuple(partial(_logistic, centre) for centre in PAPER_CENTRES)


def make_paper_problem(
    n_samples: int,
    *,
    precision: float = 100,
    latent_noise: float = 0.0,
    random_state: Any = None,
    return_true_shares: bool = False,
) -> tuple[Array, ...]:
    """The problem of the paper's section 4.5: 7 features, uniform on [1, 2], and 4 classes.

    The latent score is ``9 * sqrt(|(x1 + x2 - x3 - x4) / (x5 + x6 - x7)|) - 1.2``, and the
    cumulative links are logistic curves centred on 1.5, 3.5 and 5.5. The links, and taking 1.2 from
    the root rather than under it, are this library's choices.

    Parameters
    ----------
    n_samples : int
    precision, latent_noise, random_state, return_true_shares
        As for `simulate_ordinal`.

    Returns
    -------
    X : array of shape (n_samples, 7)
    Y : array of shape (n_samples, 4)
    true_shares : array of shape (n_samples, 4)
        If asked for.

    Examples
    --------
    >>> from popm.datasets import make_paper_problem
    >>> X, Y = make_paper_problem(100, random_state=0)
    >>> X.shape, Y.shape
    ((100, 7), (100, 4))
    """
    check_parameters(locals(), **_RULES)
    numbers = 12 + 4 * return_true_shares  # a row's features, score and shares
    require_memory(8.0 * numbers * n_samples, f"making {n_samples:,} rows", "lower n_samples")
    rng = random_generator(random_state)
    X = rng.uniform(1, 2, (n_samples, 7))
    drawn = simulate_ordinal(
        X,
        paper_latent,
        PAPER_LINKS,
        latent_noise=latent_noise,
        precision=precision,
        random_state=rng,
        return_true_shares=return_true_shares,
    )
    return (X, *drawn) if return_true_shares else (X, drawn)
