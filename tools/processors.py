"""Checks the core with other compilers and on other processors. For Linux on x86-64."""

import json
import os
import re
import sys
from functools import cache, partial

import builds
import numpy as np
from builds import require, run, run_parts
from threadpoolctl import threadpool_info

COMPILERS = {"gcc": "g++", "clang": "clang++"}
ROWS = 400  # emulation is slow
PORTABLE = ["baseline", "generic8", "scalar"]
# QEMU's processor models, and what each should be given.
MODELS = {
    "qemu64": PORTABLE,  # nothing beyond SSE3
    "max,-avx2": PORTABLE,
    "max,-fma": PORTABLE,
    "max,-xsave": PORTABLE,  # the system does not save AVX registers
    "max,-avx512f": ["avx2", *PORTABLE],
}


@cache
def package(name):
    return builds.package(name, CC=name, CXX=COMPILERS[name], POPM_WERROR=1)


@cache
def kernel_check(name):
    package(name)
    return builds.kernel_check(name, COMPILERS[name], objects=builds.package_objects(name))


def uses_avx(path):
    """Outside the trees' `with_avx2`, which is called only where AVX2 is in use."""
    code = run("objdump", "--disassemble", "--no-show-raw-insn", path, capture=True)
    functions = [each for each in code.split("\n\n") if "with_avx2" not in each.partition("\n")[0]]
    return any(re.search(r":\tv[a-z]", each) for each in functions)  # how VEX mnemonics start


def check_isolation(name):
    """AVX code must be reachable through its table alone: not by the linker, nor on loading."""
    for path in builds.package_objects(name):
        wide = path.stem in ("avx2", "avx512")
        require(uses_avx(path) == wide, f"{path} {'lacks' if wide else 'has'} AVX instructions")
        if path.parent.name == "isa":
            listing = ["--defined-only", "--extern-only", "--demangle", "--format=just-symbols"]
            shared = run("nm", *listing, path, capture=True).splitlines()
            require(shared == [f"popm::{path.stem}_table"], f"{path} exports {shared}")
            sections = run("objdump", "--section-headers", path, capture=True)
            require(not re.search("init_array|ctors", sections), f"{path} runs code on loading")
    print("AVX code stays inside its own objects", flush=True)


def fits(library, *emulator, isa, **environment):
    command = [*emulator, sys.executable, "-W", "error", "tools/workload.py", ROWS]
    lines = run(*command, capture=True, PYTHONPATH=library, **environment).splitlines()
    require(f"instruction set: {isa} " in lines[1], f"expected {isa}: {lines[1]}")
    print(*lines[:2], sep="; ", flush=True)
    return json.loads(lines[-1])


def require_same(first, second):
    unlike = [job for job in first if not np.allclose(first[job], second[job], 1e-4, 1e-5)]
    require(not unlike, f"fits differ: {unlike}")


def compiler(name):
    run(kernel_check(name))
    check_isolation(name)
    first, *others = (fits(package(name), isa=isa, POPM_ISA=isa) for isa in PORTABLE)
    for other in others:
        require_same(first, other)


def without_avx():
    program = kernel_check("gcc")
    for model, expected in MODELS.items():
        chosen = run("qemu-x86_64", "-cpu", model, program, "--list", capture=True).split()[2:]
        require(chosen == expected, f"{model} is given {chosen}")
    run("qemu-x86_64", "-cpu", "qemu64", program)


def nehalem():
    """Whole fits without AVX. numpy needs SSE4.2, so this is the oldest that Python can use."""
    forced = os.environ.get("OPENBLAS_CORETYPE")
    openblas = any(pool["internal_api"] == "openblas" for pool in threadpool_info())
    require(not (forced and openblas), f"OPENBLAS_CORETYPE={forced} would crash numpy on a Nehalem")
    library = package("gcc")
    emulated = fits(library, "qemu-x86_64", "-cpu", "Nehalem", isa="baseline")
    # On the same BLAS kernels, since their float32 rounding steers trees and text.
    same_blas = {"POPM_ISA": "scalar", "OPENBLAS_CORETYPE": "Nehalem"}
    require_same(emulated, fits(library, isa="scalar", **same_blas))


def aarch64():
    program = builds.kernel_check("aarch64", "aarch64-linux-gnu-g++")
    run("qemu-aarch64", "-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu", program)


if __name__ == "__main__":
    parts = {name: partial(compiler, name) for name in COMPILERS}
    parts |= {"no-avx": without_avx, "aarch64": aarch64, "nehalem": nehalem}
    run_parts(__doc__, parts)
