"""The one way in for a user's table, from a file or from memory.

Cells stay as they were written until a reader asks for a column as text, numbers or choices, so
nothing is retyped by guesswork. Whatever does not fit is refused with its file, line and column.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass, replace
from difflib import get_close_matches
from itertools import filterfalse, islice
from os import PathLike, fspath
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rankjudge.core.columns import nullable
from rankjudge.core.errors import InputError
from rankjudge.core.records import Item
from rankjudge.core.text import is_encodable, name_key
from rankjudge.readers import cells
from rankjudge.readers.cells import BadCell, Coded
from rankjudge.readers.label_sheets import ITEM_IDS, SHEET, joined, without_sheets
from rankjudge.readers.table_files import (
    Columns,
    from_arrow,
    from_rows,
    local_path,
    parse_json,
    read_columns,
)

T = TypeVar("T")
_TEST = re.compile(r"(.+?)(==|!=|>=|<=|>|<)(.*)")
_ORDERS = {">=": pc.greater_equal, "<=": pc.less_equal, ">": pc.greater, "<": pc.less}


class Table:
    """Columns found by name, whatever their case and spacing. An absent one reads as empty."""

    def __init__(self, name: str, columns: Columns) -> None:
        self.name = name
        self.notes = columns.notes
        self.headers = [header.strip() for header, _ in columns.cells if header.strip()]
        self.ignored = columns.ignored
        self._columns = columns
        self._found: dict[str, list[Any]] = {}
        for header, column in columns.cells:
            self._found.setdefault(name_key(header), []).append(column)

    def __len__(self) -> int:
        return len(self._columns.cells[0][1]) if self._columns.cells else 0

    def __contains__(self, column: str) -> bool:
        return name_key(column) in self._found

    def first_of(self, *columns: str) -> str | None:
        return next((column for column in columns if column in self), None)

    def require(self, *columns: str) -> None:
        if missing := [column for column in columns if column not in self]:
            raise InputError(f"{self.name} has no column {' or '.join(missing)}. {self.listing()}")

    def listing(self) -> str:
        return f"Its columns are: {', '.join(self.headers) or 'none':.400}."

    def place(self, row: int) -> str:
        lines = self._columns.lines
        return f"{self.name}, row {row + 1}" if lines is None else f"{self.name}, line {lines[row]}"

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.place(row)}: {cause}.")

    def unnested(self, *columns: str) -> "Table":
        """This table, with each field of the objects in `columns` as a column `column.field`."""
        added = []
        for column in filter(self.__contains__, columns):
            objects = [cell if isinstance(cell, dict) else {} for cell in self.values(column)]
            added += [(f"{column}.{h}", cell) for h, cell in from_rows(objects, self.name).cells]
        return self._with(cells=[*self._columns.cells, *added])

    def renamed(self, columns: Mapping[str, str], *, strict: bool = True) -> "Table":
        """This table with each of their columns under our name. `columns` maps ours to theirs.

        Theirs may be a field, as in `info.reward` or `votes.0`, a test of one, as in `stars>=4`,
        or empty to leave ours unread.
        Unless `strict`, one that is missing earns a note, as it does if the table has ours.
        """
        added, replaced = [], set()
        notes: list[str] = []
        for ours, theirs in columns.items():
            if theirs and (found := self._tested(theirs, notes)) is not None:
                added.append((ours, found))
            elif theirs and strict and ours not in self:
                raise InputError(f"{self.name} has no column {_header(theirs)}. {self.listing()}")
            elif theirs:
                notes.append(f"{self.name} has no column {theirs} to read as {ours}.")
                continue
            replaced |= {name_key(ours), name_key(theirs)}
        kept = [cell for cell in self._columns.cells if name_key(cell[0]) not in replaced]
        ignored = frozenset(name_key(ours) for ours, theirs in columns.items() if not theirs)
        return self._with(cells=[*added, *kept], notes=(*self.notes, *notes), ignored=ignored)

    def _tested(self, theirs: str, notes: list[str]) -> Any:
        """A field, or whether it passes a test. A header may look like one, and then wins."""
        test = _TEST.fullmatch(theirs)
        if not test or theirs.casefold() in map(str.casefold, self.headers):
            return self._field(theirs)
        path, sign, value = map(str.strip, test.groups())
        if (found := self._field(path)) is None:
            return None
        own = self._with(cells=[(path, found)])
        if sign in ("==", "!="):
            equal = own._read(path, lambda raw: cells.equal_to(raw, value))
            # `==good` takes a `TBD` or a typing slip for the opposite, so say what else there was.
            others = Counter(own.names(path).filter(pc.invert(equal)).drop_null().to_pylist())
            if len(others) > 1:
                listed = ", ".join(f"{cell!r:.40} ({n:,})" for cell, n in others.most_common(8))
                notes.append(
                    f"{self.name}: {theirs} is {'false' if sign == '==' else 'true'} for {listed}"
                    f"{', …' * (len(others) > 8)}. An empty cell would be unlabelled."
                )
            return equal if sign == "==" else pc.invert(equal)
        if not re.fullmatch(r"-?\d*\.?\d+", value):
            raise InputError(f"In {theirs}, {sign} must be followed by a number.")
        return _ORDERS[sign](nullable(own.decimals(path)), float(value))

    def _field(self, path: str) -> Any:
        if path in self:
            return self._raw(path)
        parent, _, key = path.rpartition(".")
        if not parent or (outer := self._field(parent)) is None:
            return None
        found = [_inner(cell, key) for cell in _as_list(outer)]
        return found if any(cell is not None for cell in found) else None

    def regrouped(
        self, columns: dict[str, Any], rows: list[int], notes: tuple[str, ...]
    ) -> "Table":
        """Other cells, each row of which began at one of this table's `rows`."""
        lines = self._columns.lines
        return self._with(
            cells=list(columns.items()),
            lines=None if lines is None else [lines[row] for row in rows],
            notes=(*self.notes, *notes),
        )

    def with_column(self, name: str, values: list[Any], notes: tuple[str, ...]) -> "Table":
        kept = [cell for cell in self._columns.cells if name_key(cell[0]) != name_key(name)]
        return self._with(cells=[(name, values), *kept], notes=(*self.notes, *notes))

    def _with(self, **changes: Any) -> "Table":
        return Table(self.name, replace(self._columns, **changes))

    def sample(self, column: str) -> list[Any]:
        """The first few cells that hold anything."""
        if len(self._found.get(name_key(column), ())) != 1:
            return []
        return list(islice(filterfalse(is_blank, self.each(column)), 5))

    def is_arrow(self, column: str) -> bool:
        return isinstance(self._raw(column), pa.Array | pa.ChunkedArray)

    def values(self, column: str) -> list[Any]:
        """The cells as Python objects, nested ones included."""
        return _as_list(self._raw(column))

    def each(self, column: str) -> Iterator[Any]:
        """As `values`, a few at a time: conversations take much more room as Python objects."""
        raw = self._raw(column)
        for start in range(0, len(raw), 100):
            yield from _as_list(raw[start : start + 100])

    def arrow(self, column: str) -> pa.ChunkedArray:
        raw = self._raw(column)
        if not isinstance(raw, pa.Array | pa.ChunkedArray):
            try:
                raw = pa.array(raw, from_pandas=True)
            except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
                raw = self._as_text(column)
        if isinstance(raw.type, pa.BaseExtensionType):  # such as UUIDs
            raw = self._as_text(column)
        return raw if isinstance(raw, pa.ChunkedArray) else pa.chunked_array([raw])

    def text(self, column: str) -> Any:
        """Strings exactly as written."""
        return self._read(column, cells.text)

    def coded(self, column: str, *, required: bool = False) -> Coded:
        """Names or ids: trimmed, and otherwise as written, so `007` and `NA` stay themselves."""
        found = self._read(column, cells.coded)
        if required and len(self) and found.codes.min() < 0:
            raise self.error(int(found.codes.argmin()), f"{column} is empty")
        return found

    def names(self, column: str, *, required: bool = False) -> pa.Array:
        return self.coded(column, required=required).column()

    def choices(self, column: str, options: Mapping[str, Any], *, strict: bool = True) -> pa.Array:
        """`options` maps lower-case spellings to values."""
        return self._read(column, lambda raw: cells.choices(raw, options, strict=strict))

    def verdicts(self, column: str, *, strict: bool = True) -> pa.Array:
        """`A`, `B` or `tie`, from spellings such as `A>B`, `model_a`, or 1 and 2."""
        return self._read(column, lambda raw: cells.verdicts(raw, strict=strict))

    def flags(self, column: str) -> pa.Array:
        return self.choices(column, cells.FLAGS)

    def integers(self, column: str, kind: pa.DataType | None = None) -> pa.Array:
        comma = self._columns.decimal_comma
        return self._read(column, lambda raw: cells.integers(raw, comma, kind or pa.int64()))

    def decimals(self, column: str) -> NDArray[np.float64]:
        return self._read(column, lambda raw: cells.decimals(raw, self._columns.decimal_comma))

    def credits(self, column: str) -> NDArray[np.float64]:
        return self._read(column, cells.credits)

    def _raw(self, column: str) -> Any:
        found = self._found.get(name_key(column)) or [pa.nulls(len(self))]
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns called {column}; keep one.")
        return found[0]

    def _read(self, column: str, convert: Callable[[pa.ChunkedArray], T]) -> T:
        raw = self.arrow(column)
        try:
            return convert(raw)
        except BadCell as error:
            raise self.error(
                error.row, f"{column} {raw[error.row].as_py()!r:.60} {error}"
            ) from None

    def _as_text(self, column: str) -> pa.Array:
        spelled = [self._spelled(column, row, cell) for row, cell in enumerate(self.values(column))]
        return pa.array(spelled, pa.string())

    def _spelled(self, column: str, row: int, cell: Any) -> str | None:
        """A cell of a column that mixes types."""
        if isinstance(cell, Collection) and not isinstance(cell, str):
            raise self.error(row, f"{column} is a list or an object, where one value belongs")
        if is_missing(cell):
            return None
        spelled = str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
        if not is_encodable(spelled):
            raise self.error(row, f"{column} holds half of a Unicode surrogate pair")
        return spelled


def read_table(
    source: Any,
    expected: Collection[str] = (),
    *,
    name: str | None = None,
    columns: Mapping[str, str] | None = None,
    strict: bool = True,
    unread: Collection[str] = (),
    alone: bool = True,
) -> Table:
    """A CSV, JSON, JSON Lines, Parquet or Excel file, or a DataFrame, Dataset, Arrow table or rows.

    `expected` are the columns that the caller reads; a sheet's header is the line that names the
    most of them. `columns` and `strict` are as in `Table.renamed`. Messages call the table `name`.
    A Parquet file's `unread` columns stay on disk. A column written `FILE:COLUMN` comes from that
    sheet, which must match some row if the table stands `alone`.
    """
    columns = columns or {}
    for ours, theirs in columns.items():
        if expected and name_key(ours) not in map(name_key, expected):
            raise InputError(_unknown_column(ours, theirs, expected))
    if isinstance(source, Table):
        table = source
    elif isinstance(source, str | PathLike):
        path, name = local_path(fspath(source)), name or fspath(source)
        headers = [*expected, *map(_header, without_sheets(columns).values())]
        table = Table(name, read_columns(path, name, headers, unread))
    else:
        name = name or "The table"
        table = Table(name, _in_memory(source, name))
    if not (columns and len(table)):
        return table
    table = table.renamed(own := without_sheets(columns), strict=strict)
    ids = {ours: own[ours] for ours in ("pair_id", "document_id") if own.get(ours)}
    for ours, theirs in columns.items():
        if place := SHEET.fullmatch(theirs):
            header = _header(place["column"])
            sheet = read_table(place["file"], (header, "line", "row", *ITEM_IDS, *ids.values()))
            if sheet._tested(place["column"], []) is None:
                sheet.require(header)
            sheet = sheet.renamed(
                {ours: place["column"]} | {o: t for o, t in ids.items() if t in sheet}
            )
            found, note = joined(table, sheet, ours, alone and strict)
            table = table.with_column(ours, found, (*sheet.notes, note))
    return table


def _header(theirs: str) -> str:
    return test[1] if (test := _TEST.fullmatch(theirs)) else theirs


def _unknown_column(ours: str, theirs: str, expected: Collection[str]) -> str:
    cause = f"--column {ours}={theirs}: {ours} is not a column that rankjudge reads"
    if close := get_close_matches(ours, expected, 1, 0.75):
        return f"{cause}. Did you mean {close[0]}={theirs}?"
    if theirs in expected:
        return f"{cause}. Ours comes first: {theirs}={ours}."
    return f"{cause} here. These are: {', '.join(dict.fromkeys(expected)):.600}."


def _as_list(column: Any) -> list[Any]:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        rows = column.to_pylist()
        holds_json = "arrow.json" in str(column.type)
        return [_decoded(cell, column.type) for cell in rows] if holds_json else list(rows)
    return [None if is_missing(cell) else cell for cell in column]


def _decoded(cell: Any, kind: pa.DataType) -> Any:
    """`datasets` keeps values of mixed types, such as a message's content, as JSON text."""
    if cell is not None and isinstance(kind, pa.JsonType):
        with suppress(ValueError):
            return parse_json(cell)
    if isinstance(cell, dict):
        return {key: _decoded(inner, kind.field(key).type) for key, inner in cell.items()}
    return [_decoded(inner, kind.value_type) for inner in cell] if isinstance(cell, list) else cell


def _inner(cell: Any, key: str) -> Any:
    """A field of an object or an entry of a list, either of which may be JSON text."""
    with suppress(ValueError, LookupError, TypeError):
        cell = parse_json(cell) if isinstance(cell, str) else cell
        if isinstance(cell, Mapping):
            return cell[key]
        return None if isinstance(cell, str) else cell[int(key)]
    return None


def _in_memory(source: Any, name: str) -> Columns:
    # Recognised by their methods, so that neither pandas nor datasets is imported for the test.
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        if any(level and level not in source.columns for level in source.index.names):
            source = source.reset_index(allow_duplicates=True)
        return Columns([(str(header), series) for header, series in source.items()])
    if hasattr(source, "with_format") and hasattr(source, "num_rows"):
        if isinstance(source, Mapping):
            raise InputError(f"Choose one split of the dataset: {', '.join(map(str, source))}.")
        return from_arrow(source.with_format("arrow")[:])
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema"):
        return from_arrow(pa.table(source))
    if isinstance(source, Mapping):
        lengths = {
            len(column) if isinstance(column, Collection) and not isinstance(column, str) else None
            for column in source.values()
        }
        if None in lengths or len(lengths) > 1:
            raise InputError(f"{name}: a dict must hold columns of equal length.")
        return Columns([(str(header), list(column)) for header, column in source.items()])
    if isinstance(source, Iterable):
        return from_rows([_fields(row) for row in source], name)
    raise InputError(f"Expected a table or a file name, not {type(source).__name__}.")


def _fields(row: Any) -> Any:
    if isinstance(row, Item):
        return row.row()
    return vars(row) if is_dataclass(row) else row


def is_missing(cell: Any) -> bool:
    if isinstance(cell, float):
        return cell != cell
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str | list | tuple | np.ndarray) and not len(cell))
