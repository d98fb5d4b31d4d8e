"""Arrow columns to and from NumPy, where a null is False or NaN."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def nullable(values: NDArray[np.float64]) -> pa.Array:
    empty = np.isnan(values)
    return pa.array(values, mask=empty if empty.any() else None)


def is_true(flags: Any) -> NDArray[np.bool_]:
    return np.asarray(flags.fill_null(False) if flags.null_count else flags, bool)


def with_column(table: pa.Table, name: str, values: Any) -> pa.Table:
    """The table with other values in its column `name`."""
    return table.set_column(table.schema.get_field_index(name), name, values)
