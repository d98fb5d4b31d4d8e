"""Audit labels: whether a pair was found clean, ambiguous or noise (mislabelled)."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.core.text import name_key
from rankjudge.readers.files import write_file
from rankjudge.readers.spreadsheets import csv_bytes, unguarded
from rankjudge.readers.table_files import local_path
from rankjudge.readers.tables import Table, read_table

LABELS = ("clean", "ambiguous", "noise")
EXCLUDED = ("ambiguous", "noise")  # curation leaves these pairs out
AUDIT_FILE = "audit.csv"  # in a run folder
AUDIT_COLUMN = "audit_label"  # of a release's pairs
# Why a pair was reread, and the model that reread it, if no person did.
AUDIT_SAMPLE, AUDIT_MODEL = AUDIT_DETAILS = ("audit_sample", "audit_model")
RANDOM = "random"  # as a sample: drawn from the pairs that were not chosen for another reason

_HEADERS = ("pair_id", "label", "note")


def read_labels(labels: Any) -> dict[str, str]:
    """Labels by pair id, from a file or table with `pair_id` and `label`, or from such a dict.

    Rows without a label are skipped, so a sheet may be filled in part.
    """
    table = _table(labels)
    column = AUDIT_COLUMN if AUDIT_COLUMN in table else "label"
    table.require("pair_id", column)
    given = table.choices(column, {label: label for label in LABELS}).to_pylist()
    found: dict[str, str] = {}
    for row, (pair_id, label) in enumerate(zip(_pair_ids(table), given, strict=True)):
        if label and not pair_id:
            raise table.error(row, "pair_id is empty")
        if label and found.setdefault(pair_id, label) != label:
            raise table.error(row, f"pair {pair_id!r} is labelled {found[pair_id]} and {label}")
    return found


def read_details(sheets: Iterable[Any]) -> dict[str, dict[str, str]]:
    """For each of `AUDIT_DETAILS`, what these sheets say, by pair id."""
    found: dict[str, dict[str, str]] = {name: {} for name in AUDIT_DETAILS}
    for table in map(_table, sheets):
        for name in AUDIT_DETAILS:
            cells = zip(_pair_ids(table), table.names(name).to_pylist(), strict=True)
            found[name] |= {i: c.lower() if name == AUDIT_SAMPLE else c for i, c in cells if c}
    return found


def merge_labels(several: Iterable[Mapping[str, str]]) -> dict[str, str]:
    merged: dict[str, str] = {}
    for pair_id, label in (item for labels in several for item in labels.items()):
        if merged.setdefault(pair_id, label) != label:
            raise InputError(
                f"Pair {pair_id!r} is audited as {merged[pair_id]} in one source and as {label} "
                "in another. Mend one, or settle it with --labels."
            )
    return merged


def chosen_labels(
    given: Any, own: Callable[[], dict[str, str]], pair_ids: Iterable[str]
) -> tuple[dict[str, str], list[str]]:
    """The `given` labels or else a source's `own`, for the pairs that exist, and notes."""
    labels = own() if given is None else read_labels(given)
    known = (
        {pair_id: labels[pair_id] for pair_id in pair_ids if pair_id in labels} if labels else {}
    )
    if not (strays := sorted(labels.keys() - known.keys())):
        return known, []
    cause = f"{len(strays):,} audit labels name pairs that are not here, such as {strays[0]!r}."
    if given is not None and not known:
        raise InputError(f"{cause} Are they for another source, or did a spreadsheet retype ids?")
    return known, [cause]


def read_notes(path: str | PathLike[str]) -> dict[str, str]:
    table = _table(path)
    notes = zip(_pair_ids(table), table.text("note").to_pylist(), strict=True)
    return {pair_id: unguarded(note) for pair_id, note in notes if note}


def save_label(
    path: str | PathLike[str], pair_id: str, label: str | None, note: str | None = None
) -> None:
    """Set one pair's label in a CSV file, or clear it with None. Without `note` the old one stays.

    Other rows and columns are kept, and writers in other threads and processes wait their turn.
    """
    from filelock import FileLock

    file = local_path(Path(path)).resolve()
    if label not in (*LABELS, None):
        raise InputError(f"An audit label is one of {', '.join(LABELS)}, not {label!r}.")
    if file.suffix.lower() != ".csv":
        raise InputError(f"Audit labels are saved to a .csv file, not to {path}.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_name(f".{file.name}.lock")):
        header, rows = _sheet(file) if file.exists() else (list(_HEADERS), [])
        if not any(row["pair_id"] == pair_id for row in rows):
            rows.append({"pair_id": pair_id})
        for row in rows:
            if row["pair_id"] == pair_id:
                if row.get("label") != label:  # it is no longer the model's
                    row.pop(AUDIT_MODEL, None)
                row.update(label=label, note=row.get("note") if note is None else note)
        write_file(file, csv_bytes(header, rows))


def _sheet(file: Path) -> tuple[list[str], list[dict[str, Any]]]:
    table = _table(file)
    read_labels(table)  # never write over a file that is something else
    ours = {name_key(name): name for name in _HEADERS} | {name_key(AUDIT_COLUMN): "label"}
    columns = {
        ours.get(name_key(name), name): [unguarded(cell or "") for cell in table.values(name)]
        for name in table.headers
    } | {"pair_id": _pair_ids(table)}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return list(dict.fromkeys([*columns, *_HEADERS])), rows


def _table(labels: Any) -> Table:
    if isinstance(labels, Mapping) and all(isinstance(v, str | None) for v in labels.values()):
        labels = {"pair_id": list(labels), "label": list(labels.values())}
    return read_table(labels, _HEADERS)


def _pair_ids(table: Table) -> list[str]:
    return [unguarded(pair_id or "") for pair_id in table.names("pair_id").to_pylist()]
