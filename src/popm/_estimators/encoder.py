"""The transformer from a raw frame to numbers."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._backend import native
from .._data import check_parameters, check_same_order, check_target, check_weights
from .._data.columns.table import read_frame
from .._data.frames import require_in_memory
from .._data.parameters import random_generator
from .._encoding.encoding import Encoding
from .._encoding.fitting import fit_encoding
from .._selection.renumbered import TakesRenumbered
from .._selection.seen import checksum
from .._typing import Array, Table
from .base import also_y
from .state import Estimator, State


class FrameEncoder(TransformerMixin, TakesRenumbered, Estimator):
    """Turns a frame of numbers, text, categories, dates and gaps into finite numbers.

    Numbers pass through, with the median for a gap and a flag beside it. A category of up to 12
    levels gets a column for each. One of more levels gets each level's effect on the target; all
    such effects are fitted jointly, as random intercepts, so a rare level is shrunk towards 0 and
    an unseen one is 0. Free text gets scores from its hashed n-grams. Constant and identifier
    columns are dropped. Columns are matched by name, and records will do for a frame.

    `fit_transform` gives each row effects that were fitted without it, so a model trained on them
    cannot read the target from them. It therefore differs from `fit` followed by `transform`.
    Some outputs are collinear, so give a linear model after it a penalty.

    Parameters
    ----------
    classes : list, optional
        The classes from lowest to highest. Word labels need it.
    random_state : int or generator, default=0
        Seeds the folds, and the simulations that choose the effects and their variances.

    Attributes
    ----------
    columns_ : dict
        For each input column, what it was taken for and which outputs it feeds.
    n_features_in_ : int
    feature_names_in_ : array of str

    Examples
    --------
    >>> import pandas as pd
    >>> from popm import FrameEncoder
    >>> X = pd.DataFrame({"dose": [1.0, None, 3.0, 2.0], "arm": ["a", "b", "b", "a"]})
    >>> encoder = FrameEncoder().fit(X, [1, 2, 3, 1])
    >>> encoder.columns_["dose"]
    'number, 2 for a gap; gives dose, dose:missing'
    >>> encoder.transform(pd.DataFrame({"arm": ["b", "new"], "dose": [None, 4.0]}))
    array([[2. , 1. , 1. ],
           [4. , 0.5, 0. ]])
    """

    classes: Any = None
    random_state: Any = 0
    columns_: dict[str, str] = field(init=False)
    n_features_in_: int = field(init=False)
    feature_names_in_: Array = field(init=False)
    _encoding: Encoding = field(init=False)
    _seen: Array | None = None

    @also_y
    def fit(self, X: Table, Y: Table, sample_weight: Table = None, groups: Table = None) -> Self:
        """Learn the encoding. If this fails or is interrupted, the encoder stays as it was.

        Parameters
        ----------
        X : pandas, polars or Arrow table, or array, of shape (n, columns)
        Y : table of shape (n, K), or n labels
            Shares, percents or counts, lowest class first.
        sample_weight : array of shape (n,), optional
        groups : array of shape (n,), optional
            Pass it if new rows will come from new groups. A group's rows then share a fold.
        """
        self._fit(X, Y, sample_weight, groups)
        return self

    @also_y
    def fit_transform(
        self, X: Table, Y: Table, sample_weight: Table = None, groups: Table = None
    ) -> Array:
        """`fit`, and return these rows encoded, with each row's effects from the other folds."""
        return self._fit(X, Y, sample_weight, groups)

    def _fit(self, X: Table, Y: Table, sample_weight: Table, groups: Table) -> Array:
        check_parameters(vars(self))
        require_in_memory(Y=Y, sample_weight=sample_weight, groups=groups)
        frame, seed = read_frame(X), int(random_generator(self.random_state).integers(2**32))
        with native.fitting(None):
            target = check_target(Y, self._classes_in(self.classes, X, Y))
            weights = check_weights(sample_weight, len(frame))
            check_same_order(X=X, Y=Y, sample_weight=sample_weight, groups=groups)
            encoded = fit_encoding(frame, target.values, weights, groups, seed)
        encoding, present = encoded.encoding, np.ones(len(target.classes), dtype=bool)
        seen = checksum(target.values, weights, present) if encoding.supervised else None
        self._replace_fit({"_encoding": encoding, "_seen": seen})
        return encoded.matrix

    @classmethod
    def _derived(cls, fit: State) -> State:
        encoding = fit["_encoding"]
        derived = {"columns_": encoding.describe(), "n_features_in_": len(encoding.columns)}
        if encoding.named:
            names = [column.name for column in encoding.columns]
            derived["feature_names_in_"] = np.array(names, dtype=object)
        return derived

    def transform(self, X: Table) -> Array:
        """New rows encoded. Columns may come in any order, and further ones are ignored."""
        check_is_fitted(self)
        return self._encoding(X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The outputs' names, such as ``dose``, ``arm=b``, ``dose:missing`` or ``site:effect``."""
        check_is_fitted(self)
        encoding = self._encoding
        if input_features is not None:
            encoding = encoding.renamed([str(name) for name in input_features])
        return np.array(encoding.names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        return tags
