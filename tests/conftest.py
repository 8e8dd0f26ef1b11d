import signal

import pytest
import support
from hypothesis import settings
from threadpoolctl import threadpool_limits

from popm._backend.native import core

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell's background jobs start with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="module")
def _one_blas_thread():
    """On small matrices, numpy's and scipy's thread pools only slow each other down."""
    with threadpool_limits(1, user_api="blas"):
        yield


@pytest.fixture(params=core.runnable_isas())
def isa(request):
    """Each instruction set that this machine runs."""
    before = core.active_isa()
    core.select_isa(request.param)
    yield request.param
    core.select_isa(before)


@pytest.fixture(params=support.MEMBERSHIP)
def membership(request):
    """Each estimator that takes shares, unfitted."""
    return support.make(request.param)


@pytest.fixture(params=support.ESTIMATORS)
def estimator(request):
    """Each estimator, unfitted. All of them take labels."""
    return support.make(request.param)
