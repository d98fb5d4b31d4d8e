"""Adding matches to a run folder, beside those of earlier commands."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rankjudge.core.errors import InputError
from rankjudge.core.records import MATCH_ORDER, Item, items_table, matches_table
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.readers.items import read_items
from rankjudge.readers.runs import RunFolder


def check_folder(run: RunFolder, pairs: Sequence[Item]) -> None:
    """Refuse, before any call, a folder whose tables these matches would spoil."""
    run.check_writable()
    if "build" in run.record():
        built = {pair.item_id: pair for pair in _stored_pairs(run)}
        if any(built.get(pair.item_id) != pair for pair in pairs):
            raise InputError(f"{run.path} holds a build of other pairs; choose another --out.")


def save_matches(
    run: RunFolder,
    pairs: Sequence[Item],
    taxonomy: Taxonomy,
    judges: Mapping[str, dict[str, Any]],
    matches: pa.Table,
) -> list[str]:
    """Earlier matches stay, unless their pair or their judge's settings have changed since.

    `matches` come in `MATCH_ORDER`.
    """
    with run.updating():
        record = run.record()
        given = {pair.item_id: pair for pair in pairs}
        others, edited, unsaved = [], set(), set(given)
        for stored in _stored_pairs(run):
            if stored.item_id not in given:
                others.append(stored)
            elif stored == given[stored.item_id]:
                unsaved.discard(stored.item_id)
            else:
                edited.add(stored.item_id)
        known = record.get("judges", {})
        reset = {name for name, settings in judges.items() if known.get(name, settings) != settings}
        notes = []
        if (held := run.table("matches", ["judge", "pair_id"])) is not None:
            fresh, keys = set(_keys(matches)), _keys(held)
            stale = [key not in fresh and (key[0] in reset or key[1] in edited) for key in keys]
            keep = [key not in fresh and not gone for key, gone in zip(keys, stale, strict=True)]
            if any(keep) and (earlier := run.table("matches")):
                earlier = matches_table(dict(zip(earlier.column_names, earlier, strict=True)))
                matches = pa.concat_tables([earlier.filter(keep), matches]).sort_by(MATCH_ORDER)
            notes += [
                f"{name} had other settings before, and its earlier matches are replaced. To "
                "compare the two, run the earlier set-up again under another `name`."
                for name in sorted(reset & {key[0] for key in fresh.intersection(keys)})
            ]
            unversioned = {
                name
                for name, settings in judges.items()
                if settings["model"].startswith("python:") and "version" not in settings
            }
            notes += [
                f"{name} keeps its earlier matches on other pairs. If it has been edited since, "
                "give it a `version`, and they leave."
                for name in sorted(unversioned & {key[0] for key in compress(keys, keep)})
            ]
            if any(stale):
                notes.append(
                    f"{sum(stale)} earlier matches left the table, because their pair or their "
                    "judge's settings changed. Their replies are still stored."
                )
        # The record marks the folder as ours, and goes before any table. The new settings and
        # pairs go after the matches, so that a kill in between cannot hide which rows are stale.
        run.update_record()
        run.replace_table("matches", matches)
        if "build" not in record:
            if unsaved:
                in_order = sorted([*others, *pairs], key=lambda pair: pair.item_id)
                run.replace_table("pairs", items_table(in_order))
            run.update_record(taxonomy=taxonomy.model_dump(mode="json"))
        run.update_record(judges=dict(sorted((known | judges).items())))
    return notes


def _keys(matches: pa.Table) -> list[tuple[str, str]]:
    return list(zip(matches["judge"].to_pylist(), matches["pair_id"].to_pylist(), strict=True))


def _stored_pairs(run: RunFolder) -> Iterator[Item]:
    if (path := run.table_path("pairs")).exists():
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(256):
                yield from read_items(batch.to_pylist())
