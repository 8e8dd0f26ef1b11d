"""An estimator's state: its parameters and its fit, now and as earlier releases stored them."""

from inspect import signature
from typing import Any, ClassVar

from sklearn.base import BaseEstimator

from .._data.tables import realigned

# Values by attribute name.
State = dict[str, Any]


class Estimator(BaseEstimator):
    """The base of every estimator that can be stored."""

    # What a stored estimator that lacks a parameter takes to behave as it did, where that is not
    # the parameter's default.
    _when_absent: ClassVar[State] = {}

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store the constructor's arguments as they came, as scikit-learn asks."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _replace_fit(self, fit: State) -> None:
        """Swap in a new fit in one step, so that nothing can leave half of one behind."""
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = kept | fit | self._derived(fit)

    @classmethod
    def _derived(cls, fit: State) -> State:
        """The attributes that follow from the rest of a fit. Model files leave them out."""
        return {}

    @classmethod
    def _upgraded(cls, state: State) -> State:
        """The state from a pickle or a model file, with what later releases have added."""
        defaults = {name: p.default for name, p in signature(cls).parameters.items()}
        return defaults | cls._when_absent | state

    def __setstate__(self, state: State) -> None:
        super().__setstate__(self._upgraded({k: realigned(value) for k, value in state.items()}))
