"""The matches of a judge's earlier versions, which a run keeps for `compare`."""

import shlex
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import is_among
from rankjudge.core.records import DIAGNOSIS
from rankjudge.readers.runs import RunFolder

_FOLDER = "earlier"
_MET = ["judge", "pair_id", "item_hash"]
_ANSWER = [*DIAGNOSIS, "passed", "score", "passed_a", "passed_b", "score_a", "score_b"]


def answer_otherwise(judges: set[str], held: pa.Table, matches: pa.Table) -> set[str]:
    """Nothing else tells that a function has been edited."""
    if not (judges and held):
        return set()
    before, now = (
        table.select(_MET + _ANSWER).filter(
            is_among(table["judge"], judges) & is_among(table["status"], ["ok"])
        )
        for table in (held, matches)
    )
    both = before.join(now, _MET, join_type="inner", right_suffix=" now")
    differing = (both["judge"].filter(pc.not_equal(both[n], both[f"{n} now"])) for n in _ANSWER)
    return {judge for names in differing for judge in names.unique().to_pylist()}


def set_aside(run: RunFolder, held: pa.Table, judges: set[str]) -> list[str]:
    """Copy each one's matches to `earlier/1.parquet`, `2.parquet` and so on."""
    names = (f"{_FOLDER}/{number}" for number in count(1))
    notes = []
    for judge in sorted(judges):
        if own := held.filter(is_among(held["judge"], [judge])):
            name = next(name for name in names if not run.table_path(name).exists())
            run.replace_table(name, own)
            command = shlex.join(map(str, ("compare", run.table_path(name), run.path)))
            notes.append(
                f"{judge} has changed, and its earlier matches are set aside. To see how the two "
                f"differ: rankjudge {command}"
            )
    return notes


def forget(run: RunFolder, withdrawn: set[str]) -> None:
    """Replies quote their items, so they leave with them."""
    for path in sorted((run.path / _FOLDER).glob("*.parquet")) if withdrawn else ():
        if table := run.table(name := f"{_FOLDER}/{path.stem}"):
            run.replace_table(name, table.filter(~is_among(table["pair_id"], withdrawn)))
