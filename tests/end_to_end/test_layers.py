"""Folders are the layers: imports point down them, and the reference stands alone."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest
from support import run_python

import popm

ROOT = Path(popm.__file__).parent
CORE = Path(__file__).parents[2] / "cpp"
# Top first. A folder may import from its own layer and from those below. A public module that is
# not a folder is a "function"; the loose private ones are the top and the bottom.
LAYERS = [
    "popm _released",
    "plots experiments",
    "_formula",
    "inference _io",
    "_estimators baselines",
    "_selection",
    "function metrics datasets targets",
    "_encoding",
    "_mle",
    "_penalised",
    "_solvers",
    "_families",
    "_predictors",
    "_data",
    "_backend",
    "_stored _typing _version",
    "reference",
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}
PARTS = {path.stem for path in ROOT.iterdir()} - {"__init__", "__pycache__", "py"}


# A migration that is called lies in its caller's layer. The others are reached by name alone.
CALLED = {"_released.files": "_io", "_released.estimators": "_estimators"}


def depth(part):
    is_function = part[0] != "_" and (ROOT / f"{part}.py").exists()
    return DEPTH["function" if is_function else part]


def part_of(module):
    """The part of popm that a dotted name lies in, or None if it lies outside."""
    package, _, rest = module.partition(".")
    first = CALLED.get(".".join(rest.split(".")[:2]), rest.partition(".")[0])
    return (first if first in PARTS else "popm") if package == "popm" else None


def imports(path):
    """Everything that a file imports, inside functions too."""
    package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def uses():
    graph = {}
    for path in ROOT.rglob("*.py"):
        name = part_of(".".join(path.relative_to(ROOT.parent).with_suffix("").parts))
        graph.setdefault(name, set()).update(set(map(part_of, imports(path))) - {None, name})
    return graph


def test_imports_point_down(uses):
    assert not [(a, b) for a, used in uses.items() for b in used if depth(b) < depth(a)]


def test_imports_within_a_layer_form_no_cycle(uses):
    assert list(TopologicalSorter(uses).static_order())  # a cycle raises


def test_few_private_modules_are_loose():
    assert len(list(ROOT.glob("_[a-z]*.py"))) <= 4


def test_only_one_module_imports_the_extension():
    extension = re.compile(r"popm\._backend\._(core|blas)\b")
    importers = [p.name for p in ROOT.rglob("*.py") if any(map(extension.match, imports(p)))]
    assert importers == ["native.py"]


def test_only_the_bindings_know_python():
    users = {p.parent.name for p in CORE.rglob("*.*") if "<pybind11/" in p.read_text("utf-8")}
    assert users == {"bindings"}


def test_the_reference_and_the_fast_path_share_nothing(uses):
    assert not uses["reference"]
    assert not [name for name, used in uses.items() if "reference" in used]


def test_a_fit_of_arrays_needs_no_frame_or_plot_library():
    result = run_python("""
        import sys
        absent = ["pandas", "polars", "formulaic", "matplotlib", "dask", "distributed"]
        sys.modules.update(dict.fromkeys(absent))
        import popm
        print(popm.ProportionalOdds().fit([[0], [1], [2], [3]], [0, 1, 0, 1]).converged_)
    """)
    assert result.stdout == "True\n", result.stderr


def test_tuning_and_formulas_are_imported_on_first_use():
    result = run_python("""
        import sys, popm
        heavy = {"sklearn.model_selection", "formulaic"}
        print(len(heavy & set(sys.modules)))
        from popm import *
        print(len(heavy & set(sys.modules)), AutoMembership.__name__, clm.__name__)
    """)
    assert result.stdout == "0\n2 AutoMembership clm\n", result.stderr
