"""The paper's Figure 1."""

import numpy as np
from matplotlib.figure import Figure

from ..baselines import Comparison
from ._problems import TrueModel


def draw_figure(problem: TrueModel, result: Comparison) -> Figure:
    """The cumulative links, beside box plots of the scores. The last row is the true model's."""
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
