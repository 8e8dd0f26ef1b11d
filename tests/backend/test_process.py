"""Interrupts, forks, threads, memory limits and settings from the environment."""

import os
import pickle
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from joblib import Parallel, delayed
from sklearn.base import clone
from support import (
    ESTIMATORS,
    assert_close,
    having,
    labelled,
    make,
    peak_bytes,
    problem,
    run_python,
    shares_of,
)
from threadpoolctl import threadpool_info, threadpool_limits

import popm
from popm import KernelProportionalOdds
from popm._backend import memory, native
from popm._penalised import objective

X, RANKS = labelled(30)
posix_only = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX processes")


def test_a_failed_fit_leaves_the_estimator_as_it_was(estimator):
    other = pd.DataFrame(X[:, :2], columns=["a", "b"])
    for _ in ("unfitted", "fitted"):
        before = pickle.dumps(estimator)
        with pytest.raises(ValueError, match="only one class"):
            estimator.fit(other, np.ones(30))
        assert pickle.dumps(estimator) == before
        estimator.fit(X, RANKS)


@pytest.mark.parametrize("name", having("tol"))
def test_an_interrupted_fit_leaves_the_estimator_as_it_was(name, monkeypatch):
    model = make(name).fit(X, RANKS)
    before, evaluate = pickle.dumps(model), objective.Objective.evaluate

    def interrupted(*args):
        evaluate(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(objective.Objective, "evaluate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*labelled(50, features=2, classes=4))
    assert pickle.dumps(model) == before


@posix_only
def test_ctrl_c_stops_a_fit_and_a_native_call():
    # Left alone, the native call would outlast run_python's time limit many times over.
    result = run_python("""
        import os, signal, threading
        import numpy as np, popm
        from popm._backend.native import core

        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).normal(size=(4_000_000, 1))
        model = popm.KernelProportionalOdds(kernel="laplacian", alpha=1e-4, memory_budget_mb=0)
        features = core.Features(X, None, None, X[:1_000_000], "rbf", 1.0, 0.0, 1)
        labels, coef = X[:, 0] > 0, np.ones((1, 1_000_000))
        for work in (lambda: model.fit(X, labels), lambda: core.multiply(features, coef, 2)):
            try:
                threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
                work()
            except KeyboardInterrupt:
                print("stopped")
        print(hasattr(model, "classes_"), model.fit(X[:20], labels[:20]).converged_)
    """)
    assert result.stdout.split() == ["stopped", "stopped", "False", "True"], result.stderr


def threaded_fit():
    features, shares = problem(600)
    return KernelProportionalOdds(n_threads=2).fit(features, shares).predict(features)


@posix_only
def test_a_fork_after_a_fit_can_fit_again():
    expected = threaded_fit()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of other libraries' threads
        child = os.fork()
    if not child:
        status = 1
        try:
            signal.alarm(120)  # ends a child that hangs
            status = int(not np.array_equal(threaded_fit(), expected))
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads in /proc")
def test_helper_threads_survive_a_fork_and_a_signal_and_then_end():
    result = run_python(
        """
        import os, signal, time
        import numpy as np
        from popm.kernels import rbf

        before = len(os.listdir("/proc/self/task"))
        X = np.random.default_rng(0).normal(size=(3000, 200))
        small, large = rbf(X[:300], n_threads=1), rbf(X, n_threads=1)

        def agrees():
            return np.array_equal(rbf(X[:300], n_threads=3), small)

        for _ in range(10):
            rbf(X[:300], n_threads=3)
            if not (child := os.fork()):  # the helpers are still waiting, and the child has none
                os._exit(not agrees())
            assert os.waitpid(child, 0)[1] == 0

        inner = []  # the handler runs inside a threaded call, and makes another
        signal.signal(signal.SIGALRM, lambda *_: inner.append(agrees()))
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        assert np.allclose(rbf(np.tile(X, (4, 1)), X, n_threads=3)[-3000:], large, 0, 1e-12)
        while len(os.listdir("/proc/self/task")) > before or not inner:
            time.sleep(0.01)
        assert inner == [True]
        """,
        OMP_NUM_THREADS="1",
        OPENBLAS_NUM_THREADS="1",
    )
    assert result.returncode == 0, result.stderr


def fit_and_predict(model):
    return shares_of(clone(model).fit(X, RANKS), X)


@pytest.fixture(scope="module")
def alone():
    return [fit_and_predict(model) for model in ESTIMATORS.values()]


def test_fits_in_several_threads_agree_and_give_back_the_blas_threads(alone):
    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        large = [pool.submit(threaded_fit) for _ in range(3)]
        assert_close(list(pool.map(fit_and_predict, ESTIMATORS.values())), alone, 0)
        assert_close([fit.result() for fit in large], [threaded_fit()] * 3, 0)
        assert threadpool_info() == before


def test_fits_under_joblib_agree(alone):
    fitted = Parallel(n_jobs=2)(delayed(make(name).fit)(X, RANKS) for name in ESTIMATORS)
    assert_close([shares_of(model, X) for model in fitted], alone, 1e-12)


def test_a_model_works_when_unpickled_from_unaligned_buffers(estimator):
    """As it is when Dask sends it between processes."""
    buffers = []
    message = pickle.dumps(estimator.fit(X, RANKS), protocol=5, buffer_callback=buffers.append)
    shifted = [memoryview(bytearray(1) + buffer.raw())[1:] for buffer in buffers]
    assert_close(shares_of(pickle.loads(message, buffers=shifted), X), shares_of(estimator, X), 0)


@pytest.mark.parametrize("name", sorted(set(having("n_components")) - {"landmarks"}))
def test_an_exact_kernel_on_too_many_rows_is_refused_before_allocating(name, monkeypatch):
    real = memory.available_bytes
    monkeypatch.setattr(memory, "available_bytes", lambda: min(real(), 2**36))
    features, ranks = labelled(200_000, features=1)
    curved = {"kernel": "rbf"} if name in having("kernel") else {}

    def attempt():
        with pytest.raises(ValueError, match=r"200,000 rows needs about .* GiB.*n_components="):
            make(name, n_components=None, **curved).fit(features, ranks)

    assert peak_bytes(attempt) < 2**25


def test_too_many_landmarks_and_too_large_a_gram_matrix_are_refused():
    features, ranks = labelled(1_000_000, features=1)
    with pytest.raises(ValueError, match=r"900,000 landmarks needs .* lower n_components"):
        KernelProportionalOdds(n_components=900_000).fit(features, ranks)
    with pytest.raises(ValueError, match=r"1,000,000 by 1,000,000 needs about 7,450.6 GiB"):
        popm.kernels.rbf(features)


def test_popm_isa_forces_an_instruction_set():
    result = run_python("import popm; popm.show_config()", POPM_ISA="scalar", OMP_NUM_THREADS="1")
    assert "instruction set: scalar (" in result.stdout
    assert "threads: 1\n" in result.stdout


def test_an_unknown_popm_isa_fails_the_import():
    result = run_python("import popm", POPM_ISA="sse9")
    assert result.returncode
    assert "POPM_ISA='sse9' cannot run here; choose from" in result.stderr


def test_a_missing_core_fails_the_import():
    result = run_python("import sys; sys.modules['popm._backend._core'] = None; import popm")
    assert "ImportError: popm's compiled core is missing" in result.stderr


def test_show_config_names_the_instruction_set_in_use(isa, capsys):
    popm.show_config()
    assert f"instruction set: {isa} (" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("limit", "threads"), [("", 6), ("4", 4), ("2,1", 2), ("64", 6), ("0", 6), ("many", 6)]
)
def test_threads_follow_affinity_and_omp_num_threads(limit, threads, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(native, "_cpus", native._cpus.__wrapped__)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert native.threads() == threads
    with native.using(9):
        assert native.threads() == 9
