"""Every example in the manual runs, and every link in it leads somewhere."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from urllib.parse import unquote

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SCRIPTS = sorted(ROOT.glob("examples/*.py"))
ARGUMENTS = {"report.py": ["output"]}

FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.M | re.S)
LINK = re.compile(r'\]\(([^)\s]+)[^)]*\)|\b(?:src|href)="([^"]+)"|^\[[^\]^]+\]: +(\S+)', re.M)


def program(page):
    """A page's Python blocks as one script, each line at its number in the page."""
    lines = []
    for block in FENCE.finditer(page):
        if block[2] == "python":
            lines += [""] * (page.count("\n", 0, block.start(3)) - len(lines))
            lines += textwrap.dedent(block[3]).splitlines()
    return "\n".join(lines)


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ +(.*?) *$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for found in LINK.finditer(re.sub(r"`[^`\n]*`|\$\$.*?\$\$", "", prose(page), flags=re.S)):
        link = found[found.lastindex]
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (
            anchor and target.suffix == ".md" and anchor not in anchors(target)
        ):
            yield link


def run(script, folder, *arguments):
    # A headless backend warns on plt.show(), which a reader's would not.
    filters = ["-W", "error", "-W", "ignore:FigureCanvasAgg is non-interactive"]
    done = subprocess.run(
        [sys.executable, *filters, script, *arguments],
        cwd=folder,
        env=os.environ | {"MPLBACKEND": "Agg"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def name(path):
    return path.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [p for p in PAGES if program(p.read_text("utf-8"))], ids=name)
def test_examples_in_a_page_run(page, tmp_path):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(program(page.read_text("utf-8")), "utf-8")
    run(script, tmp_path)


@pytest.mark.parametrize("script", SCRIPTS, ids=name)
def test_script_runs_and_shows_something(script, tmp_path):
    output = run(script, tmp_path, *ARGUMENTS.get(script.name, []))
    assert output or any(tmp_path.iterdir())


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    assert not list(broken_links(page))


def test_a_faulty_page_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`\n[good](page.md#a-title) [far](https://example.org) `f[0](x)`\n"
        "[bad](none.md) ![bad](none.png) [bad](#none)\n"
        "```python\nimport warnings\n```\n"
        "```sh\nmake\n```\n"
        "- item\n  ```python\n  warnings.warn('old')\n  ```\n"
    )
    assert list(broken_links(page)) == ["none.md", "none.png", "#none"]
    (tmp_path / "page.py").write_text(program(page.read_text()))
    with pytest.raises(AssertionError, match=r"(?s)line 12.*UserWarning: old"):
        run("page.py", tmp_path)
