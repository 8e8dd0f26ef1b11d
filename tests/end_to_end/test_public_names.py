"""The API reference lists every public name."""

from pathlib import Path

import pytest

import popm

REFERENCE = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")


@pytest.mark.parametrize("module", ["", *popm._SUBMODULES])
def test_every_public_name_is_in_the_reference(module):
    names = (getattr(popm, module) if module else popm).__all__
    assert [name for name in names if f"`{name}`" not in REFERENCE] in ([], ["__version__"])
