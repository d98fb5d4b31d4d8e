"""CSV in which no cell becomes a formula when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any

# Text that already starts with the guarding apostrophe gets one more, so that guarding is undone
# exactly.
_FORMULA = re.compile(r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")


def csv_bytes(header: Iterable[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    """Numbers stay numbers. The byte-order mark is what makes Excel read UTF-8."""
    names, text = list(header), io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(_guarded, names))
    writer.writerows([_guarded(row.get(name)) for name in names] for row in rows)
    return text.getvalue().encode("utf-8-sig")


def unguarded(cell: str) -> str:
    """A cell as it was before `csv_bytes` wrote it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _guarded(cell: Any) -> Any:
    if cell is None or isinstance(cell, int | float):
        return cell
    return f"'{cell}" if _FORMULA.match(str(cell)) else str(cell)
