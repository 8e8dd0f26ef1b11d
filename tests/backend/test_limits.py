"""Running out of memory, threads or BLAS integers gives an exception: no crash and no hang.

Each case runs in a process of its own, most with a cap on its address space.
"""

import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")

PRELUDE = '''
import resource
from contextlib import contextmanager

import numpy as np
import pytest

import popm
from popm._backend.native import core

rng = np.random.default_rng(0)

def table(rows, features=4):
    return rng.normal(size=(rows, features)), rng.dirichlet([2, 2, 2], rows)

@contextmanager
def room(mebibytes):
    """Lets the address space grow by this much."""
    with open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + mebibytes * 2**20, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
'''


def run(code):
    # The time limit only turns a hang into a failure.
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", PRELUDE + textwrap.dedent(code)],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr


def test_a_thread_that_cannot_start_is_an_error_and_the_next_call_works():
    run("""
        X, _ = table(2000)
        features = core.Features(X, None, None, X, "rbf", 1.0, 0.0, 1)
        coef = np.ones((1, len(X)))
        alone = core.multiply(features, coef, 1)
        for mebibytes in (1, 20):  # no stack fits; then a few do, and those threads are at work
            with room(mebibytes), pytest.raises(RuntimeError, match="start a thread.*n_threads"):
                core.multiply(features, coef, 16)
        assert np.array_equal(core.multiply(features, coef, 16), alone)
    """)


def test_a_failed_allocation_in_the_core_is_a_memory_error():
    run("""
        centres = np.zeros((2**24, 1))
        wide = core.Features(centres.T, None)
        with room(200):
            with pytest.raises(MemoryError, match="bad_alloc"):  # with the GIL
                core.Features(centres[:1], None, None, centres, "rbf", 1.0, 0.0, 1)
            with pytest.raises(MemoryError, match="bad_alloc"):  # without it
                core.multiply_transposed(wide, np.ones((1, 1)), 2)
            with pytest.raises(MemoryError, match="Unable to allocate"):  # numpy's, for the result
                core.moments(centres.T, None, None, 2)
    """)


def test_work_beyond_a_cap_is_refused_and_the_remedy_fits():
    run("""
        X, Y = table(20_000)
        with room(700):
            with pytest.raises(ValueError, match=r"20,000 rows needs about .* GiB.*n_components"):
                popm.KernelProportionalOdds(n_components=None).fit(X, Y)
            with pytest.raises(ValueError, match=r"landmarks needs about .* GiB.*n_components"):
                popm.KernelProportionalOdds(n_components=15_000).fit(X, Y)
            with pytest.raises(ValueError, match=r"needs about 3.0 GiB.*blocks of rows"):
                popm.kernels.rbf(X)
            model = popm.KernelProportionalOdds(n_components=100, n_threads=2, random_state=0)
            assert model.fit(X, Y).converged_
    """)


def test_prediction_never_holds_the_gram_matrix():
    run("""
        model = popm.KernelProportionalOdds(n_threads=1).fit(*table(1000))
        X, _ = table(50_000)  # its Gram matrix would take 381 MiB
        with room(32):
            shares = model.predict(X)
        assert np.allclose(shares[-5:], model.predict(X[-5:]), rtol=0, atol=1e-12)
    """)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        ("ProportionalOdds(n_threads=2)", (8000, 60)),
        ("KernelProportionalOdds(n_threads=2)", (1000, 4)),
        ("KernelProportionalOdds(n_threads=2, n_components=150, random_state=0)", (3000, 4)),
    ],
    ids=["linear", "exact", "landmarks"],
)
def test_under_any_cap_a_fit_is_right_or_raises(model, shape):
    """OpenBLAS maps a buffer for each thread that calls it, and never returns if it cannot."""
    run(f"""
        X, Y = table(*{shape})
        predictions, refusals = [], 0
        # The second round meets buffers and heaps that the first has left behind.
        for mebibytes in 2 * [1, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 320, 1024]:
            model = popm.{model}
            try:
                with room(mebibytes):
                    model.fit(X, Y)
                predictions.append(model.predict(X[:20]))
            except (MemoryError, RuntimeError) as error:
                assert isinstance(error, MemoryError) or "start a thread" in str(error), error
                assert not hasattr(model, "classes_")
                refusals += 1
        uncapped = model.fit(X, Y).predict(X[:20])
        assert refusals and predictions
        assert all(np.array_equal(shares, uncapped) for shares in predictions)
    """)


def test_sizes_beyond_32_bits_never_reach_blas():
    # These views claim memory that is not there, so a missing guard crashes.
    run("""
        from numpy.lib.stride_tricks import as_strided

        def claimed(rows, columns, step):
            return as_strided(np.ones(2), (rows, columns), (8 * step, 8))

        big, one, square = 2**31, np.ones((1, 1)), np.ones((2, 2))
        long_row, long_column = claimed(1, big, big), claimed(big, 1, 1)
        far_apart = claimed(2, 2, big)
        for A, B, out in [
            (long_row, long_column, one),
            (long_column, one, long_column),
            (one, long_row, long_row),
            (far_apart, square, square.copy()),
            (square, far_apart.T, square.copy()),
            (square, square, far_apart),
        ]:
            with pytest.raises(ValueError, match="32-bit"):
                core.matrix_product(1.0, A, B, 0.0, out, 1)
        with pytest.raises(ValueError, match="32-bit"):
            core.solve_lower(one, long_row, 1)
    """)


@pytest.mark.parametrize("rows", [300, 20_000], ids=["between calls", "within a call"])
def test_python_can_exit_while_a_daemon_thread_is_in_the_core(rows):
    run(f"""
        import threading
        import time

        X, _ = table({rows})
        features = core.Features(X, None, None, X, "rbf", 1.0, 0.0, 1)
        at_work = threading.Event()

        def work():
            while True:
                at_work.set()
                core.multiply(features, np.ones((1, len(X))), 2)

        threading.Thread(target=work, daemon=True).start()
        at_work.wait()
        time.sleep(0.01)
    """)
