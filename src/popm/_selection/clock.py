"""The time that a fit has used and has left, and reports of how far along it is."""

import math
import time


class Clock:
    """Started when it is made. Shares are of `budget`, in seconds, or None for no limit."""

    def __init__(self, budget: float | None, verbose: bool) -> None:
        self._start, self.budget = time.monotonic(), math.inf if budget is None else budget
        self.verbose = verbose

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def left(self, share: float = 1.0) -> float:
        """Seconds until this share of the budget is spent."""
        return share * self.budget - self.elapsed

    def report(self, done: float, stage: str, news: str) -> None:
        """`done` is the share of the work behind us, unless more of the budget is."""
        if self.verbose:
            done = min(max(done, self.elapsed / self.budget), 1.0)
            print(f"popm: {done:4.0%} {self.elapsed:5.1f} s, {stage}: {news}", flush=True)

    def deadline(self, share: float = 1.0) -> float:
        """When that is, by `time.monotonic`."""
        return self._start + share * self.budget
