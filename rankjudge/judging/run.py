"""`judge`: run judges over pairs, keep their matches, and rate them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.errors import check_count
from rankjudge.core.records import UNSCORED, VERDICT_ONLY, Item
from rankjudge.core.text import counted
from rankjudge.judging.baselines import BASELINES
from rankjudge.judging.jury import members_of
from rankjudge.judging.jury_matching import AnyMatcher, matchers_for
from rankjudge.judging.matching import scored_matches, strictest_criterion
from rankjudge.judging.panel import among_panel
from rankjudge.judging.roster import Judge, JudgeLike, read_roster, resolve_judges
from rankjudge.judging.saving import check_folder, save_matches
from rankjudge.judging.selection import sample_pairs
from rankjudge.leaderboard import Ratings, rate
from rankjudge.models.blocking import for_each, run_blocking
from rankjudge.models.caller import Caller
from rankjudge.models.running import StageResult, working
from rankjudge.models.spec import Model
from rankjudge.readers.runs import RunFolder
from rankjudge.readers.sources import Source, open_items

DEFAULT_RUNS = Path("runs")
_ROWS_HELD = 1000  # for each judge, before they become a table, which takes far less memory


@dataclass(frozen=True)
class JudgeResult(StageResult):
    matches: pa.Table  # of this call's judges
    ratings: Ratings | None  # None when nothing was scored
    judges: tuple[str, ...]  # of this call; `ratings` also holds the source's panel
    folder: Path | None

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
    protocol: Literal["pairwise", "pointwise"] = "pairwise",
    context: bool = True,
    analysis: bool = True,
    both_orders: bool = False,
    prompt: str | Path | None = None,
    taxonomy: str | Path | None = None,
    limit: int | None = None,
    seed: int = 0,
    concurrency: int | None = None,
    max_cost: float | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> JudgeResult:
    """Judge `pairs` (a SOURCE, a build's result, a Dataset, a DataFrame or rows).

    A judge is a MODEL string, a dict of settings or of a jury, a `Judge`, or a function from a pair
    without its label to a diagnosis, a raw reply or None. With none given, the baselines run.
    Replies are stored in `out`: by default the source's own run folder, or else `runs/NAME`.
    """
    all_pairs, types, source, _ = open_items(pairs, taxonomy)
    check_count("--limit", limit)
    chosen = sample_pairs(all_pairs, limit, seed) if limit else all_pairs

    if isinstance(judges, str | Mapping | Model) or callable(judges):
        judges = [judges]
    given = [*judges, *(read_roster(Path(roster)) if roster else ())]
    setup = {
        "protocol": protocol,
        "context": context,
        "analysis": analysis,
        "both_orders": both_orders,
        "prompt": prompt,
    }
    entrants = resolve_judges(given or BASELINES, setup)
    matchers = matchers_for(entrants, types, chosen)
    models = [member for entrant in entrants for member in members_of(entrant)]

    folder = Path(out) if out else default_folder(source, models)
    if folder:
        check_folder(RunFolder(folder), all_pairs)
    caller = Caller(folder, concurrency=concurrency, max_cost=max_cost, dry_run=dry_run)
    caller.check([model for model in models if model.backend != "baseline"])

    played = run_blocking(_play(matchers, chosen, caller, progress))
    matches = pa.concat_tables(played.values())
    notes = [note for name, own in played.items() for note in _troubles(name, own)]
    ratings, names = None, tuple(entrant.label for entrant in entrants)
    if not dry_run:
        if folder:
            settings = {matcher.judge.label: matcher.settings() for matcher in matchers}
            notes += save_matches(RunFolder(folder), all_pairs, types, settings, matches)
        if criterion := strictest_criterion(matches):
            if source and source.folder and folder and folder.samefile(source.folder):
                ratings = rate(folder, criterion=criterion)
            else:
                ratings = among_panel(matches, source)
            notes += _off_the_board(matches, ratings)
            notes += _others_in(folder, ratings) if folder else []
        notes += [
            f"{name} has judged only {own.num_rows:,} of {len(chosen):,} pairs so far."
            for name, own in played.items()
            if 0 < own.num_rows < len(chosen)
        ]
    scored = matches.num_rows - matches["correct_verdict"].null_count
    unfinished = len(chosen) * len(entrants) - scored
    return JudgeResult(
        matches,
        ratings,
        names,
        folder,
        unfinished=unfinished,
        calls=caller.report,
        notes=tuple(notes),
    )


def default_folder(source: Source | None, judges: Sequence[Judge]) -> Path | None:
    if source and source.is_run:
        return source.folder
    if all(judge.backend == "baseline" for judge in judges):
        return None  # nothing worth keeping
    return DEFAULT_RUNS / (source.name if source else "pairs")


async def _play(
    matchers: Sequence[AnyMatcher],
    pairs: Sequence[Item],
    caller: Caller,
    progress: bool,
) -> dict[str, pa.Table]:
    """Each judge's matches, in the order of their names."""
    tables = {}
    # Pairs on one document go together, which prompt caches reward.
    ordered = sorted(pairs, key=lambda pair: (pair.context, pair.item_id))
    async with working(caller, "Judging", len(matchers) * len(pairs), progress) as work:

        async def play_all(matcher: AnyMatcher) -> None:
            parts, rows = [], []

            async def play(pair: Item) -> None:
                rows.append(await matcher.match(pair, caller))
                if len(rows) == _ROWS_HELD:
                    parts.append(scored_matches(rows))
                    rows.clear()

            await work.each(ordered, play, members_of(matcher.judge))
            own = pa.concat_tables([*parts, scored_matches(rows)])
            tables[matcher.judge.label] = own.sort_by("pair_id")

        await for_each(matchers, play_all, len(matchers))
    return dict(sorted(tables.items()))


def _off_the_board(matches: pa.Table, ratings: Ratings) -> list[str]:
    verdicts_only = pc.equal(matches["protocol"], VERDICT_ONLY)
    names = matches["judge"].filter(verdicts_only).unique().to_pylist()
    if not names or ratings.criterion == "verdict":
        return []
    return [f"{', '.join(names)}: verdicts only. `rankjudge rank --criterion verdict` rates them."]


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
    outcomes = list(zip(matches["status"].to_pylist(), matches["error"].to_pylist(), strict=True))
    notes = []
    if failed := [error for status, error in outcomes if status in UNSCORED]:
        notes.append(
            f"{judge}: {counted(len(failed), 'match')} not scored, which a rerun tries again. "
            f"One reason: {failed[-1]}"
        )
    # So many unusable replies more often mean a wrong set-up than a weak judge.
    invalid = [error for status, error in outcomes if status == "invalid"]
    if 2 * len(invalid) > len(outcomes):
        notes.append(
            f"{judge}: {len(invalid)} of {len(outcomes)} matches have no usable diagnosis, and "
            f"count as wrong. One reason: {invalid[-1]}"
        )
    return notes
