"""An estimator's state: its parameters and its fit."""

from typing import Any

from sklearn.base import BaseEstimator

from .._data.tables import realigned
from .._released.estimators import upgraded
from .._stored import VERSION, blank, name_of, packed, unpacked

# Values by attribute name.
State = dict[str, Any]


class Estimator(BaseEstimator):
    """The base of every estimator that can be stored."""

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store the constructor's arguments as they came, as scikit-learn asks."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _replace_fit(self, fit: State) -> None:
        """Swap in a new fit in one step, so that nothing can leave half of one behind."""
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        kept.pop("_words_hidden", None)  # what a clone knows of its maker holds for one fit
        self.__dict__ = kept | fit | self._derived(fit)

    @classmethod
    def _derived(cls, fit: State) -> State:
        """The attributes that follow from the rest of a fit. Model files leave them out."""
        return {}

    def __reduce__(self) -> Any:
        state = {name: packed(value) for name, value in vars(self).items()}
        if name := name_of(type(self)):
            return blank, (name, VERSION), state
        return object.__new__, (type(self),), state

    def __setstate__(self, state: State) -> None:
        # Earlier releases pickled the parts themselves, and some of those are retired.
        state = {name: unpacked(packed(realigned(value))) for name, value in state.items()}
        super().__setstate__(upgraded(type(self), state))
