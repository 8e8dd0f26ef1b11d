"""Redraws the pictures of docs/plots.md from its own code: python docs/images/make_plots.py"""

import io
import re
from pathlib import Path

from PIL import Image  # comes with matplotlib

HERE = Path(__file__).resolve().parent

if __name__ == "__main__":
    page, names = (HERE.parent / "plots.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    for name in re.findall(r"images/(\w+)\.png", page):
        full = io.BytesIO()
        names[name].figure.savefig(full, dpi=110)
        small = Image.open(full).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        small.save(HERE / f"{name}.png", optimize=True)
