"""Checks that are too large or too long for the test suite. Needs glibc 2.33+ and 10 GiB."""

import ctypes
import gc
import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
from builds import require, run_parts
from workload import THREADED_ROWS, jobs

import popm
from popm._backend.native import core, threads
from popm._formula.results.estimates import _index_of
from popm._formula.sample.frame import _dtype_of

ROWS = 47_000  # its square is 2^31 and another 61 million
FITS = 10_000


def large_gram():
    """Rows on both sides of element 2^31, from the direct and the mirrored route."""
    X = np.random.default_rng(0).normal(size=(ROWS, 5)).astype(np.float32)
    crossing = 2**31 // ROWS
    index = np.r_[0:ROWS:997, crossing - 2 : crossing + 3, ROWS - 50 : ROWS]
    truth = np.exp(-0.2 * ((X[index, None].astype(float) - X) ** 2).sum(axis=2))
    features = core.Features(X, None, None, X, "rbf", 0.2, 0.0, 1)
    routes = {
        "kernels.rbf": lambda: popm.kernels.rbf(X, gamma=0.2),
        "mirrored": lambda: core.tabulate(features, "symmetric", True, threads()),
    }
    for name, route in routes.items():
        K = route()
        require(K.dtype == np.float32 and K.size > 2**31, "the matrix is not the one meant")
        error = max(np.abs(K[index] - truth).max(), np.abs(K[:, index].T - truth).max())
        # Reading it back takes the products beyond 2^31 as well.
        sums = core.multiply(core.Features(K, None), np.ones((1, ROWS)), threads())[0]
        print(f"{name}: {K.size:,} elements, largest error {error:.1e}", flush=True)
        require(error < 1e-7 and (K.diagonal() == 1).all(), "wrong kernel values")
        require(np.allclose(sums[index], truth.sum(axis=1), rtol=1e-7, atol=0), "wrong row sums")
        del K


class Mallinfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def usage():
    for indexes in (_index_of, _dtype_of):  # kept indexes also note their dead views
        indexes.cache_clear()
    gc.collect()
    time.sleep(0.2)  # the core's helper threads linger for a moment
    libc = ctypes.CDLL(None)
    libc.malloc_trim(0)  # freed pages would otherwise count as resident
    libc.mallinfo2.restype = Mallinfo
    heap = libc.mallinfo2().counts
    in_use = heap[4] + heap[7]  # hblkhd and uordblks
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    counts = [len(os.listdir(f"/proc/self/{name}")) for name in ("task", "fd")]
    return np.array([resident // 1024, in_use, sys.getallocatedblocks(), *counts])


def many_fits():
    rng = np.random.default_rng(0)

    def fit(times):
        # A frame notes up to 500 dead views of each column, so none is kept while memory is read.
        made = (jobs(rows, np.random.default_rng(0)) for rows in (200, THREADED_ROWS))
        small, large = (list(each.values()) for each in made)
        for turn in range(times):
            (large if turn % 101 == 0 else small)[turn % len(small)]()

    # First fill what fills once. A BLAS buffer is touched only when calls overlap, as long ones do.
    for model in (popm.ProportionalOdds(), popm.KernelProportionalOdds()):
        model.fit(rng.normal(size=(4000, 100)), rng.dirichlet([2, 2, 2], 4000))
    fit(FITS // 5)
    before = usage()
    fit(FITS)
    kibibytes, heap, blocks, tasks, descriptors = usage() - before
    print(
        f"growth over {FITS:,} fits: {kibibytes:+} KiB resident (from {before[0]:,}), "
        f"{heap:+,} bytes of heap, {blocks:+} Python blocks, {tasks:+} threads, "
        f"{descriptors:+} open files"
    )
    # The least that a fit could leak is one heap chunk, of 32 bytes.
    require(kibibytes < 1024 and heap < 8 * FITS and blocks < FITS / 10, "memory grew")
    require(tasks <= 0 and descriptors <= 0, "threads or files were left open")


if __name__ == "__main__":
    run_parts(__doc__, {"fits": many_fits, "gram": large_gram})
