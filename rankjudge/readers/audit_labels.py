"""Audit labels: whether a pair was found clean, ambiguous or noise (mislabelled)."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.readers.spreadsheets import unguarded
from rankjudge.readers.tables import Table, read_table

LABELS = ("clean", "ambiguous", "noise")
EXCLUDED = ("ambiguous", "noise")  # curation leaves these pairs out
AUDIT_FILE = "audit.csv"  # in a run folder
AUDIT_COLUMN = "audit_label"  # of a release's pairs
# Why a pair was reread, and the model that reread it, if no person did.
AUDIT_SAMPLE, AUDIT_MODEL = AUDIT_DETAILS = ("audit_sample", "audit_model")
RANDOM = "random"  # as a sample: drawn from the pairs that were not chosen for another reason

HEADERS = ("pair_id", "label", "note")


def read_labels(labels: Any) -> dict[str, str]:
    """Labels by pair id, from a file or table with `pair_id` and `label`, or from such a dict.

    Rows without a label are skipped, so a sheet may be filled in part.
    """
    table = label_table(labels)
    column = AUDIT_COLUMN if AUDIT_COLUMN in table else "label"
    table.require("pair_id", column)
    given = table.choices(column, {label: label for label in LABELS}).to_pylist()
    found: dict[str, str] = {}
    for row, (pair_id, label) in enumerate(zip(sheet_ids(table), given, strict=True)):
        if label and not pair_id:
            raise table.error(row, "pair_id is empty")
        if label and found.setdefault(pair_id, label) != label:
            raise table.error(row, f"pair {pair_id!r} is labelled {found[pair_id]} and {label}")
    return found


def read_details(sheets: Iterable[Any]) -> dict[str, dict[str, str]]:
    """For each of `AUDIT_DETAILS`, what these sheets say, by pair id."""
    found: dict[str, dict[str, str]] = {name: {} for name in AUDIT_DETAILS}
    for table in map(label_table, sheets):
        for name in AUDIT_DETAILS:
            cells = zip(sheet_ids(table), table.names(name).to_pylist(), strict=True)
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


def label_table(labels: Any) -> Table:
    if isinstance(labels, Mapping) and all(isinstance(v, str | None) for v in labels.values()):
        labels = {"pair_id": list(labels), "label": list(labels.values())}
    return read_table(labels, HEADERS)


def sheet_ids(table: Table) -> list[str]:
    return [unguarded(pair_id or "") for pair_id in table.names("pair_id").to_pylist()]
