"""What the automatic search tries, from plain to rich. Each stage builds on the best so far.

Features, widths and metrics are settled under the log loss, which is convex and quick, unless the
rows are few. Only the forms that are worth blending are then fitted under other losses.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ..._penalised.curves import MOST_CLASSES
from .candidates import (
    KernelCandidate,
    LinearCandidate,
    PenalisedCandidate,
    SparseKernelCandidate,
    TreeCandidate,
)
from .problem import FEW_LANDMARKS, MANY_LANDMARKS, WIDE, Problem
from .search import Search, narrowed, penalised

_Any = TypeVar("_Any", bound=PenalisedCandidate)

# Penalties to walk from. The first linear one is never far off, and so serves if time is up.
_LINEAR_ALPHAS, _KERNEL_ALPHAS = (10.0, 1000.0, 0.1), (10.0, 1.0, 0.1)
# With more rows than this the kernel's default alpha is near enough to walk from.
_SCANNED_ROWS = 1000
# With fewer rows, a choice among features and metrics is luck.
_FEWEST_ROWS = 30
# With fewer, any loss is quick, and settling on the score's own gains about 0.6%.
_QUICK_ROWS = 500
# With fewer, trees add nothing to kernels.
_FEWEST_TREE_ROWS = 800
# With more columns than this, distances over all of them cost too much and say too little.
_VERY_WIDE = 1000
# A loss by threshold takes time for each, so with more classes the paper's likelihood stands in.
_MANY_CLASSES = 16
# A full metric has features^2 / 2 entries, and needs this many rows for each feature.
_ROWS_A_FEATURE = 4
# A change that gains this share of the score shows structure, and is followed up.
_CLEAR_GAIN = 0.03
# Twice the landmarks take three times as long, so they must gain this share of the score.
_LANDMARKS_GAIN = 0.015
# A rich score's overfit can pass for bends, so learned links must gain this share of the score.
_LINKS_GAIN = 0.015
# Repeats of a metric's step. Gains have ended by then on the paper's problem.
_MOST_REPEATS = 3
# How far each threshold's score may leave the shared one: by default, and nearly freely.
_DEVIATION, _FREE_DEVIATION = 0.5, 3.0
# A kernel of short range, which follows a row's nearest neighbours. It needs a landmark for every
# few rows, so the search can judge it only on this many.
_LOCAL = penalised(narrowed(KernelCandidate(kernel="laplacian"), 2), -1)
_LOCAL_ROWS = 2500
# The nearest that a kernel comes to a forest: steps along each feature, blind to its scale.
_STEPS = penalised(narrowed(KernelCandidate(kernel="laplacian", features="ranks"), 1), 1)


def _suited(problem: Problem, candidate: _Any) -> _Any:
    """Under the loss by threshold that suits the score."""
    deviation = 0.0 if problem.monotone or problem.classes == 2 else _DEVIATION
    loss = "maec" if problem.scoring == "maec" else "log"
    return replace(candidate, loss=loss, deviation=deviation)


def _settling(problem: Problem, candidate: _Any) -> _Any:
    """Under the loss that features, widths and metrics are settled on."""
    if problem.classes > _MANY_CLASSES:
        return candidate
    suited = _suited(problem, candidate)
    return suited if len(problem.block) < _QUICK_ROWS else replace(suited, loss="log")


def _kinds_of_features(problem: Problem) -> list[str]:
    """Widths are tuned on the first."""
    if problem.sparse or problem.width > _VERY_WIDE:
        kinds = ["components", "screened", "screened ranks"]
    elif problem.width > WIDE:
        kinds = ["components", "standardized", "screened"]
    else:
        kinds = ["standardized", "ranks", "warped"] + (["components"] if problem.width > 2 else [])
    return list(dict.fromkeys(["ranks", *kinds])) if problem.has_outliers else kinds


def linear(search: Search, problem: Problem) -> None:
    # Standardising blows up rare columns, which is often wrong for wide tables.
    scalings = (True, False) if problem.sparse or problem.width > WIDE else (True,)
    best = search.best(
        search.scan_alpha(LinearCandidate(standardize=s), _LINEAR_ALPHAS) for s in scalings
    )
    search.tune_alpha(penalised(_suited(problem, best), 1))


def kernel(search: Search, problem: Problem) -> None:
    first = KernelCandidate(
        features=_kinds_of_features(problem)[0],
        # A linear trend alone takes a landmark for each feature.
        landmarks=FEW_LANDMARKS if 2 * problem.width <= FEW_LANDMARKS else MANY_LANDMARKS,
    )
    first = _settling(problem, first)
    if len(problem.block) < _SCANNED_ROWS:
        first = search.scan_alpha(first, _KERNEL_ALPHAS)
    best = search.tune_gamma(first)
    if len(problem.block) > best.landmarks:
        richer = replace(best, landmarks=MANY_LANDMARKS)
        if search.gains(richer, best, _LANDMARKS_GAIN):
            best = search.tune_gamma(richer)
        elif richer != best:
            search.forget(richer)
    search.tuned = best
    if problem.sparse and problem.rows <= problem.exact_rows:
        search.tune_gamma(_settling(problem, SparseKernelCandidate(alpha=best.alpha)))


def _stretch(search: Search, parent: KernelCandidate, metric: str) -> KernelCandidate:
    """One step of a metric, since it may serve the blend, and more if it gains clearly."""
    best = parent.stretched(metric)
    if search.gains(best, parent):  # a better metric takes a lighter penalty
        best = search.tune_alpha(best)
    if not search.gains(best, parent, _CLEAR_GAIN):
        return best
    for _ in range(_MOST_REPEATS):
        if not search.gains(further := best.stretched(metric), best):
            break
        best = further
    return search.tune_gamma(best)


def inputs(search: Search, problem: Problem) -> None:
    plain = search.tuned
    forms = [replace(plain, features=kind) for kind in _kinds_of_features(problem)]
    forms.sort(key=search.score)
    if search.gains(forms[0], plain):
        forms[0] = search.tune_alpha(forms[0])
    if search.gains(forms[0], plain, _CLEAR_GAIN):  # the width was tuned on poor features
        forms[0] = search.tune_gamma(forms[0])
    if problem.width == 1:
        return
    for form in forms[:2]:
        _stretch(search, form, "diagonal")
    form = forms[0]
    width = len(form.inputs(search.folds[0].trainer).scale)
    if width > min(len(problem.block) / _ROWS_A_FEATURE, WIDE):
        return
    best = _stretch(search, form, "full")
    if search.gains(best, form, _CLEAR_GAIN) and not search.gains(form, plain, _CLEAR_GAIN):
        # The score follows directions among the columns, which bending a column would blur.
        _stretch(search, replace(form, features=plain.features), "full")


def smoothness(search: Search, problem: Problem) -> None:
    best = search.tune_alpha(search.best_kernel())
    search.score(penalised(replace(best, kernel="rbf"), -1))
    search.score(narrowed(best, 1))
    rough = replace(best, kernel="laplacian")
    if search.gains(search.tune_alpha(rough), best, _CLEAR_GAIN):  # steps, not slopes
        _stretch(search, search.tune_gamma(rough), "diagonal")
    if len(problem.block) <= _LOCAL_ROWS:  # seldom best alone, but it errs unlike the others
        search.score(_settling(problem, replace(_LOCAL, features=_kinds_of_features(problem)[0])))


def losses(search: Search, problem: Problem) -> None:
    forms = search.contenders()
    first = search.best_kernel()
    best = search.tune_alpha(_suited(problem, first))
    others = [penalised(replace(first, loss="likelihood", deviation=0.0), -1)]
    if best.deviation:
        others += [replace(best, deviation=0.0), replace(best, deviation=_FREE_DEVIATION)]
    best = search.tune_alpha(search.best([best, *others]))
    for form in forms:
        if isinstance(form, KernelCandidate | SparseKernelCandidate):
            changed = replace(form, loss=best.loss, deviation=best.deviation)
            search.score(penalised(changed, 2 * math.log10(best.alpha / first.alpha)))
    if len(problem.block) >= _FEWEST_ROWS and "ranks" in _kinds_of_features(problem):
        search.tune_alpha(replace(_STEPS, loss=best.loss, deviation=best.deviation))


def trees(search: Search, problem: Problem) -> None:
    """A sample's trees come later, at the real size. Here they only show if they lag far behind."""
    linear = search.best(c for c in search.scores if isinstance(c, LinearCandidate))
    if not problem.is_sample or search.lags_far(linear):  # they are seldom worse than that
        search.score(TreeCandidate(single=problem.monotone))


def links(search: Search, problem: Problem) -> None:
    scored = [
        c for c in search.scores if isinstance(c, PenalisedCandidate) and c.loss == "likelihood"
    ]
    for kind in (LinearCandidate, KernelCandidate):
        best = search.best(c for c in scored if isinstance(c, kind))
        bent = replace(best, learned_links=True)
        if not search.gains(bent, best, _LINKS_GAIN):
            search.forget(bent)


def stages_for(problem: Problem) -> dict[str, Callable[[Search, Problem], None]]:
    """No kernel can keep `monotonic_cst`, and on a large table only their main choices pay."""
    kernels, rows = problem.signs is None, len(problem.block)
    finely, enough = kernels and not problem.is_large, rows >= _FEWEST_ROWS
    stages = [
        ("linear models", linear, True),
        ("kernel widths", kernel, kernels),
        ("features and metrics", inputs, kernels and enough),
        ("trees", trees, not problem.sparse and (rows >= _FEWEST_TREE_ROWS or not kernels)),
        ("other kernels", smoothness, finely and enough),
        ("losses", losses, finely or (kernels and problem.scoring == "maec")),
        ("learned links", links, finely and enough and problem.classes <= MOST_CLASSES),
    ]
    return {name: stage for name, stage, pays in stages if pays}
