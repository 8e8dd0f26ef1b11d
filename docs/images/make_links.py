"""Redraws the figure of docs/models.md from that page's examples.

python docs/images/make_links.py
"""

import re
from pathlib import Path

from matplotlib.figure import Figure

from popm import plots

HERE = Path(__file__).resolve().parent

if __name__ == "__main__":
    page, example = (HERE.parent / "models.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), example)
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for ax, name in zip(figure.subplots(1, 2), ("logistic", "learned"), strict=True):
        plots.link_curves(example[name], example["X"][300:], example["Y"][300:], ax=ax)
        ax.set_title(type(example[name]).__name__)
    figure.savefig(HERE / "learned_links.png", dpi=100)
