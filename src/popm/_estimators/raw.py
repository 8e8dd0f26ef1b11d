"""What the estimators that take raw frames share."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.utils.metaestimators import available_if

from .._backend import native
from .._data import check_parameters
from .._data import dask as _dask
from .._data.frames import is_lazy
from .._encoding import Encoding
from .._predictors.models import LatentModel, Model
from .._selection.auto.reading import encoded_lazily
from .._typing import Array, Table
from .base import WeightedEstimator
from .state import State


def _one_score(model: Model, X: Any) -> Array:
    if not isinstance(model, LatentModel) or len(scores := model.scores(X)) > 1:
        raise ValueError("this model was fitted with monotone=False; fit it again")
    return scores[0]


class RawFrameEstimator(WeightedEstimator):
    """Its model takes the outputs of `_encoding`, or X itself if that is None."""

    monotone: bool
    n_threads: int | None
    _encoding: Encoding | None = None
    _sampling: str = ""  # what a fit on Dask learned from a sample

    @classmethod
    def _derived(cls, fit: State) -> State:
        encoding = fit.get("_encoding")
        return {"columns_": {} if encoding is None else encoding.describe()}

    def _apply(self, function: Callable[[Any], Array], X: Table) -> Any:
        if self._encoding is None:
            return super()._apply(function, X)
        check_parameters({"n_threads": self.n_threads})
        if is_lazy(X):
            return _dask.predict(function, encoded_lazily(self._encoding, X), self.n_threads)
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
