"""Timing by alternating runs, and tables of the results."""

import statistics
import time
from dataclasses import dataclass

from threadpoolctl import ThreadpoolController

import popm

_POOLS = None
# Idle BLAS threads spin for a while after a call, which would slow whoever runs next.
_SETTLE = 0.15


@dataclass
class Timed:
    seconds: float
    answer: object


def _with_threads(run, count):
    global _POOLS
    _POOLS = _POOLS or ThreadpoolController()
    with _POOLS.limit(limits=count):
        return run()


def _batch(run, calls):
    start = time.perf_counter()
    for _ in range(calls):
        answer = None  # frees a large result before the next is made
        answer = run()
    elapsed = (time.perf_counter() - start) / calls
    # A peer in another process reports its own time, without the start-up.
    return answer if isinstance(answer, Timed) else Timed(elapsed, answer)


def race(*runs, ours=1, rounds=11, budget=12.0, keep=lambda answer: answer, pick=statistics.median):
    """The median time and last answer of each call, run in turn. The first `ours` are popm's.

    Each peer gets the better of one and two BLAS threads. Quick calls are timed in batches. Slow
    ones get fewer rounds, and only one if a round takes over 25 seconds. `keep` trims answers, and
    `pick` chooses among the rounds' times.
    """
    plans, firsts = [], []
    for index, run in enumerate(runs):
        trials = {}
        for count in (None,) if index < ours else (2, 1):
            time.sleep(_SETTLE)
            timed = _with_threads(lambda run=run: _batch(run, 1), count)
            if timed.seconds < 0.02:
                timed = _with_threads(lambda run=run: _batch(run, 5), count)
            trials[count] = timed = Timed(timed.seconds, keep(timed.answer))
        count = min(trials, key=lambda count: trials[count].seconds)
        plans.append((run, count, max(1, int(0.05 / trials[count].seconds))))
        firsts.append(trials[count])
    a_round = sum(timed.seconds for timed in firsts)
    if a_round > 25:
        return firsts
    rounds = max(3, min(rounds, int(budget / a_round)))
    times, answers = [[] for _ in plans], [None] * len(plans)
    for _ in range(rounds):
        for index, (run, count, calls) in enumerate(plans):
            time.sleep(_SETTLE)
            timed = _with_threads(lambda run=run, calls=calls: _batch(run, calls), count)
            times[index].append(timed.seconds)
            answers[index] = keep(timed.answer)
            del timed
    return [Timed(pick(t), a) for t, a in zip(times, answers, strict=True)]


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def run_chosen(parts, names, columns=()):
    """Run the named parts of a benchmark, or all of them."""
    if unknown := set(names) - set(parts):
        raise SystemExit(f"unknown part {sorted(unknown)}; choose from {list(parts)}")
    popm.show_config()
    if columns:
        header(*columns)
    for name in names or parts:
        parts[name]()
