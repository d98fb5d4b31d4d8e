"""Splitting CSV, JSON, Parquet and Excel files into columns, keeping track of each row's line."""

import csv
import io
import json
import re
import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from rankjudge.core.errors import InputError
from rankjudge.core.text import counted, name_key
from rankjudge.readers.files import open_text
from rankjudge.readers.limits import TEXT, WORKBOOK, Limit

TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")
MAX_SHEET_CELLS = 30_000_000
_HEADER_LINES = 50
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Columns:
    """A table's cells as they came: Arrow arrays, pandas series or lists, under their headers."""

    cells: Sequence[tuple[str, Any]]
    lines: Sequence[int] | NDArray[np.int64] | None = None  # None where rows are not lines
    decimal_comma: bool = False
    notes: tuple[str, ...] = ()
    ignored: frozenset[str] = frozenset()  # our columns that the user asked us not to look for


def local_path(source: str | Path) -> Path:
    """The path that a user typed, which is then safe to test for existence."""
    try:
        path = Path(source).expanduser()
        path.exists()
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", "no such file or folder")
        raise InputError(f"Cannot read {source!s:.100}: {cause}.") from error
    return path


def table_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_table(path: Path) -> bool:
    return table_suffix(path) in TABLE_SUFFIXES


def read_columns(
    path: Path, name: str, expected: Collection[str], unread: Collection[str] = ()
) -> Columns:
    suffix = table_suffix(path)
    if not path.exists():
        raise InputError(f"{name}: no such file.")
    if suffix == ".parquet":
        try:
            return from_arrow(_parquet(path, name, unread))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{name} is not a readable Parquet file: {error}") from error
    keys = {name_key(column) for column in expected}
    if suffix == ".xlsx":
        return _from_workbook(path, name, keys)
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{name} is a workbook; save it as .xlsx or as CSV (UTF-8).")
    if suffix in (".zip", ".tar", ".tgz", ".7z", ".bz2", ".xz", ".zst"):
        raise InputError(f"{name} is an archive; unpack it. Only a gzipped table is read as it is.")
    with open_text(path, name=name) as file:
        head = list(islice(file, _HEADER_LINES))
        if not any(map(str.strip, head)):
            raise InputError(f"{name} is empty, or its first {_HEADER_LINES} lines are.")
        if "json" in suffix or re.match(r'\s*(\[\s*)?\{\s*"', "".join(head)):
            return _from_json(head, file, name)
        return _from_csv(head, file, name, keys)


def _parquet(path: Path, name: str, unread: Collection[str]) -> pa.Table:
    file = pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
    if (size := parquet_bytes(file)) > TEXT.most:
        import psutil

        memory = psutil.virtual_memory().total
        Limit(memory, "of memory, unpacked", "save fewer rows or columns").check(size, name)
    schema = pa.schema(field for field in file.schema_arrow if field.name not in unread)
    batches = file.iter_batches(columns=schema.names if unread else None)  # `read` peaks higher
    table = pa.Table.from_batches(batches, schema)
    pa.default_memory_pool().release_unused()
    return table


def parquet_bytes(file: pq.ParquetFile) -> int:
    return sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups))


def is_empty_parquet(path: Path) -> bool:
    """From its footer alone. What is wrong with any other file is for `read_columns` to say."""
    try:
        return bool(pq.read_metadata(path).num_rows == 0)
    except (pa.ArrowException, OSError):
        return False


def from_arrow(table: pa.Table) -> Columns:
    return Columns(list(zip(table.column_names, table.columns, strict=True)))


def from_rows(rows: Sequence[Any], name: str, lines: Sequence[int] | None = None) -> Columns:
    headers: dict[Any, None] = {}
    for index, row in enumerate(rows):
        if not isinstance(row, dict | Mapping):
            place = f"line {lines[index]}" if lines else f"row {index + 1}"
            raise InputError(f"{name}, {place}: a row must have named fields, not be {row!r:.40}.")
        headers.update(row)
    spellings: dict[str, list[Any]] = {}
    for header in headers:
        spellings.setdefault(name_key(header), []).append(header)
    cells = []
    for group in spellings.values():
        # Rows may spell one field differently, as long as no row has it twice.
        if len(group) > 1 and all(sum(header in row for header in group) < 2 for row in rows):
            merged = [next((row[h] for h in group if h in row), None) for row in rows]
            cells.append((str(group[0]), merged))
        else:
            cells += [(str(header), [row.get(header) for row in rows]) for header in group]
    return Columns(cells, lines)


def parse_json(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        try:
            return json.loads(text)  # Python writes NaN for an empty cell, which orjson refuses
        except RecursionError:
            raise json.JSONDecodeError("nested too deeply", text, 0) from None
        except json.JSONDecodeError:
            raise
        except ValueError:
            raise json.JSONDecodeError("a number is too long", text, 0) from None


def _from_json(head: list[str], rest: TextIO, name: str) -> Columns:
    """JSON Lines, which are never held as one text, or else one JSON value."""
    first, *others = filter(str.strip, head)
    try:
        by_line = bool(others) and parse_json(first) is not None
    except json.JSONDecodeError:
        by_line = False
    if by_line:
        rows = {
            number: _json(text, name, number)
            for number, line in enumerate(chain(head, rest), 1)
            if (text := line.lstrip("\ufeff").strip())  # joined files keep their byte-order marks
        }
        return from_rows(list(rows.values()), name, list(rows))
    whole = _json("".join(head) + rest.read(), name)
    if isinstance(whole, dict) and len(whole) == 1:
        (wrapped,) = whole.values()  # as in {"data": [...]}
        is_rows = isinstance(wrapped, list) and all(isinstance(row, dict) for row in wrapped)
        if is_rows and not _is_conversation(wrapped):
            whole = wrapped
    if isinstance(whole, dict) and (columns := _by_column(whole)):
        return columns
    return from_rows(whole if isinstance(whole, list) else [whole], name)


def _json(text: str, name: str, first_line: int = 1) -> Any:
    try:
        return parse_json(text)
    except json.JSONDecodeError as error:
        place = f"{name}, line {first_line + error.lineno - 1}"
        near = " ".join(text[max(error.pos - 20, 0) : error.pos + 20].split())
        raise InputError(f"{place}: not valid JSON near {near!r}: {error.msg}.") from None


def _is_conversation(cell: Any) -> bool:
    """In a file of one row, a list of messages is a cell, and neither rows nor a column."""
    first = cell[0] if isinstance(cell, list) and cell and isinstance(cell[0], dict) else {}
    spoken = first.keys() & {"role", "from", "lc"} or first.get("type") in ("system", "human")
    return bool(spoken) and "conversation_id" not in first


def _by_column(whole: dict[str, Any]) -> Columns | None:
    """An object of columns, each a list or, as pandas writes them, an object keyed by row."""
    columns = list(whole.values())
    if all(isinstance(c, dict) and c.keys() == columns[0].keys() for c in columns):
        return Columns([(h, [c[row] for row in columns[0]]) for h, c in whole.items()])
    if any(map(_is_conversation, columns)):
        return None
    if all(isinstance(c, list) and len(c) == len(columns[0]) for c in columns):
        return Columns(list(whole.items()))
    return None


def _from_workbook(path: Path, name: str, expected: set[str]) -> Columns:
    """The sheet whose header names the most expected columns, or else the first."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_workbook_size(path, name)
        with CalamineWorkbook.from_path(path) as book:
            loaded = {
                t: book.get_sheet_by_name(t, load_merged_cells=True) for t in book.sheet_names
            }
    except (CalamineError, zipfile.BadZipFile, zlib.error, OSError) as error:
        raise InputError(f"{name} is not a readable Excel workbook: {error}") from error
    sheets: dict[str, Any] = {
        title: sheet.to_python(skip_empty_area=False, preserve_errors=True)
        for title, sheet in loaded.items()
    }
    headers = [
        (title, index, [str(cell) for cell in row])
        for title, rows in sheets.items()
        for index, row in enumerate(rows[:_HEADER_LINES])
        if any(cell != "" for cell in row)
    ]
    if not headers:
        raise InputError(f"{name} is empty.")
    title, above, header = max(headers, key=lambda h: len(set(map(name_key, h[2])) & expected))
    for (top, at), (bottom, _) in loaded[title].merged_cell_ranges:  # only the top has the value
        for row in sheets[title][top + 1 : bottom + 1] if top > above and at < len(header) else ():
            row[at] = sheets[title][top][at]
    rows = {
        line: list(map(_workbook_cell, row))
        for line, row in enumerate(sheets[title][above + 1 :], above + 2)
        if any(str(cell).strip() for cell in row)
    }
    cells = [(column, [row[at] for row in rows.values()]) for at, column in enumerate(header)]
    note = f"{name}: only the sheet {title!r} was read, from its header in row {above + 1}."
    skipped = headers[0][:2] != (title, above) or headers[-1][0] != title
    return Columns(cells, list(rows), notes=(note,) if skipped else ())


def _check_workbook_size(path: Path, name: str) -> None:
    """Before it is read: one stray cell far from the table makes a sheet of billions."""
    WORKBOOK.check_file(path, name)
    with zipfile.ZipFile(path) as packed:
        for entry in packed.infolist():
            with packed.open(entry) as part:
                corner = re.search(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"', part.read(4096))
            if corner:
                width = reduce(lambda sum_, letter: sum_ * 26 + letter - 64, corner[1], 0)
                if width * int(corner[2]) > MAX_SHEET_CELLS:
                    raise InputError(
                        f"{name} has a sheet that reaches {(corner[1] + corner[2]).decode()}, over "
                        "the limit of 30 million cells. Delete its unused rows and columns."
                    )


def _workbook_cell(cell: Any) -> Any:
    """Excel stores every number as a float. One too large to be exact stays so, to be refused."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    cell = getattr(cell, "value", cell)  # a formula's error, such as #DIV/0!, as in a CSV
    return None if cell == "" else str(cell) if hasattr(cell, "isoformat") else cell


def _from_csv(head: list[str], rest: TextIO, name: str, expected: set[str]) -> Columns:
    csv.field_size_limit(max(csv.field_size_limit(), TEXT.most))  # a cell may be a document
    above, delimiter, header = _find_header(head, expected)
    body = "".join([*head[above + 1 :], rest.read()]).encode()
    # Arrow would keep the space after each delimiter.
    spaced = f"{delimiter} " in head[above] or f'{delimiter} "'.encode() in body
    usual = None if spaced else _one_row_a_line(body, delimiter, len(header), above + 2)
    cells, lines = usual or _any_rows(body, delimiter, len(header), above + 2, name)
    titled = any(name_key(line) for line in head[:above])
    notes = (f"{name}: the header is on line {above + 1}; the text above it was skipped.",)
    return Columns(
        list(zip(header, cells, strict=True)), lines, delimiter == ";", notes if titled else ()
    )


def _find_header(head: list[str], expected: set[str]) -> tuple[int, str, list[str]]:
    """The first line, under any delimiter, that names the most expected columns."""

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, bool, int, int]:
        index, _, fields = candidate
        keys = {name_key(field[:200]) for field in fields} - {""}
        return len(keys & expected), bool(keys), -index, len(fields)

    candidates = (
        (index, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for index, line in enumerate(head)
        for delimiter in _DELIMITERS
    )
    return max(candidates, key=merit)


def _one_row_a_line(
    body: bytes, delimiter: str, width: int, first_line: int
) -> tuple[list[Any], NDArray[np.int64]] | None:
    """Arrow's fast reader, for the usual file. It cannot name lines, so it passes on any other."""
    if body.count(b'"') % 2:
        return None
    names = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(body),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != body.count(b"\n") + (not body.endswith(b"\n")):
        return None
    filled = np.zeros(table.num_rows, bool)
    for column in table.columns:
        if not filled.all():
            filled |= np.asarray(pc.binary_length(pc.utf8_trim_whitespace(column))) > 0
    kept = table if filled.all() else table.filter(filled)
    return kept.columns, first_line + np.flatnonzero(filled)


def _any_rows(
    body: bytes, delimiter: str, width: int, first_line: int, name: str
) -> tuple[list[Any], list[int]]:
    text = map(bytes.decode, io.BytesIO(body))
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    columns: list[list[str]] = [[] for _ in range(width)]
    lines, line = [], first_line
    try:
        for row in reader:
            if any(map(str.strip, row)):
                if len(row) < width or any(map(str.strip, row[width:])):
                    raise InputError(
                        f"{name}, line {line}: {counted(len(row), 'cell')} from {row[0]!r:.30} on, "
                        f"but the header has {width}. Give each column a cell, and put quotes "
                        f"around any that holds {delimiter!r}."
                    )
                for column, cell in zip(columns, row, strict=False):
                    column.append(cell)
                lines.append(line)
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: a quote is not closed ({error}).") from None
    return columns, lines
