"""`judge`: run judges over items, keep their matches, and rate them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.errors import InputError, check_count
from rankjudge.core.parts import Part, check_part, part_of
from rankjudge.core.records import Item
from rankjudge.core.text import counted
from rankjudge.judging.adapters import unseen_by
from rankjudge.judging.folders import (
    check_folder,
    default_folder,
    is_own,
    save_run,
    with_earlier_columns,
)
from rankjudge.judging.judges import Judge
from rankjudge.judging.kinds.baseline import BASELINES
from rankjudge.judging.matches import item_columns, judgments_table, scored_matches
from rankjudge.judging.panel import among_panel
from rankjudge.judging.roster import JudgeLike, read_roster, resolve_judges
from rankjudge.judging.runner import answerers, items_for, run_judges, stopped_note
from rankjudge.judging.selection import sample_with_twins
from rankjudge.leaderboard import Ratings, rate
from rankjudge.models.caller import Caller
from rankjudge.models.running import StageResult
from rankjudge.models.spec import Model
from rankjudge.readers.runs import RunFolder
from rankjudge.readers.sources import open_items

_KEEP_GOING = "--keep-going counts such replies as wrong instead."


@dataclass(frozen=True)
class JudgeResult(StageResult):
    """It stands for its matches wherever those are taken, as by `rate` and `compare`."""

    matches: pa.Table  # of this call's judges
    judgments: pa.Table  # each answer that went into them
    ratings: Ratings | None  # None when nothing was answered
    judges: tuple[str, ...]  # of this call; `ratings` also holds the source's panel
    folder: Path | None
    unreadable: tuple[str, ...] = ()  # the judges that were stopped for their first replies

    def to_dict(self) -> dict[str, Any]:
        board = self.ratings.to_dict() if self.ratings else {"judges": [], "pairs": []}
        notes = [*board.get("notes", ()), *self.notes]
        own = {"judged": list(self.judges), "out": self.folder and str(self.folder), "notes": notes}
        return board | super().to_dict() | own

    def __repr__(self) -> str:
        board = [repr(self.ratings)] if self.ratings else []
        return "\n".join([*board, *self.messages()])


def judge(
    pairs: Any,
    judges: JudgeLike | Iterable[JudgeLike] = (),
    *,
    roster: str | Path | None = None,
    out: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    protocol: str = "pairwise",
    context: bool = True,
    analysis: bool = True,
    both_orders: bool = False,
    repeats: int | None = None,
    prompt: str | Path | Sequence[str | Path] | None = None,
    threshold: float | None = None,
    taxonomy: str | Path | None = None,
    part: Part | None = None,
    limit: int | None = None,
    seed: int = 0,
    keep_going: bool = False,
    concurrency: int | None = None,
    max_cost: float | None = None,
    batch: bool = False,
    wait: float | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> JudgeResult:
    """Judge the pairs or singles of a SOURCE, a build's result, a Dataset, a DataFrame or rows.

    A judge is a MODEL string, a dict of settings or of a jury, a `Judge`, or a function from an
    item without its label to an answer, a raw reply or None. With none given, the baselines run.
    Replies are stored in `out`: by default the source's own run folder, or else `runs/NAME`.
    `columns` maps our column names to the table's, as in `{"passed": "reward"}`; the run
    remembers them. With several prompts, each judge runs with each.
    """
    given = open_items(pairs, taxonomy, columns)
    check_count("--limit", limit)
    if isinstance(judges, str | Mapping | Model) or not isinstance(judges, Iterable):
        judges = [judges]
    named = [*judges, *(read_roster(Path(roster)) if roster else ())]
    if prompt and not named:
        raise InputError("--prompt needs a model to put it to: add --judge MODEL.")
    setup = {"protocol": protocol, "context": context, "analysis": analysis}
    common = setup | {"both_orders": both_orders, "repeats": repeats, "threshold": threshold}
    prompts = [prompt] if not prompt or isinstance(prompt, str | Path) else list(prompt)
    panel = resolve_judges(named or BASELINES, *(common | {"prompt": one} for one in prompts))
    models = [member for one in panel for member in one.members]

    folder = Path(out) if out else default_folder(given, models)
    if folder:
        given = with_earlier_columns(RunFolder(folder), given, taxonomy)
        check_folder(RunFolder(folder), given)
    chosen = given.items
    if part:
        check_part(part)
        if not (chosen := [i for i in chosen if part_of(i.cluster, i.item_id) == part]):
            raise InputError(f"No item falls in the {part} part; the parts split by document.")
    notes = [*given.notes, *_training_notes(models, chosen)]
    if limit:
        chosen = sample_with_twins(unseen_by(models, chosen), limit, seed)
    ready = answerers(panel, given.taxonomy, chosen)
    caller = Caller(
        folder, concurrency=concurrency, max_cost=max_cost, batch=batch, wait=wait, dry_run=dry_run
    )
    caller.check(models)

    ran = run_judges(ready, chosen, caller, progress=progress, keep_going=keep_going, seed=seed)
    due = {one.label: len(items_for(one, chosen, seed)) for one in panel}
    stopped = {one.answerer.judge.label: one.unreadable for one in ran if one.unreadable}
    ran.sort(key=lambda outcome: outcome.answerer.judge.label, reverse=True)
    played, said, known = {}, [], item_columns(chosen)
    while ran:  # each judge's replies are let go once they are in its tables
        outcome = ran.pop()
        name = outcome.answerer.judge.label
        played[name] = scored_matches(outcome.answerer, outcome.judged, known)
        said.append(judgments_table(name, outcome.judged, played[name]))
    matches, judgments = pa.concat_tables(played.values()), pa.concat_tables(said)
    notes += [f"{stopped_note(name, example)} {_KEEP_GOING}" for name, example in stopped.items()]
    notes += [
        note for name in played if name not in stopped for note in _troubles(name, played[name])
    ]
    answered = matches.select(["status"]).filter(pc.field("status") != "error")
    ratings = None
    if not dry_run:
        if folder:
            settings = {one.judge.label: one.settings() for one in ready}
            notes += save_run(RunFolder(folder), given, settings, matches, judgments)
        if answered.num_rows:
            whole = folder and not part and is_own(RunFolder(folder), given)
            ratings = (
                rate(folder) if whole else among_panel(matches, given.source, bool(part), chosen)
            )
            notes += _others_in(folder, ratings) if folder else []
            alike = {row.judge for row in ratings.judges if row.gives_one_answer}
            notes += [note for one in ready if one.judge.label in alike for note in one.doubts()]
        notes += [
            f"{name} has judged only {own.num_rows:,} of {counted(due[name], 'item')} so far."
            for name, own in played.items()
            if 0 < own.num_rows < due[name]
        ]
    return JudgeResult(
        matches,
        judgments,
        ratings,
        tuple(one.label for one in panel),
        folder,
        tuple(stopped),
        unfinished=sum(due.values()) - answered.num_rows,
        calls=caller.report,
        notes=tuple(notes),
    )


def _training_notes(judges: Sequence[Judge], items: Sequence[Item]) -> Iterator[str]:
    remedy = "To judge them too, give --judge '{model: MODEL, trained_on: []}'."
    if not unseen_by(judges, items):
        raise InputError(f"Every item shares text with an adapter's training pairs. {remedy}")
    for one in judges:
        if seen := len(items) - len(unseen_by([one], items)):
            skipped = f"{one.label} skips {counted(seen, 'item')}"
            yield f"{skipped} with a document or conversation that it was trained on. {remedy}"


def _others_in(folder: Path, ratings: Ratings) -> list[str]:
    held = RunFolder(folder).table("matches", ["judge"])
    others = set(held["judge"].unique().to_pylist() if held else ()) - set(ratings.results.judges)
    if not others:
        return []
    return [
        f"{folder} also holds {counted(len(others), 'earlier judge')}. "
        f"`rankjudge rank {folder}` rates them all together."
    ]


def _troubles(judge: str, matches: pa.Table) -> list[str]:
    reasons: dict[str, list[str]] = {"error": [], "truncated": [], "invalid": []}
    for row in matches.select(["status", "error"]).filter(pc.field("status") != "ok").to_pylist():
        reasons[row["status"]].append(row["error"])
    notes = []
    if failed := reasons["error"]:
        notes.append(
            f"{judge}: {counted(len(failed), 'match')} not scored, which a rerun tries again. "
            f"One reason: {failed[-1]}"
        )
    if cut := reasons["truncated"]:
        notes.append(f"{judge}: {counted(len(cut), 'match')} cut short, and so wrong: {cut[-1]}")
    # So many unusable replies may mean a wrong set-up, and not a weak judge.
    if 10 * len(invalid := reasons["invalid"]) > len(matches):
        notes.append(
            f"{judge}: {len(invalid)} of {len(matches)} matches have no usable answer, and "
            f"count as wrong. One reason: {invalid[-1]}"
        )
    return notes
