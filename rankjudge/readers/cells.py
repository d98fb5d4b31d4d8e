"""From cells as people type them to text, numbers and choices, a column at a time."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rankjudge.core.columns import is_true, nullable
from rankjudge.core.text import plain_name

FLAGS = dict.fromkeys(("true", "yes", "y", "t", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0"), False
)
PASSES = FLAGS | {
    word: index == 0
    for opposites in (
        *(
            "pass/fail",
            "passed/failed",
            "good/bad",
            "ok/not ok",
            "correct/incorrect",
            "safe/unsafe",
        ),
        *("success/failure", "approved/rejected", "accepted/rejected", "acceptable/unacceptable"),
        *("thumbs up/thumbs down", "thumbs_up/thumbs_down", "\U0001f44d/\U0001f44e"),
    )
    for index, word in enumerate(opposites.split("/"))
}
_PASSES_LISTED = (
    "pass, fail, true, false, good, bad and their like. For other values, say which pass, as in "
    "--column passed=THEIRS==resolved or --column 'passed=THEIRS>=4'"
)
VERDICTS = {
    spelling: verdict
    for verdict, spellings in {
        "A": "a, a>b, a>>b, b<a, model_a, response_a, conversation_a, model a, response a",
        "B": "b, b>a, b>>a, a<b, model_b, response_b, conversation_b, model b, response b",
        "tie": "tie, a=b, b=a, draw, tie (bothbad), both_bad",
    }.items()
    for spelling in spellings.split(", ")
}
# How R, pandas and spreadsheets write an empty cell. In a name or an id these are text.
_NOTHING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-")
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_LARGEST_EXACT_FLOAT = 2**53


class BadCell(ValueError):
    """A cell that cannot be read. The table that holds it adds the file, line and column."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


@dataclass(frozen=True)
class Coded:
    """A column as its distinct values, sorted, and each row's index into them (-1 if empty)."""

    names: list[str]
    codes: NDArray[np.int32]
    written: pa.ChunkedArray | None = None  # the column itself, if it needed no cleaning

    def column(self) -> Any:
        return self.mapped(self.names, pa.string()) if self.written is None else self.written

    def mapped(self, values: list[Any], kind: pa.DataType) -> pa.Array:
        """The column with each name replaced by the value at its position."""
        if not values:
            return pa.nulls(len(self.codes), kind)
        empty = self.codes < 0
        rows = pa.array(self.codes, mask=empty if empty.any() else None)
        return pa.array(values, kind).take(rows)


def coded(column: pa.ChunkedArray) -> Coded:
    """Names or ids, each in its plain form."""
    if column.null_count == len(column):
        return Coded([], np.full(len(column), -1, np.int32))
    _refuse_nested(column)
    categorical = pa.types.is_dictionary(column.type)
    chunks = column if categorical else column.dictionary_encode()
    encoded = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    indices = encoded.indices
    indices = np.asarray(indices.cast(pa.int32()).fill_null(-1) if indices.null_count else indices)
    try:
        written = text(encoded.dictionary).to_pylist()
    except BadCell as error:
        raise BadCell(int(np.argmax(indices == error.row)), str(error)) from None
    spelled = [plain_name(name) if name else "" for name in written]
    if categorical:  # it may list values that no row has
        used = np.zeros(len(spelled) + 1, bool)
        used[indices] = True
        spelled = [name if use else "" for name, use in zip(spelled, used.tolist(), strict=False)]
    names = sorted(filter(None, dict.fromkeys(spelled)))
    rank = dict(zip(["", *names], count(-1)))
    ranks = np.array([*map(rank.__getitem__, spelled), -1], np.int32)
    unchanged = spelled == written and column.type in (pa.string(), pa.large_string())
    return Coded(names, ranks.take(indices), column.cast(pa.string()) if unchanged else None)


def text(column: Any) -> Any:
    """Cells as strings. A whole number reads the same whether it was stored as 7 or as 7.0."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.string())
    _refuse_nested(column)
    if pa.types.is_floating(column.type):
        values = np.asarray(column, np.float64)
        refuse(abs(values) >= _LARGEST_EXACT_FLOAT, "has lost digits as a number; save it as text")
        whole = pa.array(np.nan_to_num(values).astype(np.int64), mask=np.isnan(values))
        fraction = np.nan_to_num(values) % 1 != 0
        return pc.if_else(fraction, column.cast(pa.string()), whole.cast(pa.string()))
    try:
        return column.cast(pa.string())
    except pa.ArrowException as error:
        raise BadCell(0, f"cannot be read as text ({error})") from None


def verdicts(column: pa.ChunkedArray, *, strict: bool = True) -> Any:
    """A, B or tie. Numbers from 1 to 2 are AlpacaEval's; beside a 0, a 1 may mean either side."""
    names = [name for name in coded(column).names if name.casefold() not in _NOTHING]
    if all(re.fullmatch(r"1(\.\d+)?|2(\.0+)?", name) for name in names) and any(
        float(name) > 1 for name in names
    ):
        sides = {n: "A" if float(n) < 1.5 else "B" if float(n) > 1.5 else "tie" for n in names}
        return choices(column, sides)
    return choices(column, VERDICTS, strict=strict, listed="A, B, tie")


def choices(
    column: pa.ChunkedArray, options: Mapping[str, Any], *, strict: bool = True, listed: str = ""
) -> Any:
    """What `options` gives for each cell, in any case. Unless `strict`, other cells are null."""
    found, listed = coded(column), _PASSES_LISTED if options is PASSES else listed
    spellings = [name.casefold() for name in found.names]
    if strict:
        unknown = [name not in options and name not in _NOTHING for name in spellings]
        refuse(
            np.array([*unknown, False])[found.codes],
            f"is not one of: {listed or ', '.join(options)}",
        )
    kind = pa.array(list(options.values())).type
    return found.mapped([options.get(name) for name in spellings], kind)


def equal_to(column: pa.ChunkedArray, value: str) -> Any:
    """In any case, with 5.0 as 5 and no as false. An empty cell is null, unless one is meant."""

    def meaning(cell: str) -> object:
        word = "" if cell.casefold() in _NOTHING else cell.casefold()
        return float(word) if re.match(_NUMBER, word) else FLAGS.get(word, word)

    found, wanted = coded(column), meaning(plain_name(value))
    cells = list(map(meaning, found.names))
    if wanted == "":
        return found.mapped([cell == "" for cell in cells], pa.bool_()).fill_null(True)
    if isinstance(wanted, str) and wanted not in cells:  # a slip would label all rows alike
        raise BadCell(
            0, f"is not {value!r}, nor is any other. It has: {', '.join(found.names):.200}"
        )
    return found.mapped([None if cell == "" else cell == wanted for cell in cells], pa.bool_())


def decimals(column: pa.ChunkedArray, decimal_comma: bool) -> NDArray[np.float64]:
    """Numbers, with NaN for an empty cell."""
    if _is_numeric(column):
        return _floats(column)
    cells = _lowered(column)
    if not decimal_comma:
        refuse(
            is_true(pc.match_substring_regex(cells, r"^\$?[1-9]\d{0,2},\d{3}$")),
            "may have a decimal comma or a thousands separator; write it without the comma",
        )
    return _parsed(cells, "a number")


def integers(column: pa.ChunkedArray, decimal_comma: bool, kind: pa.DataType) -> pa.Array:
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    if _is_numeric(column):
        values = _floats(column)
    else:
        cells = _lowered(column)
        separator = "[.' \u00a0\u202f]" if decimal_comma else "[,' \u00a0\u202f]"
        grouped = pc.match_substring_regex(cells, rf"^[1-9]\d{{0,2}}({separator}\d{{3}})+$")
        plain = pc.if_else(grouped, pc.replace_substring_regex(cells, separator, ""), cells)
        values = _parsed(plain, "a whole number")
    refuse(np.floor(values) < values, "is not a whole number")
    refuse(abs(values) >= min(2 ** (kind.bit_width - 1), _LARGEST_EXACT_FLOAT), "is too large")
    return nullable(values).cast(kind)


def credits(column: pa.ChunkedArray) -> NDArray[np.float64]:
    """Shares from 0 to 1, which may be written true or false; NaN for an empty cell."""
    expected = "true, false or a number from 0 to 1"
    if _is_numeric(column):
        values = _floats(column)
    else:
        found = coded(column)
        spellings = [name.lower() for name in found.names]
        digits = pa.array([str(int(FLAGS[s])) if s in FLAGS else s for s in spellings], pa.string())
        try:
            values = np.append(_parsed(digits, expected), np.nan)[found.codes]
        except BadCell as error:
            raise BadCell(int(np.argmax(found.codes == error.row)), str(error)) from None
    refuse((values < 0) | (values > 1), f"is not {expected}")
    return values


def refuse(bad: NDArray[np.bool_], cause: str) -> None:
    if bad.any():
        raise BadCell(int(bad.argmax()), cause)


def _refuse_nested(column: Any) -> None:
    if pa.types.is_nested(column.type):
        refuse(is_true(column.is_valid()), "is a list or an object, where one value belongs")


def _is_numeric(column: pa.ChunkedArray) -> bool:
    kind = column.type
    return (
        pa.types.is_floating(kind) or pa.types.is_integer(kind) or kind in (pa.bool_(), pa.null())
    )


def _floats(column: Any) -> NDArray[np.float64]:
    if column.null_count:
        column = column.cast(pa.float64(), safe=False)
    values = np.asarray(column).astype(np.float64)  # a copy: the user may change their table
    refuse(np.isinf(values), "is not a finite number")
    return values


def _lowered(column: Any) -> Any:
    return pc.utf8_lower(pc.utf8_trim_whitespace(text(column)))


def _parsed(cells: Any, expected: str) -> NDArray[np.float64]:
    filled = pc.if_else(pc.is_in(cells, pa.array(_NOTHING)), None, cells)
    digits = pc.replace_substring(pc.utf8_trim(filled, "$ "), ",", ".")
    refuse(is_true(pc.invert(pc.match_substring_regex(digits, _NUMBER))), f"is not {expected}")
    return _floats(digits.cast(pa.float64()))
