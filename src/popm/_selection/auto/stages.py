"""What the automatic search tries, from plain to rich. Each stage builds on the best so far.

Features, widths and metrics are settled under the log loss, which is convex and quick, unless the
rows are few. Only the forms that are worth blending are then fitted under other losses.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from ..._penalised.curves import MOST_CLASSES
from .candidates import (
    Candidate,
    KernelCandidate,
    LinearCandidate,
    PenalisedCandidate,
    SparseKernelCandidate,
    TreeCandidate,
)
from .search import Search, narrowed, penalised
from .trainer import FEW_LANDMARKS, MANY_LANDMARKS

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
# With more columns than this, kernels see projections in place of ranks and warped features.
WIDE = 200
# With more still, distances over all columns cost too much and say too little.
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


@dataclass(frozen=True)
class Task:
    """What the stages need to know. `contenders` gives the best blend's members so far."""

    rows: int
    features: int
    classes: int
    sparse: bool
    outliers: bool  # whether a few far values flatten a standardised feature
    exact_kernel: bool  # whether one on all rows fits in memory
    monotone: bool
    constrained: bool  # by `monotonic_cst`
    trees_come_later: bool  # at the table's real size
    large: bool  # so that trees will lead, and the finer points of kernels hardly matter
    loss: str  # "maec" or "log", to suit the score
    contenders: Callable[[Search], list[Candidate]]

    @property
    def deviation(self) -> float:
        return 0.0 if self.monotone or self.classes == 2 else _DEVIATION

    def settling(self, candidate: _Any) -> _Any:
        """Under the loss that features, widths and metrics are settled on."""
        if self.classes > _MANY_CLASSES:
            return replace(candidate, loss="likelihood")
        loss = self.loss if self.rows < _QUICK_ROWS else "log"
        return replace(candidate, loss=loss, deviation=self.deviation)

    @property
    def kinds_of_features(self) -> list[str]:
        """Widths are tuned on the first."""
        if self.sparse or self.features > _VERY_WIDE:
            kinds = ["components", "screened", "screened ranks"]
        elif self.features > WIDE:
            kinds = ["components", "standardized", "screened"]
        else:
            kinds = ["standardized", "ranks", "warped"] + ["components"] * (self.features > 2)
        return ["ranks", *(kind for kind in kinds if kind != "ranks")] if self.outliers else kinds


def linear(search: Search, task: Task) -> None:
    # Standardising blows up rare columns, which is often wrong for wide tables.
    scalings = (True, False) if task.sparse or task.features > WIDE else (True,)
    best = search.best(
        search.scan_alpha(LinearCandidate(loss="likelihood", standardize=s), _LINEAR_ALPHAS)
        for s in scalings
    )
    search.tune_alpha(penalised(replace(best, loss=task.loss, deviation=task.deviation), 1))


def kernel(search: Search, task: Task) -> None:
    first = KernelCandidate(
        features=task.kinds_of_features[0],
        # A linear trend alone takes a landmark for each feature.
        landmarks=FEW_LANDMARKS if 2 * task.features <= FEW_LANDMARKS else MANY_LANDMARKS,
    )
    first = task.settling(first)
    if task.rows < _SCANNED_ROWS:
        first = search.scan_alpha(first, _KERNEL_ALPHAS)
    best = search.tune_gamma(first)
    if task.rows > best.landmarks:
        richer = replace(best, landmarks=MANY_LANDMARKS)
        if search.gains(richer, best, _LANDMARKS_GAIN):
            best = search.tune_gamma(richer)
        elif richer != best:
            search.forget(richer)
    search.tuned = best
    if task.sparse and task.exact_kernel:
        search.tune_gamma(task.settling(SparseKernelCandidate(alpha=best.alpha)))


def _stretch(search: Search, task: Task, parent: KernelCandidate, metric: str) -> KernelCandidate:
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


def inputs(search: Search, task: Task) -> None:
    if task.rows < _FEWEST_ROWS:
        return
    plain = search.tuned
    forms = [replace(plain, features=kind) for kind in task.kinds_of_features]
    forms.sort(key=search.score)
    if search.gains(forms[0], plain):
        forms[0] = search.tune_alpha(forms[0])
    if search.gains(forms[0], plain, _CLEAR_GAIN):  # the width was tuned on poor features
        forms[0] = search.tune_gamma(forms[0])
    if task.features == 1:
        return
    for form in forms[:2]:
        _stretch(search, task, form, "diagonal")
    form = forms[0]
    width = len(form.inputs(search.folds[0].trainer).scale)
    if width <= min(task.rows / _ROWS_A_FEATURE, WIDE):
        _stretch(search, task, form, "full")


def smoothness(search: Search, task: Task) -> None:
    if task.rows < _FEWEST_ROWS:
        return
    best = search.tune_alpha(search.best_kernel())
    search.score(penalised(replace(best, kernel="rbf"), -1))
    search.score(narrowed(best, 1))
    rough = replace(best, kernel="laplacian")
    if search.gains(search.tune_alpha(rough), best, _CLEAR_GAIN):  # steps, not slopes
        _stretch(search, task, search.tune_gamma(rough), "diagonal")
    if task.rows <= _LOCAL_ROWS:  # seldom the best alone, but its errors differ from the others'
        search.score(task.settling(replace(_LOCAL, features=task.kinds_of_features[0])))


def losses(search: Search, task: Task) -> None:
    forms = [
        c for c in task.contenders(search) if isinstance(c, KernelCandidate | SparseKernelCandidate)
    ]
    first = search.best_kernel()
    best = search.tune_alpha(replace(first, loss=task.loss, deviation=task.deviation))
    others = [penalised(replace(first, loss="likelihood", deviation=0.0), -1)]
    if task.deviation:
        others += [replace(best, deviation=0.0), replace(best, deviation=_FREE_DEVIATION)]
    best = search.tune_alpha(search.best([best, *others]))
    for form in forms:
        changed = replace(form, loss=best.loss, deviation=best.deviation)
        search.score(penalised(changed, 2 * math.log10(best.alpha / first.alpha)))
    if task.rows >= _FEWEST_ROWS and "ranks" in task.kinds_of_features:
        search.tune_alpha(replace(_STEPS, loss=best.loss, deviation=best.deviation))


def trees(search: Search, task: Task) -> None:
    few = task.rows < _FEWEST_TREE_ROWS and not task.constrained
    if not (few or task.sparse or task.trees_come_later):
        search.score(TreeCandidate(single=task.monotone))


def links(search: Search, task: Task) -> None:
    if task.rows < _FEWEST_ROWS or task.classes > MOST_CLASSES:
        return
    scored = [
        c for c in search.scores if isinstance(c, PenalisedCandidate) and c.loss == "likelihood"
    ]
    for kind in (LinearCandidate, KernelCandidate):
        best = search.best(c for c in scored if isinstance(c, kind))
        bent = replace(best, learned_links=True)
        if not search.gains(bent, best, _LINKS_GAIN):
            search.forget(bent)


class Stage(NamedTuple):
    name: str
    run: Callable[[Search, Task], None]
    done: float  # about the share of a whole fit's time that has passed when it starts


def stages_for(task: Task) -> list[Stage]:
    """No kernel can keep `monotonic_cst`, and on a large table only their main choices pay."""
    kernels = not task.constrained
    finely = kernels and not task.large
    stages = [
        (Stage("linear models", linear, 0.02), True),
        (Stage("kernel widths", kernel, 0.06), kernels),
        (Stage("features and metrics", inputs, 0.14), kernels),
        (Stage("trees", trees, 0.28), True),
        (Stage("other kernels", smoothness, 0.35), finely),
        (Stage("losses", losses, 0.42), finely or (kernels and task.loss == "maec")),
        (Stage("learned links", links, 0.52), finely),
    ]
    return [stage for stage, pays in stages if pays]
