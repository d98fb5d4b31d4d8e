"""Which run folder takes a source's matches, and how they join those of earlier commands."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import is_among
from rankjudge.core.errors import InputError
from rankjudge.core.records import MATCH_ORDER, Item, items_table
from rankjudge.core.text import counted, digest
from rankjudge.judging.earlier import answer_otherwise, forget, set_aside
from rankjudge.judging.judges import Judge
from rankjudge.judging.relabelling import among, still_valid
from rankjudge.readers.items import read_items
from rankjudge.readers.label_sheets import without_sheets
from rankjudge.readers.runs import RunFolder
from rankjudge.readers.sources import Items, Source, open_items, open_source
from rankjudge.readers.table_files import is_table, local_path

DEFAULT_RUNS = Path("runs")
_UNKNOWN = ""  # the origin of items in a folder of format 1


def default_folder(given: Items, judges: Sequence[Judge]) -> Path | None:
    """The source itself if it is a run; else runs/NAME, or NAME-2 if that is another source's."""
    if given.source and given.source.is_run:
        return given.source.folder
    if all(judge.backend == "baseline" for judge in judges):
        return None  # nothing worth keeping
    name = given.source.name if given.source else "pairs"
    taken = [DEFAULT_RUNS / name, *sorted(DEFAULT_RUNS.glob(f"{name}-[0-9]*"))]
    held = [run for run in map(RunFolder, taken) if run.table_path("pairs").exists()]
    for belongs in (_has_judged, _continues):
        if run := next((run for run in held if belongs(run, given)), None):
            return run.path
    names = (DEFAULT_RUNS / (f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(path for path in names if not RunFolder(path).table_path("pairs").exists())


def check_folder(run: RunFolder, given: Items) -> None:
    """Refuse, before any call, a folder whose tables these matches would spoil."""
    run.check_writable()
    if "build" in run.record() and not is_own(run, given):
        built = _stored_items(run, given)
        if any(built.get(item.item_id) != item for item in given.items):
            raise InputError(f"{run.path} holds a build of other pairs; choose another --out.")


def with_earlier_columns(run: RunFolder, given: Items, taxonomy: str | Path | None) -> Items:
    """A forgotten `--column` would take the labels from every judge of the run."""
    earlier = run.record().get("columns", {}).get(_origin(run, given), {})
    if not given.source or earlier.keys() <= given.source.columns.keys():
        return given
    kept = {ours: theirs for ours, theirs in earlier.items() if ours not in given.source.columns}
    options = " ".join(f"--column {ours}={theirs}" for ours, theirs in kept.items())
    said = f"{run.path} has read this source with {options}"
    try:
        again = open_items(given.source.given, taxonomy, kept | dict(given.source.columns))
    except InputError as error:
        raise InputError(f"{error} {said}; --column {min(kept)}= drops that.") from error
    return again._replace(notes=[*again.notes, f"{said}, and still does."])


def is_own(run: RunFolder, given: Items) -> bool:
    """Whether the items were read from `run` itself."""
    folder = given.source and given.source.folder
    return bool(folder and run.path.exists() and run.path.samefile(folder))


def save_run(
    run: RunFolder,
    given: Items,
    judges: Mapping[str, dict[str, Any]],
    matches: pa.Table,
    judgments: pa.Table,
) -> list[str]:
    """Earlier matches stay, unless their item is gone or edited, or their judge's settings changed.

    Where only a label changed, they are credited against the new one.
    """
    with run.updating():
        record, items = run.record(), {item.item_id: item for item in given.items}
        takes_items = "build" not in record and not is_own(run, given)
        stored = items if is_own(run, given) else _stored_items(run, given)
        origins = _origins(run, stored) if takes_items else {}
        withdrawn = _earlier_state(run, given, stored, origins) - items.keys()
        current = {name: item for name, item in stored.items() if name not in withdrawn} | items
        known = record.get("judges", {})
        reset = {name for name, settings in judges.items() if known.get(name, settings) != settings}
        unversioned = {
            name
            for name, settings in judges.items()
            if settings["model"].startswith("python:") and "version" not in settings
        }

        notes = []
        if withdrawn:
            notes.append(
                f"{counted(len(withdrawn), 'item')} left {run.path}, because the source no "
                "longer holds them. Their replies are still stored."
            )
        held = run.table("matches", ["judge", "pair_id"]) or matches[:0]
        replaced, kept, dropped = among(held, matches), held[:0], held[:0]
        all_redone = replaced.all() and not (reset or unversioned)  # then no reply need be read
        earlier = (None if all_redone else run.table("matches")) or matches[:0]
        if not replaced.all():
            answered = run.table("judgments") or judgments[:0]
            others = earlier.filter(~replaced & ~is_among(earlier["judge"], reset))
            kept = still_valid(others, answered, stored, current)
            dropped = held.filter(~replaced & ~among(held, kept))
            dropped = dropped.filter(~is_among(dropped["pair_id"], withdrawn))
            matches = pa.concat_tables([kept, matches])
            judgments = pa.concat_tables([answered.filter(among(answered, kept)), judgments])
        notes += _notes(unversioned, kept, len(dropped))

        # The record marks the folder as ours, and goes before any table. The new settings and
        # items go after the matches, so that a kill in between cannot hide which rows are stale.
        run.update_record()
        notes += set_aside(run, earlier, reset | answer_otherwise(unversioned, earlier, matches))
        forget(run, withdrawn)
        for name, table in {"judgments": judgments, "matches": matches}.items():
            if not run.holds(name, table := _in_order(table)):
                run.replace_table(name, table)
        if takes_items:
            origins |= dict.fromkeys(items, _origin(run, given))
            if current != stored:
                run.replace_items([current[name] for name in sorted(current)])
            places = {n: at for n, at in run.places().items() if n not in items} | given.places
            listed = {"pair_id": list(current), "source": [origins[name] for name in current]}
            place = pa.array(map(places.get, current), pa.string())
            run.replace_table("sources", pa.table(listed | {"place": place}))
            read_with = {_origin(run, given): dict(given.source.columns if given.source else {})}
            columns = record.get("columns", {}) | read_with
            run.update_record(columns={origin: c for origin, c in columns.items() if c})
        if "build" not in record:
            run.update_record(taxonomy=given.taxonomy.model_dump(mode="json"))
        run.update_record(judges=dict(sorted((known | judges).items())))
    return notes


def check_current(source: Source) -> None:
    """Refuse a run that still holds text which has since left a file that it judged."""
    if not (source.is_run and source.folder):
        return
    run, stored = RunFolder(source.folder), {item.item_id: item for item in source.items}
    origins = _origins(run, stored)
    for origin in sorted(set(origins.values())):
        path = run.origin_path(origin)
        if not (path and ((path.is_file() and is_table(path)) or path.is_dir())):  # so no recipe
            continue
        judged_at = run.table_path("sources").stat().st_mtime
        try:
            now = open_source(
                path, without_sheets(source.record.get("columns", {}).get(origin, {}))
            )
            if all(file.stat().st_mtime < judged_at for file in now.files["pairs"]):
                continue
            held = {item.content_hash for item in now.items}
        except InputError:  # emptied, or no longer a table of items
            held = set()
        if gone := [
            n for n in stored if origins[n] == origin and stored[n].content_hash not in held
        ]:
            raise InputError(
                f"{source.given} holds {counted(len(gone), 'item')} that {path} no longer does, "
                f"such as {gone[0]!r}. Judge that file again with --out {source.given}, so that no "
                "withdrawn text is released. To release the run as it is, rename the file."
            )


def _in_order(table: pa.Table) -> pa.Table:
    """Without a copy of every reply, if it is in order already."""
    order = pc.sort_indices(table, MATCH_ORDER)
    return table if np.array_equal(order, np.arange(len(order))) else table.take(order)


def _origin(run: RunFolder, given: Items) -> str:
    """A path counts from the run, so that a project can move. A Hub id is any of its revisions."""
    if not (source := given.source):
        return f"memory:{digest(sorted(item.item_id for item in given.items))[:16]}"
    path = local_path(source.given)
    if source.given == "starter":  # a new major version has other items
        return f"name:starter-{source.record['version'].partition('.')[0]}"
    if not path.exists():
        return f"name:{source.given.partition('@')[0]}"
    same_drive = path.resolve().anchor == run.path.resolve().anchor
    place = os.path.relpath(path.resolve(), run.path.resolve()) if same_drive else path.resolve()
    return f"path:{place}"


def _origins(run: RunFolder, stored: Mapping[str, Item]) -> dict[str, str]:
    """Where each stored item came from."""
    table = run.table("sources", ["pair_id", "source"])
    known = dict(zip(*table.to_pydict().values(), strict=True)) if table else {}
    return {name: known.get(name, _UNKNOWN) for name in stored}


def _is_nameless(run: RunFolder, origin: str) -> bool:
    """A table in memory, a file that has moved, or whatever a folder of format 1 was given."""
    path = run.origin_path(origin)
    return not path.exists() if path else not origin.startswith("name:")


def _earlier_state(
    run: RunFolder, given: Items, stored: Mapping[str, Item], origins: Mapping[str, str]
) -> set[str]:
    """The items that this source held before. One without a name is known by most of its items."""
    own, ids = _origin(run, given), {item.item_id for item in _still_given(given, stored)}
    by_origin: dict[str, set[str]] = {}
    for name, origin in origins.items():
        by_origin.setdefault(origin, set()).add(name)
    return {
        name
        for origin, names in by_origin.items()
        if origin == own or (_is_nameless(run, origin) and 2 * len(names & ids) > len(names))
        for name in names
    }


def _still_given(given: Items, stored: Mapping[str, Item]) -> Iterator[Item]:
    for item in given.items:
        if (held := stored.get(item.item_id)) and held.conversations == item.conversations:
            yield item


def _has_judged(run: RunFolder, given: Items) -> bool:
    table = run.table("sources", ["source"])
    return table is not None and _origin(run, given) in table["source"].unique().to_pylist()


def _continues(run: RunFolder, given: Items) -> bool:
    """Whether the source has all that `run` holds, or may be its source under another name."""
    stored = _stored_items(run, given)
    origins, shared = _origins(run, stored), list(_still_given(given, stored))
    nameless = (_is_nameless(run, origin) for origin in {origins[i.item_id] for i in shared})
    return sum(stored[item.item_id] == item for item in shared) == len(stored) or any(nameless)


def _stored_items(run: RunFolder, given: Items) -> dict[str, Item]:
    """Rows that hold given items stand for those, so that no text is read or kept twice."""
    known = {item.item_id: item for item in given.items}
    stored: dict[str, Item] = {}
    for rows in run.batches("pairs"):
        ids = rows["pair_id"].to_pylist() if "pair_id" in rows.column_names else []
        items = [known[name] for name in ids if name in known]
        if not items or _filled(items_table(items)) != _filled(rows):
            read = read_items(rows)
            items = [known[one.item_id] if known.get(one.item_id) == one else one for one in read]
        stored |= {item.item_id: item for item in items}
    return stored


def _filled(table: pa.Table) -> pa.Table:
    return table.select([n for n in table.column_names if table[n].null_count < len(table)])


def _notes(unversioned: set[str], kept: pa.Table, dropped: int) -> list[str]:
    notes = [
        f"{name} keeps its earlier matches on other items. If it has been edited since, give it "
        "a `version`, and they leave."
        for name in sorted(unversioned & set(kept["judge"].unique().to_pylist()))
    ]
    if dropped:
        notes.append(
            f"{counted(dropped, 'earlier match')} left the table, because their item or their "
            "judge's settings changed. Their replies are still stored."
        )
    return notes
