"""The one reader of users' columns, for `clm` and the encoder, at fit and at predict.

`read_frame` opens a table of any library, or records. `settle` decides once what a column holds,
and its `Column` holds new rows to that.
"""
