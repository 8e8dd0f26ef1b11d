"""Side builds of the native core, under build/. They leave the one in src/ alone."""

import argparse
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"


def run(*command, cwd=ROOT, capture=False, **environment):
    """Run a command with extra environment variables, and stop if it fails."""
    words = [str(word) for word in command]
    if not shutil.which(words[0]):
        sys.exit(f"{words[0]} is not installed; docs/building.md lists what each check needs")
    done = subprocess.run(
        words,
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE if capture else None,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{done.stdout or ''}failed with status {done.returncode}: {shlex.join(words)}")
    return done.stdout


def require(holds, problem):
    if not holds:
        sys.exit(f"failed: {problem}")


def is_stale(product, sources):
    return not product.exists() or any(
        source.stat().st_mtime > product.stat().st_mtime for source in sources
    )


def run_parts(description, parts):
    """Run the parts that the command line names, or else all."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("part", nargs="*", help=f"any of: {', '.join(parts)}")
    chosen = parser.parse_args().part or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"no part named {', '.join(unknown)}; choose from {', '.join(parts)}")
    for name in chosen:
        print(f"== {name}", flush=True)
        parts[name]()
    print(f"passed: {', '.join(chosen)}")


def package(name, **environment):
    """Build the whole package through setup.py. Returns the folder for PYTHONPATH."""
    folder = BUILD / name
    for copy in folder.glob("lib/**/*.py"):
        copy.unlink()  # setuptools would keep those of modules that are gone
    places = ["--build-lib", folder / "lib", "--build-temp", folder / "objects"]
    run(sys.executable, "setup.py", "--quiet", "build", *places, POPM_GENERIC8=1, **environment)
    return folder / "lib"


def package_objects(name):
    """The object files of a `package` build that do not need Python."""
    found = (BUILD / name / "objects").rglob("*.o")
    return sorted(path for path in found if path.stem not in ("bindings", "_blas"))


def kernel_check(name, compiler, flags=(), objects=None):
    """Build tests/native with the flags of setup.py, on `objects` or on a core of its own."""
    recipe = runpy.run_path(str(ROOT / "setup.py"))
    target = run(compiler, "-dumpmachine", capture=True)
    common = [compiler, *recipe["cpp_flags"](msvc=False), "-Werror", "-DPOPM_GENERIC8", *flags]
    headers = [ROOT / "setup.py", *ROOT.glob("cpp/**/*.h"), *ROOT.glob("tests/native/*.h")]
    sources = list(ROOT.glob("tests/native/*.cpp"))
    if objects is None:
        names = recipe["instruction_sets"](target, generic8=True)
        sources += [ROOT / f"cpp/isa/{isa}.cpp" for isa in names]
        sources += [p for p in ROOT.glob("cpp/*/*.cpp") if p.parent.name not in ("bindings", "isa")]

    def compile_one(source):
        product = BUILD / name / "check" / source.relative_to(ROOT).with_suffix(".o")
        if is_stale(product, [source, *headers]):
            product.parent.mkdir(parents=True, exist_ok=True)
            own = recipe["isa_flags"](source, target)
            run(*common, *own, "-iquote", "cpp", "-c", source, "-o", product)
        return product

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        compiled = list(pool.map(compile_one, sources))
    program = BUILD / name / "check_kernels"
    run(compiler, "-pthread", *flags, *compiled, *(objects or []), "-o", program)
    return program
