"""Chooses between the exact kernel design and landmarks."""

from dataclasses import dataclass
from typing import Any

from ...._backend.memory import require_memory
from ...._data.parameters import random_generator
from ...._data.rows import Rows
from .exact import exact_bytes, exact_design
from .factored import FactoredDesign
from .gram import Space
from .landmarks import LandmarkDesign, PoolDesign, landmark_bytes, pool_size

# Up to here an exact fit takes about as long as one on landmarks.
AUTO_EXACT_ROWS = 5000
# Within 0.2% of the exact model's MAEC on the real tables (docs/accuracy.md).
AUTO_LANDMARKS = 1000


@dataclass(frozen=True)
class Sizing:
    """An estimator's settings for the size of its kernel design."""

    n_components: int | str | None
    memory_budget_mb: float
    random_state: Any

    def landmarks(self, space: Space, count: int, functions: int = 1) -> int | None:
        """How many landmarks `count` rows get, or None for exact. Refuses what cannot fit."""
        landmarks, size = self.n_components, exact_bytes(count, functions)
        if isinstance(landmarks, str):
            small = count <= AUTO_EXACT_ROWS and size <= self.memory_budget_mb * 2**20
            landmarks = None if small or space.kernel is None else AUTO_LANDMARKS
        if landmarks is None or landmarks >= count:
            remedy = f"use landmarks: n_components={AUTO_LANDMARKS} or 'auto'"
            require_memory(size, f"an exact kernel on {count:,} rows", remedy)
            return None
        size = landmark_bytes(count, landmarks)
        require_memory(size, f"a fit on {landmarks:,} landmarks", "lower n_components")
        return int(landmarks)

    def design(self, space: Space, rows: Rows, alpha: float, functions: int = 1) -> FactoredDesign:
        count = rows.extent.rows
        landmarks = self.landmarks(space, count, functions)
        if landmarks is None:
            block = rows.sample(count)
            return exact_design(space.gram(block), block, alpha)
        rng = random_generator(self.random_state)
        if pool_size(count, landmarks) >= count:
            return PoolDesign(space, rows.sample(count), landmarks, rng, alpha)
        return LandmarkDesign(space, rows, landmarks, self.memory_budget_mb * 2**20, rng, alpha)
