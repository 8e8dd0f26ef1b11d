"""What the estimators that take raw frames share: reading and encoding them, and a fit's record."""

from collections.abc import Callable
from dataclasses import field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.metaestimators import available_if

from .._backend import native
from .._data import check_names, check_parameters, check_same_order
from .._data import dask as _dask
from .._data.columns.table import Frame, read_frame
from .._data.features import check_has_rows
from .._data.frames import is_lazy
from .._data.parameters import Rule, random_generator
from .._data.rows import Dataset, LocalRows
from .._encoding.encoding import Encoding
from .._encoding.fitting import Encoded, fit_encoding
from .._predictors.models import LatentModel, Model
from .._selection.auto.importance import importances
from .._selection.auto.partitioned import sample_of
from .._selection.auto.problem import Problem
from .._selection.boosting import MONOTONIC_CST, column_signs, constrained
from .._selection.clock import Clock
from .._selection.long import widened
from .._selection.sample import local_block
from .._selection.weighting import FIRST_GUESS, Precisions, weighted
from .._typing import Array, Table
from .base import WeightedEstimator, also_y
from .state import State

# A screenful.
_LISTED_COLUMNS = 25


def _one_score(model: Model, X: Any) -> Array:
    if not isinstance(model, LatentModel) or len(scores := model.scores(X)) > 1:
        raise ValueError("this model was fitted with monotone=False; fit it again")
    return scores[0]


class RawFrameEstimator(WeightedEstimator):
    """Its model takes the outputs of `_encoding`, or X itself if that is None."""

    monotone: bool = False
    monotonic_cst: Any = None
    weighting: str = "auto"
    random_state: Any = None
    memory_budget_mb: float = 512
    best_score_: float = field(init=False)
    feature_importances_: Array = field(init=False)
    _encoding: Encoding | None = None
    _sampling: str = ""  # what a fit on Dask learned from a sample
    _rules: ClassVar[dict[str, Rule]] = {"monotonic_cst": MONOTONIC_CST}
    _counts_from: ClassVar[int] = 0  # from so many rows, the encoder gives the levels' counts too

    @also_y
    def fit(self, X: Table, Y: Table, sample_weight: Table = None, groups: Table = None) -> Self:
        """Fit the model. A failure or an interrupt leaves the estimator as it was.

        Parameters
        ----------
        X, Y, sample_weight
            As for `ProportionalOdds.fit`, but X may be a raw frame. A long table, with a row for
            each class and its count as the weight, is fitted as the same table would be wide.
        groups : array of shape (n,), optional
            Pass them if new rows will come from new groups. A group's rows are then held out
            together, in the search and in the encoder. They go to any splitter in `cv` too.
        """
        check_parameters(vars(self), **self._rules)
        if issparse(X) and not self._takes_sparse:
            raise TypeError(f"{type(self).__name__} does not take a sparse X; pass X.toarray()")
        with native.fitting(self.n_threads):
            return self._fit_problem(self._problem(X, Y, sample_weight, groups), X)

    def _fit_problem(self, problem: Problem, X: Table) -> Self:
        raise NotImplementedError

    def _read(
        self, X: Table, Y: Table, weights: Table, groups: Table, classes: Any
    ) -> tuple[Dataset, Frame | None]:
        """The rows, and X if it needs encoding. Of a Dask frame, as many rows as memory allows."""
        if isinstance(groups, str):
            raise TypeError(
                f"groups must hold a label for each row; for a column, pass X[{groups!r}]"
            )
        if is_lazy(X) and hasattr(X, "columns"):
            table = _dask.read_partitions(X, Y, weights, classes, True, groups)
            data = sample_of(table, self.memory_budget_mb)
            frame = read_frame(table.take(local_block(data).extras["row"]))
        elif is_lazy(X) or issparse(X):
            return _dask.read_dataset(X, Y, weights, classes, True, groups), None
        elif (frame := read_frame(X)).names is None and frame.is_plain:
            data = _dask.read_dataset(X, Y, weights, classes, True, groups)
            return widened(data, frame, self.weighting), None
        else:  # the target comes first, since the encoding learns from it
            check_has_rows((len(frame), frame.width), "X")
            data = _dask.read_dataset(np.zeros((len(frame), 1)), Y, weights, classes, False, groups)
            check_same_order(X=X, Y=Y, sample_weight=weights, groups=groups)
        return replace(widened(data, frame, self.weighting), feature_names=frame.names), frame

    def _encode(self, data: Dataset, frame: Frame, seed: int) -> Encoded:
        block = local_block(weighted(data, self.weighting, FIRST_GUESS))
        groups, counts = block.extras.get("groups"), data.rows.extent.rows >= self._counts_from
        try:
            return fit_encoding(frame, block.target, block.weights, groups, seed, counts)
        except ValueError as error:
            if data.whole is not None:
                error.add_note("Rows are counted within a sample of the Dask frame.")
            raise

    def _problem(
        self, X: Table, Y: Table, weights: Table, groups: Table, is_refit: bool = False
    ) -> Problem:
        clock = Clock(getattr(self, "time_budget", None), bool(self.verbose))
        seed = int(random_generator(self.random_state).integers(2**32))
        data, frame = self._read(X, Y, weights, groups, self.classes_ if is_refit else self.classes)
        names, width = data.feature_names, data.rows.n_features if frame is None else frame.width
        known = getattr(self, "feature_names_in_", None)
        if is_refit and (known is None or names is None or {*known} != {*names}):
            check_names(self, names, width)
        signs, encoded = column_signs(self.monotonic_cst, names, width, X), None
        if frame is not None:
            encoded, signs = constrained(self._encode(data, frame, seed), signs)
            block = local_block(data)
            extras = {**block.extras, "units": encoded.units}
            data = replace(data, rows=LocalRows(replace(block, X=encoded.matrix, extras=extras)))
        settings = self.weighting, bool(self.monotone), seed, self.memory_budget_mb * 2**20
        return Problem(data, encoded, signs if signs.any() else None, *settings, clock)

    def _fit_of(self, problem: Problem, model: Model, loss: float, precisions: Precisions) -> State:
        encoding = problem.encoded.encoding if problem.encoded else None
        return {
            "_model": model,
            "_encoding": encoding,
            "n_features_in_": len(encoding.columns) if encoding else problem.width,
            "best_score_": -loss,
            "precision_": precisions[0] if self.weighting == "auto" else None,
            "_scatter": precisions[1],
            "feature_importances_": importances(problem, model),
        }

    @classmethod
    def _derived(cls, fit: State) -> State:
        encoding = fit.get("_encoding")
        return {"columns_": {} if encoding is None else encoding.describe()}

    def _column_lines(self) -> list[str]:
        shares, names = self.feature_importances_, getattr(self, "feature_names_in_", None)
        lines = ["", "importance  column"]
        for at in np.argsort(-shares, kind="stable")[:_LISTED_COLUMNS]:
            name = f"x{at}" if names is None else names[at]
            made = f": {self.columns_[name]}" if name in self.columns_ else ""
            lines.append(f"{shares[at]:10.3f}  {name}{made}")
        if (rest := len(shares) - _LISTED_COLUMNS) > 0:
            lines.append(f"and {rest:,} more, in feature_importances_")
        return lines

    def _apply(self, function: Callable[[Any], Array], X: Table) -> Any:
        if self._encoding is None:
            return super()._apply(function, X)
        check_parameters({"n_threads": self.n_threads})
        if is_lazy(X):
            return _dask.predict(function, X, self.n_threads, self._encoding.__call__)
        with native.using(self.n_threads):
            return function(self._encoding(X))

    @available_if(lambda self: self.monotone)
    def predict_latent(self, X: Table) -> Array:
        """The latent score g(x), of shape (n,). Only with ``monotone=True``."""
        return self._apply(partial(_one_score, self._fitted()[0]), X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags
