"""A container's limits on memory and CPUs, and BLAS libraries' limits on threads."""

import ctypes
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import joblib
import pytest
from support import run_python
from threadpoolctl import threadpool_info, threadpool_limits

from popm._backend import blas_threads, memory, native

MIB = 2**20
VERSION_2 = {
    "proc/self/cgroup": "0::/jobs/7",
    "sys/fs/cgroup/jobs/7/memory.max": "max",
    "sys/fs/cgroup/jobs/memory.max": 900 * MIB,
    "sys/fs/cgroup/jobs/memory.current": 800 * MIB,
    "sys/fs/cgroup/jobs/memory.stat": f"anon {600 * MIB}\ninactive_file {200 * MIB}",
}
VERSION_1 = {
    "proc/self/cgroup": "5:cpu,cpuacct:/other\n4:memory:/job\n0::/",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": 2**63 - 4096,
    "sys/fs/cgroup/memory/job/memory.limit_in_bytes": 500 * MIB,
    "sys/fs/cgroup/memory/job/memory.usage_in_bytes": 200 * MIB,
}
# Docker names the group by the host's path, and mounts it as the root.
MOUNTED = {"proc/self/cgroup": "0::/docker/f00", "sys/fs/cgroup/memory.max": 300 * MIB}
NO_GROUP = {"proc/meminfo": "MemTotal: 9999999 kB\nMemAvailable: 307200 kB"}


@pytest.mark.parametrize("files", [VERSION_2, VERSION_1, MOUNTED, NO_GROUP])
def test_available_memory_is_the_tightest_limit_less_what_is_in_use(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    assert memory.available_bytes() == 300 * MIB


def test_threads_follow_the_cpu_quota(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)  # which reads the quota
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(native, "_cpus", native._cpus.__wrapped__)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert native.threads() == 3


def overlapping(acquire, release, limit):
    """The limit in two threads, of which the first to start also ends first."""
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:

        def after(thread, action):
            thread.submit(action).result()
            return [each.submit(limit).result() for each in (first, second)]

        steps = (first, acquire), (second, acquire), (first, release), (second, release)
        return [after(*step) for step in steps]


def test_a_limit_for_the_process_is_held_until_the_last_fit_ends():
    def limit():
        return max(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")

    hold = blas_threads.BlasHold(native.core.limit_helpers)
    if hold._libraries[1] or not hold._libraries[0]:
        pytest.skip("needs a BLAS with one limit for the process")
    with threadpool_limits(2, user_api="blas"):
        assert overlapping(hold.acquire, hold.release, limit) == [[1, 1]] * 3 + [[2, 2]]


class PerThreadBlas(threading.local):
    internal_api, count = "mkl", 8
    dynlib = SimpleNamespace(MKL_Set_Num_Threads_Local=ctypes.c_void_p(1234))

    def get_num_threads(self):
        return self.count

    def set_num_threads(self, count):
        self.count = count


def test_a_limit_for_each_thread_is_lowered_and_restored_by_that_thread(monkeypatch):
    library, setters = PerThreadBlas(), []
    found = SimpleNamespace(select=lambda user_api: SimpleNamespace(lib_controllers=[library]))
    monkeypatch.setattr(blas_threads, "ThreadpoolController", lambda: found)
    hold = blas_threads.BlasHold(setters.append)
    seen = overlapping(hold.acquire, hold.release, library.get_num_threads)
    assert seen == [[1, 8], [1, 1], [8, 1], [8, 8]]
    assert setters == [1234]


def test_the_cores_helpers_lower_their_own_limit():
    result = run_python("""
        import ctypes, threading, time
        import numpy as np, popm
        from popm._backend.native import core

        calls = []
        setter = ctypes.CFUNCTYPE(None, ctypes.c_int)(
            lambda count: calls.append((count, threading.get_ident()))
        )
        core.limit_helpers(ctypes.cast(setter, ctypes.c_void_p).value)
        popm.kernels.rbf(np.ones((2000, 3)), n_threads=2)
        while not calls:
            time.sleep(0.01)
        assert calls[0][0] == 1 and calls[0][1] != threading.get_ident()
    """)
    assert result.returncode == 0, result.stderr
