"""The command line of the experiment."""

import argparse
import inspect
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from .._backend.native import threads
from ..baselines import Comparison
from ._problems import PROBLEMS
from ._run import METHODS, run_experiment

_NUMBERS = {
    "train_rows": "rows to fit on",
    "validation_rows": "rows to tune on",
    "test_rows": "rows to score on",
    "repetitions": "how many times to draw new rows",
    "precision": "the Dirichlet's s; higher means less noise",
    "random_state": "the seed",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m popm.experiments",
        description="Rerun the paper's experiment, print its table and draw its Figure 1.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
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
    from ._figure import draw_figure

    draw_figure(PROBLEMS[options["problem"]], result).savefig(path, dpi=120)
    print(f"The figure is in {path}")
