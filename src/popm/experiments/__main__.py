"""Runs the paper's experiment, prints its table and draws its Figure 1."""

import argparse
import inspect
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from .._backend.native import threads
from ..baselines import Comparison
from ._run import METHODS, PROBLEMS, TrueModel, run_experiment

_NUMBERS = {
    "train_rows": "rows to fit on",
    "validation_rows": "rows to tune on",
    "test_rows": "rows to score on",
    "repetitions": "how many times to draw new rows",
    "precision": "the Dirichlet's s; higher means less noise",
    "random_state": "the seed",
}


def _parser() -> argparse.ArgumentParser:
    style = argparse.ArgumentDefaultsHelpFormatter
    parser = argparse.ArgumentParser(
        "python -m popm.experiments", description=__doc__, formatter_class=style
    )
    add, defaults = parser.add_argument, inspect.signature(run_experiment).parameters
    add("--problem", choices=PROBLEMS, default="paper", help="the latent score and links")
    add("--methods", choices=METHODS, nargs="+", default=list(METHODS), help="what to compare")
    for name, meaning in _NUMBERS.items():
        kind = float if name == "precision" else int
        flag = "--" + name.replace("_", "-")
        add(flag, type=kind, default=defaults[name].default, metavar="N", help=meaning)
    add("--n-jobs", type=int, default=min(threads(), 4), metavar="N", help="processes to use")
    add("--figure", type=Path, default="figure1.png", help="a .png, .pdf or .svg file to write")
    return parser


def _wins(result: Comparison) -> str:
    """The first method against each other one, repetition by repetition."""
    first, *others = result.names[:-1]
    counts = (result.scores[0] < result.scores[1:-1]).sum(axis=1)
    each = ", ".join(f"{name} in {count}" for name, count in zip(others, counts, strict=True))
    return f"Of {result.scores.shape[1]} repetitions, {first} beat {each}."


def draw_figure(problem: TrueModel, result: Comparison) -> Any:
    """The cumulative links, beside box plots of the scores. The last row is the true model's."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    links, boxes = figure.subplots(1, 2, width_ratios=(2, 3))

    u = np.linspace(-3, 10, 400)
    curves = [*(link(u) for link in problem.links), np.ones_like(u)]
    for k, curve in enumerate(curves, 1):
        links.plot(u, curve, label=rf"$\bar h_{k}$")
    links.set(title="(a) Cumulative links", xlabel="latent score", ylabel="cumulative share")
    links.legend(loc="lower left", frameon=False)

    methods = result.names[:-1]
    boxes.boxplot(result.scores[:-1].T, medianprops={"color": "C0", "linewidth": 2})
    boxes.set_xticks(np.arange(len(methods)) + 1, methods)
    floor = float(np.median(result.scores[-1]))
    boxes.axhline(floor, color="grey", linestyle="--")
    boxes.annotate(result.names[-1], (0.5, floor), (4, -12), textcoords="offset points")
    boxes.set(
        title=f"(b) Test error in {result.scores.shape[1]} repetitions",
        ylabel=f"{result.measure} (lower is better)",
        ylim=(0, None),
    )
    for axes in (links, boxes):
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = vars(parser.parse_args(arguments))
    path = options.pop("figure")
    if path.suffix.lower() not in (".png", ".pdf", ".svg") or not path.parent.is_dir():
        parser.error(f"--figure must be a .png, .pdf or .svg file in an existing folder: {path}")
    try:
        result = run_experiment(**options, verbose=True)
    except ValueError as error:
        parser.error(str(error))
    print(result)
    if len(result.names) > 2:
        print(_wins(result))
    if find_spec("matplotlib") is None:
        print("No figure was drawn: install matplotlib for that.")
        return
    draw_figure(PROBLEMS[options["problem"]], result).savefig(path, dpi=120)
    print(f"The figure is in {path}")


if __name__ == "__main__":
    main()
