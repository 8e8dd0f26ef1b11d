"""Draws the first table of docs/performance.md: `python -m benchmarks.chart`."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"


def main():
    table = (DOCS / "performance.md").read_text("utf-8").split("| Work | Peer |")[1]
    rows = [line.split(" | ") for line in table.split("\n\n")[0].splitlines()[2:]]
    names = [f"{cells[0][2:]}  /  {cells[1].replace('`', '').split(',')[0]}" for cells in rows]
    ratios = [float(re.search(r"[\d.]+", cells[-1])[0]) for cells in rows]
    figure = Figure(figsize=(9, 0.3 * len(rows) + 0.8), layout="constrained")
    ax = figure.subplots()
    colours = ["#31688e" if ratio >= 1 else "#d55e00" for ratio in ratios]
    bars = ax.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    ax.bar_label(bars, [f"{ratio:g}x" for ratio in ratios], padding=3)
    ax.set(xscale="log", xlim=(0.04, 6 * max(ratios)), xlabel="Times faster than the peer")
    ax.set_xticks([1, 10, 100], ["1", "10", "100"])
    ax.axvline(1, color="black", linewidth=0.8)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=90)


if __name__ == "__main__":
    main()
