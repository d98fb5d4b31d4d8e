"""Arrow columns to and from NumPy, where a null is False or NaN."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def nullable(values: NDArray[np.float64]) -> pa.Array:
    empty = np.isnan(values)
    return pa.array(values, mask=empty if empty.any() else None)


def is_true(flags: Any) -> NDArray[np.bool_]:
    return np.asarray(flags.fill_null(False) if flags.null_count else flags, bool)


def with_column(table: pa.Table, name: str, values: Any) -> pa.Table:
    """The table with other values in its column `name`."""
    return table.set_column(table.schema.get_field_index(name), name, values)


def is_among(column: Any, values: Collection[str]) -> NDArray[np.bool_]:
    return is_true(pc.is_in(column, pa.array(values, pa.string())))
