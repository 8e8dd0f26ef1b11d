"""How near each kernel is to what this machine can do: `python -m benchmarks.limits`.

A limit is a simpler job, timed in turn with the kernel: filling its output, reading its input, or
doing its multiply-adds in registers. It needs GCC or Clang.
"""

import ctypes
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import popm
from popm._backend import native

from . import problems
from .timing import duration, header, race, row

# Multiplies and multiply-adds in the core's exp, and in one threshold of its likelihood.
EXP, THRESHOLD = 13, 27
KERNEL_EXP = 8 if native.core.active_isa() == "avx512" else EXP  # there, part is a table
OPERATIONS = 10**9


def peak_loops():
    source = Path(__file__).with_name("peak.cpp")
    flags = ["-std=c++17", "-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/peak.so"
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
        loops = ctypes.CDLL(library)
    loops.multiply_add.argtypes = ctypes.c_long, ctypes.c_double
    loops.add_up.argtypes = ctypes.c_long, np.ctypeslib.ndpointer(np.float64)
    return loops


def fill(pool, shape):
    out = np.empty(shape)
    list(pool.map(lambda half: half.fill(1.0), np.array_split(out, 2)))


def kernels(rng):
    """By name: the call, then its bytes read, multiply-adds and matrices filled."""
    work = {}
    for p in (7, 32, 128):
        call = partial(popm.kernels.rbf, *rng.normal(size=(2, 4000, p)))
        work[f"Gram, {p} features"] = call, 0, 4000**2 * (p + KERNEL_EXP), 1
    call = partial(popm.losses.cumulative_logit, *problems.latent_shares(10**6, 5))
    work["Likelihood"] = call, 56e6, 1e6 * (4 * THRESHOLD + EXP), 0
    X, Y = popm.datasets.make_paper_problem(104_000, random_state=0)
    call = partial(popm.KernelProportionalOdds().fit(X[:4000], Y[:4000]).predict_latent, X[4000:])
    work["Kernel predict"] = call, 0, 4e8 * (7 + KERNEL_EXP + 1), 0
    packed = rng.random(4000 * 4001 // 2)
    call = partial(native.core.multiply_packed, packed, rng.random((1, 4000)), 2)
    work["K times a vector, 4,000 rows"] = call, packed.nbytes, 0, 0
    return work


def main():
    popm.show_config()
    rng = np.random.default_rng(0)
    halves, work, loops = rng.random((2, 4_000_000)), kernels(rng), peak_loops()
    with ThreadPoolExecutor(2) as pool:
        *times, write, multiply, read = race(
            *(call for call, *_ in work.values()),
            lambda: fill(pool, (4000, 4000)),
            lambda: list(pool.map(loops.multiply_add, [OPERATIONS // 2] * 2, [0.5] * 2)),
            lambda: list(pool.map(loops.add_up, map(len, halves), halves)),
            ours=len(work) + 3,
            rounds=25,
            keep=lambda _: None,
            pick=min,  # a virtual machine now and then stalls on new pages
        )
    an_operation, a_byte = multiply.seconds / OPERATIONS, read.seconds / halves.nbytes
    print(f"{2e-9 / an_operation:.0f} GFLOP/s; reading {1e-9 / a_byte:.0f} GB/s; ", end="")
    print(f"filling a new 4,000 x 4,000 matrix {duration(write.seconds)}")
    header("Kernel", "Time", "Limit", "Set by", "Of the limit")
    for (name, (_, *amounts)), timed in zip(work.items(), times, strict=True):
        limits = np.multiply(amounts, [a_byte, an_operation, write.seconds])
        cause, share = (
            ("reading", "arithmetic", "filling")[limits.argmax()],
            limits.max() / timed.seconds,
        )
        row(name, duration(timed.seconds), duration(limits.max()), cause, f"{share:.0%}")


if __name__ == "__main__":
    main()
