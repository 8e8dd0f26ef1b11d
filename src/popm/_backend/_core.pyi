from typing import Any, overload

from numpy.typing import NDArray

_Array = NDArray[Any]

compiler: str

class Features:
    @overload
    def __init__(self, X: _Array, shift: _Array | None, /) -> None: ...
    @overload
    def __init__(
        self,
        X: _Array,
        shift: _Array | None,
        scale: _Array | None,
        centres: _Array,
        profile: str,
        gamma: float,
        coef0: float,
        degree: int,
        /,
    ) -> None: ...
    def with_rows(self, X: _Array, /) -> Features: ...

class RowLoss:
    def __init__(
        self,
        kind: str,
        link: str,
        target: _Array,
        weights: _Array | None,
        parameters: _Array,
        smoothing: float,
        /,
    ) -> None: ...

class Preconditioner:
    def __init__(
        self,
        gram: _Array,
        cross: _Array,
        inner: _Array,
        own: _Array,
        mixing: _Array | None,
        rotation: _Array | None,
        strengths: _Array,
        penalty: _Array,
        tail: _Array,
        weight: float,
        threads: int,
        /,
    ) -> None: ...
    def step(self, u: _Array, scale: float, origin: _Array, /) -> _Array: ...
    def pull_back(self, gradient: _Array, scale: float, /) -> _Array: ...

def normalise_shares(
    Y: _Array, threads: int, /
) -> tuple[_Array, _Array, bool, bool, bool, bool, float, float]: ...
def link_names() -> list[str]: ...
def log_mass(
    link: str, lower: _Array, upper: _Array, width: _Array | None, order: int, threads: int, /
) -> _Array: ...
def row_likelihood(
    link: str, cuts: _Array, target: _Array, weights: _Array | None, threads: int, /
) -> _Array: ...
def runnable_isas() -> list[str]: ...
def active_isa() -> str: ...
def select_isa(name: str, /) -> None: ...
def elementary(name: str, x: _Array, /) -> _Array: ...
def tabulate(features: Features, layout: str, single: bool, threads: int, /) -> _Array: ...
def multiply(features: Features, coef: _Array, threads: int, /) -> _Array: ...
def multiply_transposed(features: Features, values: _Array, threads: int, /) -> _Array: ...
def round_trip(F: _Array, vectors: _Array, threads: int, /) -> _Array: ...
def multiply_packed(packed: _Array, vectors: _Array, threads: int, /) -> _Array: ...
def moments(X: _Array, shift: _Array | None, weights: _Array | None, threads: int, /) -> _Array: ...
def loss_of_latent(
    loss: RowLoss, latent: _Array, threads: int, /
) -> tuple[float, _Array, _Array, bool]: ...
def loss_of_features(
    loss: RowLoss, features: Features, coef: _Array, threads: int, /
) -> tuple[float, _Array, _Array]: ...
def ordered_thresholds(free: _Array, /) -> tuple[_Array, _Array]: ...
def shares(
    link: str, thresholds: _Array, gaps: _Array, latent: _Array, threads: int, /
) -> _Array: ...
def information(
    link: str, free: _Array, latent: _Array, weights: _Array, threads: int, /
) -> tuple[_Array, _Array]: ...
def tails(link: str, z: _Array, threads: int, /) -> _Array: ...
def matrix_product(
    scale: float, A: _Array, B: _Array, keep: float, out: _Array, threads: int, /
) -> None: ...
def solve_lower(L: _Array, B: _Array, threads: int, /) -> None: ...
def cholesky(A: _Array, threads: int, /) -> bool: ...
def weighted_gram(
    X: _Array,
    weights: _Array,
    threads: int,
    shift: _Array | None = None,
    scale: _Array | None = None,
    rough: bool = False,
    vectors: _Array | None = None,
) -> _Array: ...
def limit_helpers(setter: int, /) -> None: ...
def standardise(
    guess: _Array, first: _Array, second: _Array, weight: float, /
) -> tuple[_Array, _Array, bool, int]: ...

class LinearModel:
    def __init__(
        self,
        link: str,
        X: _Array,
        shift: _Array,
        scale: _Array,
        nominal: _Array,
        spread: _Array,
        offset: _Array | None,
        target: _Array,
        weights: _Array | None,
        classes: int,
        structure: str,
        /,
    ) -> None: ...

def linear_derivatives(
    model: LinearModel, point: _Array, order: int, meat_weights: _Array | None, threads: int, /
) -> _Array: ...
def linear_newton(
    model: LinearModel, start: _Array, enough: float, threads: int, /
) -> tuple[_Array, int]: ...
def linear_refits(
    model: LinearModel,
    start: _Array,
    reach: _Array | None,
    enough: float,
    copies: int,
    weights: _Array,
    threads: int,
    /,
) -> _Array: ...
def ordered_step(
    nominal: _Array, inverse: _Array, point: _Array, step: _Array, /
) -> _Array | None: ...
def newton_start(
    model: LinearModel,
    penalty: _Array,
    parameters: _Array,
    most: int,
    enough: float,
    threads: int,
    /,
) -> tuple[_Array, int, tuple[float, _Array, _Array, _Array, _Array] | None]: ...
def curve_loss(
    target: _Array, weights: _Array | None, origin: float, step: float, coefficients: _Array, /
) -> RowLoss: ...
def curve_cuts(
    origin: float, step: float, coefficients: _Array, latent: _Array, threads: int, /
) -> _Array: ...
def curve_information(
    origin: float,
    step: float,
    coefficients: _Array,
    latent: _Array,
    weights: _Array,
    with_rows: bool,
    threads: int,
    /,
) -> tuple[_Array, _Array, _Array]: ...
def curve_scatter(
    origin: float,
    step: float,
    coefficients: _Array,
    latent: _Array,
    target: _Array,
    weights: _Array | None,
    threads: int,
    /,
) -> _Array: ...
def dirichlet_rows(
    link: str,
    cuts: _Array,
    target: _Array,
    weights: _Array | None,
    log_precision: float,
    counts: bool,
    zero_below: float,
    threads: int,
    /,
) -> _Array: ...

class NoisyRows:
    def __init__(
        self,
        link: str,
        cuts: _Array,
        sd: _Array,
        target: _Array,
        log_precision: float,
        counts: bool,
        zero_below: float,
        /,
    ) -> None: ...
    def likelihood(self, second: bool, threads: int, /) -> tuple[_Array, _Array, _Array]: ...
    def posterior(self, threads: int, /) -> tuple[_Array, _Array, _Array, _Array]: ...

class IntervalFamily:
    def __init__(
        self,
        link: str,
        sources: _Array,
        below: _Array,
        above: _Array,
        weights: _Array,
        source_rows: int,
        cuts: int,
        /,
    ) -> None: ...
    def evaluate(
        self,
        marginal: Marginal,
        thresholds: _Array,
        latent: _Array,
        log_scale: _Array | None,
        factor: _Array,
        rule: tuple[Any, ...],
        threads: int,
        /,
    ) -> tuple[float, _Array, tuple[Any, ...]]: ...
    def curvature(
        self,
        marginal: Marginal,
        thresholds: _Array,
        latent: _Array,
        log_scale: _Array | None,
        threads: int,
        /,
    ) -> tuple[Any, ...]: ...

class Marginal:
    def __init__(
        self,
        columns: _Array,
        heads: int,
        slopes: _Array,
        partials: int,
        one_run: bool,
        knee: float,
        /,
    ) -> None: ...
    def evaluate(
        self,
        along: Any,
        precisions: _Array | None,
        factor: _Array,
        rule: tuple[Any, ...],
        threads: int,
        /,
    ) -> tuple[float, _Array, _Array]: ...
    def mode_error(self) -> float: ...
    def is_floored(self) -> bool: ...
    def has_converged(self) -> bool: ...
    def row_terms(self) -> _Array: ...
    def covariances(self, left: _Array, right: _Array, threads: int, /) -> _Array: ...
    def is_concave(self) -> bool: ...
    def mode(self) -> _Array: ...
    def start_from(self, mode: _Array, /) -> None: ...

ngram_buckets: int

def ngram_counts(
    points: _Array, starts: _Array, threads: int, /
) -> tuple[_Array, _Array, _Array]: ...
def sparse_gram_times(
    values: _Array, places: _Array, starts: _Array, columns: int, v: _Array, threads: int, /
) -> _Array: ...
def row_keys(columns: _Array, threads: int, /) -> _Array: ...
def level_agreement(
    residuals: _Array, weights: _Array, codes: _Array, tested: _Array, threads: int, /
) -> _Array: ...
def crossed_effects(
    levels: _Array,
    weights: _Array,
    folds: _Array,
    keeps: _Array,
    cross: _Array,
    inverse: _Array,
    penalty: _Array,
    right: _Array,
    start: _Array,
    tolerance: float,
    most_steps: int,
    threads: int,
    /,
) -> _Array: ...
def tree_edges(X: _Array, threads: int, /) -> tuple[_Array, _Array]: ...
def tree_bins(X: _Array, binning: Any, threads: int, /) -> _Array: ...
def tree_scores(
    X: _Array, binning: Any, sizes: _Array, splits: _Array, leaves: _Array, threads: int, /
) -> _Array: ...

class Booster:
    def __init__(
        self,
        X: _Array,
        binning: Any,
        above: _Array,
        weights: _Array,
        signs: _Array,
        roles: _Array,
        intercepts: _Array,
        growth: Any,
        seed: int,
        threads: int,
        /,
    ) -> None: ...
    def grow(
        self, rounds: int, threads: int, /
    ) -> list[tuple[float, _Array, _Array, _Array, _Array]]: ...

def settle_thresholds(
    link: str,
    ranks: _Array,
    weights: _Array | None,
    latent: _Array,
    start: _Array,
    anchor: int,
    threads: int,
    /,
) -> tuple[float, _Array, _Array, _Array]: ...
def solve_path(factor: _Array, values: _Array, /) -> _Array: ...
def path_variances(factor: _Array, /) -> _Array: ...
