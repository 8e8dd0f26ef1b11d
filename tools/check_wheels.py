"""Installs popm as users do, in clean environments outside the checkout, and runs it there.

The environments are kept for the next run, in $POPM_ENVIRONMENTS or else the user's cache folder.
Remove that folder to pick up newer dependencies. $POPM_EXAMPLE names a script to run in place of
the README's examples.
"""

import hashlib
import os
import re
import shutil
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from functools import cache, partial
from pathlib import Path

import wheels
from builds import ROOT, require, run, run_parts

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
KEPT = Path(os.environ.get("POPM_ENVIRONMENTS") or Path.home() / ".cache/popm-environments")
VERSIONS = ("3.11", "3.12", "3.13")

sdist = cache(wheels.sdist)


def oldest(requirements):
    return [requirement.replace(">=", "==") for requirement in requirements]


def interpreter(version):
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    found = next(pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}"))
    require(found, f"Python {version} is neither in pyenv nor on the path")
    return found


def install(python, *what):
    run(*wheels.PIP, "--python", python, "install", "--no-compile", *what, cwd=KEPT)


def environment(version, requirements=()):
    """A Python with `requirements` and without popm."""
    folder = KEPT / f"{version}-{hashlib.sha256(repr(requirements).encode()).hexdigest()[:8]}"
    python = folder / "bin/python"
    if not python.exists():
        run(interpreter(version), "-m", "venv", "--without-pip", folder)
    run(*wheels.PIP, "--quiet", "--python", python, "uninstall", "--yes", "popm", cwd=KEPT)
    if requirements:
        install(python, "--only-binary", ":all:", *requirements)
    return python


def example():
    if script := os.environ.get("POPM_EXAMPLE"):
        return Path(script).read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    require(blocks, "README.md has no Python example")
    return "\n".join(blocks)


def run_example(python):
    report = (
        "import sys, popm, sklearn; assert popm.__file__.startswith(sys.prefix); "
        "popm.show_config(); print('scikit-learn', sklearn.__version__)"
    )
    with tempfile.TemporaryDirectory() as folder:
        run(python, "-I", "-c", report, cwd=folder)
        run(python, "-I", "-W", "error", "-c", example(), cwd=folder, capture=True)


def inspect(wheel):
    with zipfile.ZipFile(wheel) as archive:
        contents = {name: archive.read(name) for name in archive.namelist() if name[-1] != "/"}
    shipped = {name for name in contents if name.startswith("popm/")}
    compiled = {name for name in shipped if name.endswith(".so")}
    expected = {
        path.relative_to(ROOT / "src").as_posix()
        for path in wheels.sources()
        if path.is_relative_to(ROOT / "src") and path.suffix != ".pyx"
    }
    require(shipped - compiled == expected, f"files differ: {(shipped - compiled) ^ expected}")
    typing = {"popm/py.typed", *(name.split(".")[0] + ".pyi" for name in compiled)}
    require(compiled and typing <= shipped, f"missing from the wheel: {typing - shipped}")
    require(not any(".libs/" in name for name in contents), "a library was bundled")
    places = (ROOT, Path.home(), tempfile.gettempdir(), sys.base_prefix)
    for name, data in contents.items():
        traces = [f"{place}/" for place in places]
        traces += ["site-packages", ".debug_"] if name in compiled else []
        found = [trace for trace in traces if trace.encode() in data]
        require(not found, f"{name} holds traces of the build: {found}")
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.2f} MB, typed, no build paths", flush=True)


def from_wheel(version, requirements=()):
    wheel = wheels.wheel(interpreter(version), sdist())
    inspect(wheel)
    python = environment(version, requirements)
    install(python, wheel)
    run_example(python)
    return python


def from_sdist():
    """Built by the oldest tools against the oldest scipy, and run on the newest scipy."""
    python = environment("3.12")
    with tempfile.NamedTemporaryFile("w") as pins:
        print(*oldest(PROJECT["build-system"]["requires"]), sep="\n", file=pins, flush=True)
        install(python, wheels.REBUILD, "--build-constraint", pins.name, sdist())
    run_example(python)


def from_git():
    """This sees committed files only."""
    python = environment(VERSIONS[0])
    install(python, f"git+{ROOT.as_uri()}")
    run_example(python)


def tests_on(version, requirements):
    """The sdist's tests, on the wheel."""
    python = from_wheel(version, [*requirements, *PROJECT["dependency-groups"]["test"]])
    with tempfile.TemporaryDirectory() as folder, tarfile.open(sdist()) as archive:
        archive.extractall(folder, filter="data")
        run(python, "-m", "pytest", "-q", "-n", 2, "tests", cwd=next(Path(folder).iterdir()))


if __name__ == "__main__":
    KEPT.mkdir(parents=True, exist_ok=True)
    floors = oldest(PROJECT["project"]["dependencies"])
    parts = {version: partial(from_wheel, version) for version in VERSIONS} | {
        "oldest": partial(from_wheel, "3.12", floors),
        "sdist": from_sdist,
        "git": from_git,
        # Recent pyarrow needs numpy 2, but does not tell pip.
        "tests-oldest": partial(tests_on, VERSIONS[0], [*floors, "pyarrow<21"]),
        "tests-newest": partial(tests_on, VERSIONS[-1], []),
    }
    run_parts(__doc__, parts)
