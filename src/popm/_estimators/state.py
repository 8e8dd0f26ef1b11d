"""An estimator's state: its parameters and its fit."""

from dataclasses import Field, field, make_dataclass
from inspect import get_annotations
from typing import Any, dataclass_transform

from sklearn.base import BaseEstimator

from .._data.tables import realigned
from .._released.estimators import upgraded
from .._stored import VERSION, blank, name_of, packed, unpacked

# Values by attribute name.
State = dict[str, Any]


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
class Estimator(BaseEstimator):
    """The base of every estimator that can be stored.

    Parameters and fitted attributes are declared as a dataclass's fields are, and are inherited.
    """

    def __init_subclass__(cls, **requests: Any) -> None:
        """Only the constructor is a dataclass's: Dask would compare and copy one by its fields."""
        super().__init_subclass__(**requests)
        for name in [name for name, value in vars(cls).items() if isinstance(value, Field)]:
            delattr(cls, name)
        if cls.__module__.startswith("popm.") and "__init__" not in vars(cls):
            hints: dict[str, Any] = {}
            for base in cls.__mro__[: cls.__mro__.index(Estimator)]:
                hints |= get_annotations(base) | hints
            names = [name for name in hints if "_" not in (name[0], name[-1])]
            parameters = [(name, hints[name], getattr(cls, name)) for name in names]
            made = make_dataclass(cls.__name__, parameters, kw_only=True)
            cls.__init__ = made.__init__  # type: ignore[method-assign, misc]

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
