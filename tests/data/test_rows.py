"""Named per-row arrays follow their rows, here and on Dask."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from popm._data import check_target, dask, rows

IDS = np.arange(60)
X = IDS[:, None].astype(float)
COUNTS = np.column_stack([IDS + 1, np.full(60, 2), IDS % 3])


def local(Y, weights=None, **tables):
    return rows.read_dataset(X, Y, weights, None, False, **tables)


def lazy(Y, weights=None, **tables):
    Y = da.from_array(Y, chunks=25)
    return dask.read_dataset(da.from_array(X, chunks=17), Y, weights, None, False, **tables)


@pytest.mark.parametrize("read", [local, lazy])
@pytest.mark.parametrize("weights", [None, IDS % 4])
@pytest.mark.parametrize("size", [10, 100])
def test_extras_survive_maps_samples_and_slices(read, weights, size):
    data = read(COUNTS, weights, groups=IDS // 7)
    assert data.kind == "counts"
    block = data.rows.map(lambda b: replace(b, X=-b.X)).sample(size).take(slice(2, None))
    ids = -block.X[:, 0].astype(int)
    assert len(ids) > 5
    assert_array_equal(block.extras["groups"], ids // 7)
    assert_array_equal(block.extras["totals"], COUNTS.sum(axis=1)[ids])


@pytest.mark.parametrize("read", [local, lazy])
@pytest.mark.parametrize(
    ("Y", "kind"),
    [
        (IDS % 3, "labels"),
        (COUNTS / COUNTS.sum(axis=1, keepdims=True), "shares"),
        ((100 * COUNTS / COUNTS.sum(axis=1, keepdims=True)).round(), "shares"),
        (np.where(IDS[:, None] < 59, [50, 30, 20], [5, 3, 2]), "counts"),
        (np.eye(3)[IDS % 3], "counts"),
    ],
)
def test_only_counts_have_totals(read, Y, kind):
    data = read(Y)
    assert data.kind == check_target(Y).kind == kind
    assert ("totals" in data.rows.sample(5).extras) == (kind == "counts")


@pytest.mark.parametrize("read", [local, lazy])
def test_new_weights_reach_the_extent_and_the_mass(read):
    data = read(COUNTS).reweighted(lambda block, scale: scale * block.extras["totals"], 2)
    assert data.rows.extent == (60, 2 * COUNTS.sum())
    assert data.mass == pytest.approx(2 * COUNTS.sum(axis=0))
