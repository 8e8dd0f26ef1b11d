"""Axes, colours and legends. matplotlib is imported only when something is drawn."""

from typing import Any

import numpy as np

from .._typing import Array

INK = "#31688e"
GREY = "0.55"
SCALE = "viridis"
_MOST_IN_LEGEND = 12


def axes(ax: Any, height: float = 4.0, width: float = 6.8) -> Any:
    if ax is not None:
        if not hasattr(ax, "plot"):
            raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("popm.plots needs matplotlib; run `pip install matplotlib`") from error
    ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def level_ticks(ax: Any, levels: list[Any], room: float = 50) -> None:
    """Levels along the x axis, slanted if they have more letters than there is `room` for."""
    slanted = len(levels) * max(len(short(level)) for level in levels) > room
    turn = {"rotation": 40, "ha": "right"} if slanted else {}
    ax.set_xticks(range(len(levels)), [literal(short(level)) for level in levels], **turn)
    ax.set_xlim(-0.5, len(levels) - 0.5)


def short(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def some(count: int, most: int) -> Array:
    """The places of at most `most` rows, the same at each call."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def is_fit(model: Any) -> bool:
    return hasattr(model, "marginal_means")


def colours(count: int) -> Array:
    from matplotlib import colormaps

    return colormaps[SCALE](np.linspace(0.05, 0.9, count))  # the last yellows vanish on white


def literal(name: Any) -> str:
    """A user's text, safe from being read as mathematics."""
    return str(name).replace("$", r"\$")


def legend(ax: Any, handles: list[Any], labels: list[str]) -> None:
    """Beside the axes, highest class on top. Of many classes, an even selection."""
    shown = np.linspace(len(labels) - 1, 0, min(len(labels), _MOST_IN_LEGEND)).round().astype(int)
    ax.legend(
        [handles[at] for at in shown],
        [literal(labels[at]) for at in shown],
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
    )
