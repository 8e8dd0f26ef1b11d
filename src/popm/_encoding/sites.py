"""Sites: sets of rows that share a measurement, such as a latitude, and agree far beyond its trend.

New rows may come from new sites, so a model must not lean on a site's effect. That effect stays out
of the total, a site's rows share a fold, and most sites are shown to the model as if unseen.
Where a category names the sites, they are expected again, and only a few are shown as unseen.
"""

from functools import partial

import numpy as np

from .._backend.side_by_side import side_by_side
from .._typing import Array
from .effects import agreement
from .kinds import are_whole
from .terms import Grouping

# Fewer values are levels like a category's, and the rows that follow will mostly have them too.
_MANY = 100
# The z score that shows sites. A far lower one would be no chance, but too weak to lean on.
_BAR = 8.0
# So many neighbouring values give the trend.
_NEIGHBOURS = 16
# A second coordinate makes at most this many cells of each value of the first.
_MOST_CELLS = 1.5
# A value that has more than this share of the rows is a default, such as 0, and no site.
_LARGEST = 0.02
# The share of sites whose effect the training rows lack.
HIDDEN = 0.75


def find_site(
    numbers: list[Grouping], coded: Array, residuals: Array, weights: Array
) -> tuple[Grouping | None, list[Grouping]]:
    """The sites, and those groupings of `numbers` that stand for them."""
    large = [each for each in numbers if len(each.keys) > _MANY]
    large = [each for each in large if not are_whole(each.factors[0](coded))]
    scores = side_by_side(partial(_beyond_trend, coded, residuals, weights), large, len(coded))
    found = [large[at] for at in np.argsort(scores)[::-1] if scores[at] > _BAR]
    for other in found[1:]:
        pair = Grouping.of(found[0].factors + other.factors, coded)
        if len(pair.keys) <= _MOST_CELLS * min(len(found[0].keys), len(other.keys)):
            return pair, [found[0], other]
    return found[0] if found else None, found[:1]


def _beyond_trend(coded: Array, residuals: Array, weights: Array, grouping: Grouping) -> float:
    """The z score of each value's residuals, less a straight line through those around it."""
    values = np.empty(len(grouping.keys))
    values[grouping.codes] = grouping.factors[0](coded)
    ranks = values.argsort().argsort()[grouping.codes]
    near, left = ranks // _NEIGHBOURS, residuals.reshape(len(ranks), -1).T.copy()
    along = ranks - (np.bincount(near, weights * ranks) / np.bincount(near, weights))[near]
    for line in (np.ones(len(ranks)), along):
        squares = np.bincount(near, weights * line**2) + 1e-12
        for each in left:
            each -= line * (np.bincount(near, weights * line * each) / squares)[near]
    rest = np.ascontiguousarray(left.T).reshape(residuals.shape)
    return float(agreement(rest, weights, grouping.codes[None], np.zeros((1, 2)))[0, 0])


def site_units(site: Grouping, coded: Array, units: Array, is_named: bool) -> Array:
    """`units` of the rows `coded`, with one for each site; or if named, for some of the sites."""
    codes = Grouping.of(site.factors, coded).codes
    is_site = (np.bincount(codes) <= _LARGEST * len(codes))[codes]
    if is_named:
        is_site &= codes < (1 - HIDDEN) * codes.max()  # codes follow a hash, so at random
    lowest = np.full(codes.max() + 1, units.max())
    np.minimum.at(lowest, codes, units)
    # Rows that shared a unit before still do.
    joined = np.full(units.max() + 1, units.max())
    np.minimum.at(joined, units, np.where(is_site, lowest[codes], units))
    return joined[units]
