"""What all membership estimators share: reading input, keeping state, and predicting."""

from collections.abc import Callable
from copy import copy
from dataclasses import field
from functools import partial, wraps
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from .._backend import native
from .._data import check_names, check_parameters, read_features, warn
from .._data import dask as _dask
from .._data.columns.table import is_records, records_in_order
from .._data.frames import is_lazy
from .._data.messages import quietly
from .._data.pairing import skips_blank_rows
from .._data.parameters import Rule
from .._data.rows import Dataset, LocalRows
from .._penalised.objective import Control, Solution
from .._predictors.heads import cumulate
from .._predictors.models import Model
from .._selection.seen import checksum
from .._selection.weighting import Precisions, estimate, weighted
from .._typing import Array, Table
from ..metrics import maec_scorer
from .state import Estimator, State

# Small beside the noise in the shares of a million votes.
_PILOT_TOL = 1e-4


def _shares(model: Model, present: Array, X: Any) -> Array:
    shares = model.shares(X)
    if shares.shape[1] == len(present):
        return shares
    padded = np.zeros((len(shares), len(present)))
    padded[:, present] = shares
    return padded


_Method = TypeVar("_Method", bound=Callable[..., Any])


def also_y(method: _Method) -> _Method:
    """Take the target by the name `y` too, as scikit-learn passes it; and skip blank rows."""
    method = skips_blank_rows(method)

    @wraps(method)
    def either(self: Any, *args: Any, **kwargs: Any) -> Any:
        if "y" in kwargs and "Y" not in kwargs:
            kwargs["Y"] = kwargs.pop("y")
        return method(self, *args, **kwargs)

    return cast(_Method, either)


class MembershipEstimator(Estimator):
    """Subclasses give `_fit`, which returns the fitted attributes and changes nothing."""

    classes: Any = None
    classes_: Array = field(init=False)
    n_features_in_: int = field(init=False)
    feature_names_in_: Array = field(init=False)
    _model: Model = field(init=False)
    _present: Array = field(init=False)
    _seen: Array | None = None
    _takes_sparse: ClassVar[bool] = False
    _rules: ClassVar[dict[str, Rule]] = {}

    def _fit(self, data: Dataset) -> State:
        raise NotImplementedError

    @also_y
    def fit(self, X: Table, Y: Table, sample_weight: Table = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : table of shape (n, features)
        Y : table of shape (n, K), or n labels
            Shares, percents or counts, lowest class first. Each row is divided by its total, and
            counts as `weighting` says: by default, once.
        sample_weight : array of shape (n,), optional
            A weight of 2 equals a repeated row. It multiplies the weights of `weighting`.
        """
        return self._fit_table(X, Y, sample_weight)

    def _fit_weighted(self, data: Dataset) -> State:
        return self._fit(data)

    def _fit_table(self, X: Table, Y: Table, sample_weight: Table, groups: Table = None) -> Self:
        check_parameters(vars(self), **self._rules)
        with native.fitting(getattr(self, "n_threads", None)):
            data = _dask.read_dataset(X, Y, sample_weight, self.classes, self._takes_sparse, groups)
            return self._keep_fit(data, self._fit_weighted(data))

    def _may_overfit(self, data: Dataset) -> bool:
        """Whether its errors on these rows may be far smaller than on new ones."""
        return True

    def _keep_fit(self, data: Dataset, fitted: State) -> Self:
        usual = {"classes_": data.classes, "n_features_in_": data.rows.n_features}
        named = {} if data.feature_names is None else {"feature_names_in_": data.feature_names}
        seen = None
        if self._may_overfit(data) and isinstance(data.rows, LocalRows):
            seen = checksum(data.rows.block.target, data.rows.block.weights, data.present)
        self._replace_fit(usual | named | {"_present": data.present, "_seen": seen} | fitted)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _fitted(self) -> tuple[Any, Array]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._model, self._present

    def _apply(self, function: Callable[[Any], Array], X: Table) -> Any:
        n_threads = getattr(self, "n_threads", None)
        if n_threads is not None:
            check_parameters({"n_threads": n_threads})
        if is_lazy(X):
            check_names(self, *_dask.describe(X))
            return _dask.predict(function, X, n_threads)
        with native.using(n_threads):
            if is_records(X):
                return function(records_in_order(X, getattr(self, "feature_names_in_", None)))
            values, _ = read_features(X, sparse=self._takes_sparse, fitted=self)
            return function(values)

    def predict(self, X: Table) -> Array:
        """Shares of shape (n, K), in the order of `classes_`: not negative, and summing to 1."""
        return self._apply(partial(_shares, *self._fitted()), X)

    def predict_cumulative(self, X: Table) -> Array:
        """Cumulative shares of shape (n, K), ending in 1."""
        shares = partial(_shares, *self._fitted())
        return self._apply(lambda X: cumulate(shares(X)), X)

    def predict_class(self, X: Table, rule: str = "median") -> Array:
        """One label a row: the ``"median"`` class, or the ``"mode"``."""
        check_parameters({"rule": rule})
        shares, classes = partial(_shares, *self._fitted()), self.classes_
        if rule == "mode":
            return self._apply(lambda X: classes[shares(X).argmax(axis=1)], X)
        return self._apply(lambda X: classes[(cumulate(shares(X)) >= 0.5).argmax(axis=1)], X)

    @also_y
    def score(self, X: Table, Y: Table, sample_weight: Table = None) -> float:
        """Minus the mean absolute error of cumulative shares (MAEC), so higher is better."""
        return maec_scorer(self, X, Y, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        tags.input_tags.sparse = self._takes_sparse
        tags.input_tags.pairwise = getattr(self, "kernel", None) == "precomputed"
        return tags


class WeightedEstimator(MembershipEstimator):
    """An estimator that takes `weighting`."""

    weighting: str = "rows"
    n_threads: int | None = None
    verbose: bool = False
    precision_: float | None = field(init=False)
    _scatter: tuple[float, ...] | None = None


class SolvedEstimator(WeightedEstimator):
    """An estimator that is fitted by the solver."""

    tol: float = 1e-6
    max_iter: int = 1000
    n_iter_: int = field(init=False)
    converged_: bool = field(init=False)

    def _fit_weighted(self, data: Dataset) -> State:
        precision = scatter = None
        if self.weighting == "auto":
            with quietly():  # the fit itself gives any warning that is due
                precision, scatter = self._estimate_precision(data)
        state = self._fit(weighted(data, self.weighting, precision))
        return {"precision_": precision, "_scatter": scatter} | state

    def _control(self) -> Control:
        return Control(self.tol, self.max_iter, bool(self.verbose))

    def _pilot(self, data: Dataset) -> Model:
        """A rough fit, whose errors show the precision. A tuned model fits one setting here."""
        rough = copy(self)
        rough.tol, rough.verbose = max(self.tol, _PILOT_TOL), False
        return rough._fit(data)["_model"]

    def _estimate_precision(self, data: Dataset) -> Precisions:
        kernel = getattr(self, "kernel", None)
        parameters = None if kernel else data.rows.n_features + len(data.mass) - 1
        return estimate(data, self._pilot, parameters, kernel == "precomputed")

    def _report(self, solution: Solution) -> State:
        if not solution.converged:
            remedy = "max_iter" if solution.iterations >= self.max_iter else "tol"
            warn(
                f"{type(self).__name__} did not converge in {solution.iterations} iterations: "
                f"predictions may be off by {min(solution.error, 1):.1g}. Raise {remedy} or alpha",
                ConvergenceWarning,
            )
        return {"n_iter_": solution.iterations, "converged_": solution.converged}


class HasLatent(MembershipEstimator):
    """An estimator whose model has a latent score g."""

    def _latent_terms(self) -> tuple[float, float]:
        """g is the mean of the model's scores times the first of these, plus the second."""
        coef = getattr(self, "coef_", None)
        offset = 0.0 if coef is None else float(coef @ self._fitted()[0].latent.centre)
        return getattr(self, "_shared_part", 1.0), offset

    def predict_latent(self, X: Table) -> Array:
        """The latent score g(x), of shape (n,). A higher score means higher classes."""
        model, (factor, offset) = self._fitted()[0], self._latent_terms()
        return self._apply(lambda X: model.scores(X).mean(axis=0) * factor + offset, X)
