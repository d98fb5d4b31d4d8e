"""Writing a build's tables. Pairs that leave them are neither lost nor rated on."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.records import Item
from rankjudge.core.text import counted
from rankjudge.readers.files import write_file
from rankjudge.readers.runs import TABLES, RunFolder


def save_build(
    run: RunFolder,
    record: Mapping[str, Any],
    pairs: Sequence[Item],
    verification: pa.Table | None,
    midway: bool,
) -> list[str]:
    """Returns notes. A build that is `midway`, as after a mistyped model, displaces no pair."""
    notes = []
    with run.updating():
        if leaving := left_out(run, pairs):
            if midway:
                return [
                    f"The tables in {run.path} stay as they were until this build is done, "
                    f"because it would leave out {counted(leaving, 'earlier pair')}."
                ]
            notes.append(
                f"This build leaves out {counted(leaving, 'earlier pair')}, and any matches on "
                f"them. The earlier tables are kept in {_copy_tables(run)}."
            )
            for name in ("judgments", "matches"):
                if (table := run.table(name)) is not None:
                    run.replace_table(name, table.filter(_among(pairs)))
        run.update_record(**record)
        if verification is not None:
            run.replace_table("verification", verification)
        run.replace_items(pairs)
    return notes


def left_out(run: RunFolder, pairs: Sequence[Item]) -> int:
    """How many of the folder's pairs are not among `pairs`."""
    earlier = run.table("pairs", ["pair_id"])
    return 0 if earlier is None else int(earlier.filter(~_among(pairs)).num_rows)


def _among(pairs: Sequence[Item]) -> pc.Expression:
    return pc.field("pair_id").isin(pa.array([pair.item_id for pair in pairs], pa.string()))


def _copy_tables(run: RunFolder) -> Path:
    tables = [path for path in map(run.table_path, (*TABLES, "judgments")) if path.exists()]
    name = hashlib.sha256(b"".join(path.read_bytes() for path in tables)).hexdigest()[:12]
    copy = RunFolder(run.path / "replaced" / name)
    if not copy.record_path.exists():  # written last, so it marks a whole copy
        for path in [*tables, run.record_path]:
            write_file(copy.path / path.name, path.read_bytes())
    return copy.path
