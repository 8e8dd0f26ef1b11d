"""Runs the core under GCC's sanitizers. For Linux."""

import platform
import sys
import tempfile
from functools import cache
from pathlib import Path

import builds
from builds import require, run, run_parts

# Setting these also drops Python's -fwrapv, which would hide signed overflow.
ADDRESS = [
    "-g1",
    "-fno-omit-frame-pointer",
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
    "-D_GLIBCXX_ASSERTIONS",
]
THREAD = ["-g1", "-fsanitize=thread"]


def runtime(name):
    return run("g++", f"-print-file-name={name}", capture=True).strip()


@cache
def package():
    return builds.package("address", CC="gcc", CXX="g++", CXXFLAGS=" ".join(ADDRESS))


def kernels():
    """The check without Python, where leaks can be seen too."""
    package()
    run(builds.kernel_check("address", "g++", ADDRESS, builds.package_objects("address")))


def tests():
    # ASan has to find __cxa_throw on starting.
    runtimes = [runtime("libasan.so"), runtime("libstdc++.so")]
    with tempfile.TemporaryDirectory() as folder:
        # Reports go to files, because pytest and subprocesses would swallow them.
        environment = {
            "PYTHONPATH": package(),
            "LD_PRELOAD": " ".join(runtimes),
            "ASAN_OPTIONS": f"detect_leaks=0:allocator_may_return_null=1:log_path={folder}/asan",
            "UBSAN_OPTIONS": f"print_stacktrace=1:log_path={folder}/ubsan",
        }
        loaded = "import popm._backend._core as core; print(core.__file__)"
        where = run(sys.executable, "-c", loaded, capture=True, **environment)
        require(where.startswith(str(package())), f"the tests would load {where}")
        # ASan reserves terabytes of addresses, so it cannot start under a cap on them.
        chosen = ["tests", "--ignore=tests/backend/test_limits.py"]
        try:
            run(sys.executable, "-m", "pytest", "-q", "-n", 2, *chosen, **environment)
        finally:
            reports = "".join(path.read_text() for path in Path(folder).iterdir())
            print(reports, end="")
        require("ERROR:" not in reports and "runtime error" not in reports, "see the reports above")


def threads():
    """The kernels without Python, then whole fits."""
    library = builds.package("thread", CC="gcc", CXX="g++", CXXFLAGS=" ".join(THREAD))
    program = builds.kernel_check("thread", "g++", THREAD, builds.package_objects("thread"))
    # Older TSan runtimes cannot start where addresses are randomised widely.
    fixed = ["setarch", platform.machine(), "--addr-no-randomize"]
    run(*fixed, program)
    preloaded = [*fixed, "env", f"LD_PRELOAD={runtime('libtsan.so')}", sys.executable]
    # TSan cannot see the locks inside OpenBLAS or Arrow's allocator.
    quiet = {"OPENBLAS_NUM_THREADS": 1, "ARROW_DEFAULT_MEMORY_POOL": "system"}
    run(*preloaded, "tools/workload.py", capture=True, PYTHONPATH=library, **quiet)


if __name__ == "__main__":
    run_parts(__doc__, {"kernels": kernels, "threads": threads, "tests": tests})
