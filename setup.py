"""Builds the native core.

Each file in cpp/isa is compiled for its own instruction set. Each other folder is one unit, so the
private names of its files must differ.

Environment: POPM_WERROR=1 makes warnings errors; POPM_GENERIC8=1 adds 8-lane kernels
that run on any processor, to test the width of AVX-512. Flags for the core go in CXXFLAGS.
"""

import os
import re
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pybind11
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ISA_FLAGS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mfma"],
    "generic8": ["-Wno-psabi"],
}
GENERIC8 = os.environ.get("POPM_GENERIC8") == "1"
WERROR = os.environ.get("POPM_WERROR") == "1"


def files(pattern):
    return sorted(path.as_posix() for path in Path("cpp").glob(pattern))


def instruction_sets(target, generic8):
    """Those that cpp/runtime/dispatch.cpp expects from GCC and Clang."""
    x86 = ["avx2", "avx512"] if re.search("x86_64|amd64|universal2", target) else []
    return ["scalar", "baseline", *x86, *(["generic8"] if generic8 else [])]


def isa_flags(source, target):
    flags = ISA_FLAGS.get(Path(source).stem, [])
    if "universal2" in target or "arm64" in target:  # macOS may compile for two processors at once
        return [part for flag in flags for part in ("-Xarch_x86_64", flag)]
    return flags


def optimisation(source, target):
    """Less of it for code that takes long to compile, and seldom runs for long."""
    name = Path(source).stem
    if name == "scalar":  # GCC and Clang choose these kernels only when told to
        return ["-O1"]
    if name == "bindings":
        return ["-O2", "-ftree-vectorize"]
    if name == "baseline" and re.search("x86_64|amd64", target):  # for processors before 2013
        return ["-O2"]
    return []


def cpp_flags(msvc):
    if msvc:
        return ["/std:c++17", "/O2", "/EHsc", "/bigobj"]
    # These come after CXXFLAGS and overrule them: exp is wrong if sums may be reordered.
    flags = ["-std=c++17", "-O3", "-fno-fast-math", "-ffp-contract=fast", "-fno-math-errno"]
    flags += ["-fvisibility=hidden", "-pthread", "-isystem", pybind11.get_include()]
    flags += ["-Wall", "-Wextra", "-Wshadow"]
    return flags + (["-Werror"] if WERROR else [])


class BuildCore(build_ext):
    def build_extension(self, ext):
        msvc = self.compiler.compiler_type == "msvc"
        # Debug records would carry the builder's paths into the wheel.
        given = os.environ.get("CXXFLAGS" if ext.language == "c++" else "CFLAGS", "")
        quiet = [] if msvc or re.search(r"(^|\s)-g", given) else ["-g0"]
        ext.extra_compile_args = quiet
        if ext.name == "popm._backend._core":
            ext.extra_compile_args = quiet + cpp_flags(msvc)
            ext.extra_link_args = [] if msvc else ["-pthread"]
            ext.sources, ext.extra_objects = [], self.compile_core(ext, msvc)
        super().build_extension(ext)

    def compile_core(self, ext, msvc):
        target = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
        names = ["scalar"] if msvc else instruction_sets(target, GENERIC8)

        def compile_one(source):
            own = [] if msvc else isa_flags(source, target) + optimisation(source, target)
            return self.compiler.compile(
                [source],
                output_dir=self.build_temp,
                macros=ext.define_macros,
                extra_postargs=ext.extra_compile_args + own,
                include_dirs=[".", pybind11.get_include()],
            )[0]

        def as_one_unit(folder):
            unit = Path(self.build_temp, f"{folder}.cpp")
            unit.parent.mkdir(parents=True, exist_ok=True)
            unit.write_text("".join(f'#include "{s}"\n' for s in files(f"{folder}/*.cpp")))
            return str(unit)

        # Headers cost a unit more than most files do, and pybind11's ten seconds.
        folders = sorted({Path(source).parent.name for source in files("*/*.cpp")} - {"isa"})
        sources = [*map(as_one_unit, folders), *(f"cpp/isa/{name}.cpp" for name in names)]
        with ThreadPoolExecutor(1 if msvc else os.cpu_count()) as pool:
            return list(pool.map(compile_one, sources))


if __name__ == "__main__":  # tools/builds.py reads the flags above
    core = Extension(
        "popm._backend._core",
        files("*/*.cpp"),
        depends=files("**/*.h") + files("**/*.cpp"),
        define_macros=[("POPM_GENERIC8", "1")] if GENERIC8 else [],
        language="c++",
    )
    blas = Extension("popm._backend._blas", ["src/popm/_backend/_blas.pyx"])
    bridge = cythonize([blas], build_dir="build/cython")
    setup(ext_modules=[core, *bridge], cmdclass={"build_ext": BuildCore})
