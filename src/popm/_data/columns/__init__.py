"""The one reader of users' columns, for `clm` and the encoder, at fit and at predict.

`read_frame` opens a table of any library, or records. `settle` decides once what a column holds,
and its `Column` holds new rows to that.
"""

from .column import UNSEEN, Column, settle
from .table import Frame, is_records, read_frame, records_in_order
from .values import Numbers, Text, Times, Values, as_text, read_values

__all__ = [
    "UNSEEN",
    "Column",
    "Frame",
    "Numbers",
    "Text",
    "Times",
    "Values",
    "as_text",
    "is_records",
    "read_frame",
    "read_values",
    "records_in_order",
    "settle",
]
