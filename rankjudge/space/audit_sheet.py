"""The audit sheet that the Space writes labels and notes into."""

from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock

from rankjudge.core.errors import InputError
from rankjudge.core.text import name_key
from rankjudge.readers.audit_labels import (
    AUDIT_COLUMN,
    AUDIT_MODEL,
    HEADERS,
    LABELS,
    label_table,
    read_labels,
    sheet_ids,
)
from rankjudge.readers.files import write_file
from rankjudge.readers.spreadsheets import csv_bytes, unguarded
from rankjudge.readers.table_files import local_path


def read_notes(path: str | PathLike[str]) -> dict[str, str]:
    table = label_table(path)
    notes = zip(sheet_ids(table), table.text("note").to_pylist(), strict=True)
    return {pair_id: unguarded(note) for pair_id, note in notes if note}


def save_label(
    path: str | PathLike[str], pair_id: str, label: str | None, note: str | None = None
) -> None:
    """Set one pair's label in a CSV file, or clear it with None. Without `note` the old one stays.

    Other rows and columns are kept, and writers in other threads and processes wait their turn.
    """
    file = local_path(Path(path)).resolve()
    if label not in (*LABELS, None):
        raise InputError(f"An audit label is one of {', '.join(LABELS)}, not {label!r}.")
    if file.suffix.lower() != ".csv":
        raise InputError(f"Audit labels are saved to a .csv file, not to {path}.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_name(f".{file.name}.lock")):
        header, rows = _sheet(file) if file.exists() else (list(HEADERS), [])
        if not any(row["pair_id"] == pair_id for row in rows):
            rows.append({"pair_id": pair_id})
        for row in rows:
            if row["pair_id"] == pair_id:
                if row.get("label") != label:  # it is no longer the model's
                    row.pop(AUDIT_MODEL, None)
                row.update(label=label, note=row.get("note") if note is None else note)
        write_file(file, csv_bytes(header, rows))


def _sheet(file: Path) -> tuple[list[str], list[dict[str, Any]]]:
    table = label_table(file)
    read_labels(table)  # never write over a file that is something else
    ours = {name_key(name): name for name in HEADERS} | {name_key(AUDIT_COLUMN): "label"}
    columns = {
        ours.get(name_key(name), name): [unguarded(cell or "") for cell in table.values(name)]
        for name in table.headers
    } | {"pair_id": sheet_ids(table)}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return list(dict.fromkeys([*columns, *HEADERS])), rows
