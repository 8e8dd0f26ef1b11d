"""Model files. docs/model-files.md describes the format."""

import os
from typing import Any

from .._data import warn
from .atomic import replacing
from .container import pack, read_document
from .nodes import Invalid, Node


def _path(path: Any) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path must be a str or a pathlib.Path, not {type(path).__name__}")
    return os.fsdecode(path)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file, which `load` opens in this and every later release.

    The file holds JSON and arrays, and no pickle. It appears whole or not at all: if saving fails,
    an older file at `path` stays as it was. A kernel model's file holds training rows. Anything
    left out, such as a splitter of your own, draws a warning; prediction never needs it.

    Parameters
    ----------
    model : fitted estimator
        Any of popm's but `popm.baselines.MembershipForest`, or a ``Pipeline`` of them.
    path : str or path
        By custom it ends in ``.popm``.

    Raises
    ------
    TypeError
        For a forest, a subclass, another library's step, a result of `popm.clm`, or classes of a
        type that files cannot hold.
    sklearn.exceptions.NotFittedError

    Examples
    --------
    >>> import pathlib, popm, tempfile
    >>> model = popm.ProportionalOdds().fit([[0.0], [1.0]], [[8, 2], [3, 7]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     popm.save(model, pathlib.Path(folder, "model.popm"))
    ...     popm.load(pathlib.Path(folder, "model.popm")).predict([[1.0]]).round(2)
    array([[0.3, 0.7]])
    """
    from .schema import read_model, write_estimator  # slow to import

    name, notes = _path(path), list[str]()
    try:
        document = write_estimator(model, notes)
        read_model(Node(document, "model"))  # so that no file is written that would not load
        pieces = pack(document)
    except Invalid as error:
        raise ValueError(
            f"this model cannot be saved: {error}. If its attributes were changed, fit it again"
        ) from None
    for note in dict.fromkeys(notes):
        warn(note)
    with replacing(name) as file:
        file.writelines(pieces)


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted model that `save` wrote, with its parameters. No code from the file is run.

    Parameters
    ----------
    path : str or path

    Raises
    ------
    ValueError
        If the file is not a model file, or is cut short, altered, inconsistent, too large for
        memory, or in a newer format.

    Examples
    --------
    >>> import pathlib, popm, tempfile
    >>> model = popm.ProportionalOdds(link="probit").fit([[0.0], [1.0]], [[8, 2], [3, 7]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     popm.save(model, pathlib.Path(folder, "model.popm"))
    ...     popm.load(pathlib.Path(folder, "model.popm"))
    ProportionalOdds(link='probit')
    """
    from .._released.files import migrated
    from .schema import read_model

    name = _path(path)
    try:
        return read_model(migrated(*read_document(name)))
    except Invalid as error:
        raise ValueError(
            f"{name!r} is damaged: {error}. Get another copy, or save the model again"
        ) from None
