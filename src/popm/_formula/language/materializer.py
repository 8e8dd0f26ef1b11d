"""formulaic's materializer for pandas, with fewer copies of a long table."""

from collections import UserString
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.materializers import PandasMaterializer


class Materializer(PandasMaterializer):
    """A dense result is float64, stored by columns."""

    INTERFACE_EXPLICIT_OVERRIDES = INTERFACE_RAISE_ON_VIOLATION = False

    def _is_categorical(self, values: Any) -> bool:
        words = isinstance(values.__wrapped__, np.ndarray) and values.dtype.kind in "UO"
        return words or super()._is_categorical(values)

    def _check_for_nulls(self, name: str, values: Any, na_action: Any, drop_rows: Any) -> None:
        """A factor's gap would pass for its first level. Gaps in numbers show in the matrix."""
        is_factor = values.__formulaic_metadata__.kind.value == "categorical"
        if is_factor and (gaps := np.asarray(pd.isna(values.__wrapped__))).any():
            raise ValueError(f"{name} gives no level to {gaps.sum():,} rows; make it cover all")

    def _encode_categorical(
        self,
        values: Any,
        metadata: Any,
        encoder_state: dict[str, Any],
        spec: Any,
        drop_rows: Sequence[int],
        reduced_rank: bool = False,
    ) -> Any:
        """A column that already has the right categories needs only its codes compared."""
        column: Any = getattr(values.__wrapped__, "array", None)
        levels = column.categories.tolist() if isinstance(column, pd.Categorical) else None
        if (
            spec.output == "sparse"
            or not levels
            or encoder_state.get("categories", levels) != levels
        ):
            arguments = values, metadata, encoder_state, spec, drop_rows, reduced_rank
            return super()._encode_categorical(*arguments)
        encoder_state["categories"] = levels
        return FactorValues(
            {level: column.codes == code for code, level in enumerate(levels)},
            kind="categorical",
            spans_intercept=True,
            drop_field=levels[0],
            format_reduced="{name}[T.{field}]",
            encoded=True,
        )

    def _combine_columns(self, cols: Sequence[tuple[str, Any]], spec: Any, drop_rows: Any) -> Any:
        if spec.output == "sparse":
            return super()._combine_columns(cols, spec, drop_rows)
        matrix = np.empty((self.nrows, len(cols)), order="F")
        for at, (_, values) in enumerate(cols):
            matrix[:, at] = values
        return matrix

    def _get_columns_for_term(self, factors: list[Any], spec: Any, scale: float = 1) -> Any:
        # As True, a scale of 1 leaves indicators as they are, at a byte a row.
        scale = True if scale == 1 and spec.output != "sparse" else scale
        return super()._get_columns_for_term(factors, spec, scale)

    def _flatten_encoded_evaled_factor(self, name: str, values: Any) -> Any:
        # formulaic passes over a str key that starts with "__", which would lose such a level.
        if isinstance(values, dict) and hasattr(values, "__formulaic_metadata__"):
            kept = {UserString(key): column for key, column in values.items()}
            values = FactorValues(kept, metadata=values.__formulaic_metadata__)
        return super()._flatten_encoded_evaled_factor(name, values)
