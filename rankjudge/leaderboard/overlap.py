"""Two judges, from one run or two, lined up on the items that they have in common."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import is_among, is_true, with_column
from rankjudge.core.errors import InputError
from rankjudge.core.parts import Part
from rankjudge.core.records import UNSCORED, WHOLE_LABEL, WRONG
from rankjudge.core.scoring import award_credit
from rankjudge.core.text import counted, plain_name
from rankjudge.leaderboard.subsets import in_part, only_rows, unlabelled_rows
from rankjudge.rating.arrays import Flags, Indices
from rankjudge.readers.matches import read_matches
from rankjudge.readers.matchset import MatchSet

_LABELS = tuple(WHOLE_LABEL.values())


@dataclass(frozen=True, eq=False)
class Overlap:
    """Each pair holds the base and then the new judge, on labelled items in order of id."""

    judged: tuple[MatchSet, MatchSet]  # all of each judge's
    shared: tuple[MatchSet, MatchSet]  # those that both have, unchanged
    changed: list[str]  # one id, but another text or label
    relabelled: int  # those of them whose label alone changed, and whose answers are not known
    notes: tuple[str, ...]


def overlap(
    sources: list[Any],
    names: tuple[str | None, str | None],
    part: Part | None,
    columns: dict[str, str] | None,
) -> Overlap:
    runs = [read_matches(source, columns) for source in sources]
    chosen = _two_runs(runs, names) if len(runs) == 2 else _one_run(runs[0], names)
    new = _labelled(_of_judge(runs[-1], chosen[1]))
    base = _of_judge(runs[0], chosen[0])
    if len(runs) == 2:
        base = _under_labels_of(new, base)
    base, new = in_part(_labelled(base), part), in_part(new, part)
    _, one, other = _lined_up(base, new)
    rewritten = relabelled = np.zeros(len(one.table), bool)
    if len(runs) == 2:
        rewritten = _rewritten(one, other)
        relabelled = _relabelled(one.table, other.table) & ~rewritten
    same = np.flatnonzero(~(changed := rewritten | relabelled))
    return Overlap(
        (base, new),
        (only_rows(one, same), only_rows(other, same)),
        one.table["pair_id"].filter(changed).to_pylist(),
        int(relabelled.sum()),
        tuple(dict.fromkeys(base.notes + new.notes)),
    )


def _one_run(run: MatchSet, names: tuple[str | None, str | None]) -> list[str]:
    judges = run.judges.names
    named = [_named(run, name) for name in names]
    others = [judge for judge in judges if judge not in named]
    if len(judges) == 1:
        raise InputError(f"The source has only the judge {judges[0]}. Give a second source.")
    if named.count(None) == 2 or (None in named and len(others) > 1):
        raise InputError(f"Choose the judges with --base and --new: {', '.join(judges)}.")
    if named[0] == named[1]:
        raise InputError("--base and --new name one judge. Name two, or give a second source.")
    return [name or others[0] for name in named]


def _two_runs(runs: list[MatchSet], names: tuple[str | None, str | None]) -> list[str]:
    """A lone judge needs no name, nor does one that is named as the other run's is."""
    named = [
        _named(run, name) or (run.judges.names[0] if len(run.judges.names) == 1 else None)
        for run, name in zip(runs, names, strict=True)
    ]
    chosen = []
    for run, name, other, option in zip(runs, named, named[::-1], ("--base", "--new"), strict=True):
        if (name := name or other) not in run.judges.names:
            raise InputError(f"Choose a judge with {option}: {', '.join(run.judges.names)}.")
        chosen.append(str(name))
    return chosen


def _named(run: MatchSet, name: str | None) -> str | None:
    if name is not None and (name := plain_name(str(name))) not in run.judges.names:
        raise InputError(f"No judge is named {name!r}: {', '.join(run.judges.names)}.")
    return name


def _of_judge(run: MatchSet, judge: str) -> MatchSet:
    rows = np.flatnonzero(run.judges.codes == run.judges.names.index(judge))
    return only_rows(run, rows[np.argsort(run.pairs.codes[rows])])


def _labelled(judge: MatchSet) -> MatchSet:
    if (unlabelled := unlabelled_rows(judge)).all():
        raise InputError(
            f"{judge.judges.names[0]} judged no item that has a label, so it cannot be called "
            "right or wrong. `rankjudge rank` shows how far judges agree without labels."
        )
    return only_rows(judge, np.flatnonzero(~unlabelled)) if unlabelled.any() else judge


def _lined_up(base: MatchSet, new: MatchSet) -> tuple[Indices, MatchSet, MatchSet]:
    """The base's rows whose item both have, and each judge's matches on those."""
    found = pc.index_in(base.table["pair_id"], new.table["pair_id"])
    rows = np.flatnonzero(is_true(found.is_valid()))
    return rows, only_rows(base, rows), only_rows(new, np.asarray(found.drop_null()))


def _under_labels_of(new: MatchSet, base: MatchSet) -> MatchSet:
    """Labels get corrected just where judges differ, so leaving those items out would hide it."""
    if base.table.select(["pair_id", *_LABELS]) == new.table.select(["pair_id", *_LABELS]):
        return base
    rows, one, other = _lined_up(base, new)
    table = one.table
    differs = _relabelled(table, other.table) | unlabelled_rows(one)
    if not (again := differs & _can_be_scored(table, other.table) & ~_rewritten(one, other)).any():
        return base
    for name in _LABELS:
        table = with_column(table, name, other.table[name])
    order = np.arange(len(base.table))
    order[rows[again]] = len(order) + np.flatnonzero(again)
    items = counted(int(again.sum()), "item")
    note = f"The base's answers are scored by the new run's labels on {items}."
    rescored = pa.concat_tables([base.table, award_credit(table)]).take(order)
    return replace(base, table=rescored, notes=(*base.notes, note))


def _can_be_scored(matches: pa.Table, labels: pa.Table) -> Flags:
    """Whether a row holds all that the judge answered, in a form that the other label can mark."""

    def has(table: pa.Table, name: str) -> Flags:
        return is_true(table[name].is_valid())

    single = has(labels, "label_passed")
    answered = np.where(
        single, has(matches, "passed") | has(matches, "score"), has(matches, "verdict")
    )
    # Of repeats, a row has only one diagnosis.
    repeated = has(matches, "flip_rate") & (
        ~single | has(labels, "label_round") | has(labels, "label_type")
    )
    answered |= is_among(matches["status"], (*WRONG, *UNSCORED))
    return np.asarray(answered & ~repeated & (single | has(labels, "label_verdict")))


def _relabelled(one: pa.Table, other: pa.Table) -> Flags:
    differs = [is_true(pc.not_equal(one[name], other[name])) for name in _LABELS]
    # A single in one run and a pair in the other.
    for first, second in ((one, other), (other, one)):
        differs.append(
            is_true(pc.and_(first["label_passed"].is_valid(), second["label_verdict"].is_valid()))
        )
    return np.asarray(np.any(differs, axis=0))


def _rewritten(one: MatchSet, other: MatchSet) -> Flags:
    """Matches that record no hash of their item get it from their source's items, if it has any."""

    def hashes(matches: MatchSet) -> Any:
        recorded = matches.table["item_hash"]
        if not recorded.null_count:
            return recorded
        if not (items := matches.items()):
            return recorded
        found = [items[n].content_hash if n in items else None for n in matches.pairs.names]
        return pc.coalesce(recorded, pa.array(found, pa.string()))

    return is_true(pc.not_equal(hashes(one), hashes(other)))
