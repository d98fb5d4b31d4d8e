"""`bias`: judge a source's pairs in both orders, and padded copies of its answers."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

from rankjudge.analysis.bias import findings
from rankjudge.analysis.bias.findings import Finding, Matches
from rankjudge.analysis.bias.padding import ListedAnswer, Padder, first_list
from rankjudge.core.errors import InputError, check_count
from rankjudge.core.records import Item
from rankjudge.core.text import counted, digest
from rankjudge.judging.folders import DEFAULT_RUNS, default_folder
from rankjudge.judging.kinds.base import Answerer
from rankjudge.judging.matches import scored_matches
from rankjudge.judging.protocols import Pairwise
from rankjudge.judging.roster import JudgeLike, resolve_judges
from rankjudge.judging.runner import Outcome, answerers, judge_items, stopped_note
from rankjudge.judging.selection import sample_pairs
from rankjudge.models.blocking import run_blocking
from rankjudge.models.caller import Caller
from rankjudge.models.running import Outcomes, StageResult, failure_notes, working
from rankjudge.models.spec import ModelLike, language_model
from rankjudge.mtbench.ballots import EXPERTS, read_ballots
from rankjudge.mtbench.folder import Bench
from rankjudge.mtbench.items import BenchItem, BenchJudging, unusable_notes
from rankjudge.mtbench.names import resolve_judge
from rankjudge.rating.estimates import few_documents
from rankjudge.readers.sources import open_items

_Probe = Callable[[Matches], Finding]


@dataclass(frozen=True)
class BiasResult(StageResult):
    judge: str
    position: Finding
    verbosity: Finding
    self_enhancement: Finding
    folder: Path | None  # of the reply store

    @property
    def findings(self) -> dict[str, Finding]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Finding)}

    def to_dict(self) -> dict[str, Any]:
        found = {name: finding.to_dict() for name, finding in self.findings.items()}
        own = {"judge": self.judge, **found, "out": self.folder and str(self.folder)}
        return own | super().to_dict()


@dataclass(frozen=True)
class _Trial:
    """A judge, and what a source offers to probe it with."""

    judge: Answerer
    pairs: Sequence[Item]
    lists: Sequence[tuple[Item, ListedAnswer]]
    self_enhancement: _Probe
    source_name: str
    store: Path | None  # where judging this source keeps its replies
    other_stores: list[Path]
    notes: list[str]


def measure_bias(
    source: Any,
    judge: JudgeLike,
    *,
    rewriter: ModelLike | None = None,
    votes: Sequence[Any] = (),
    reference: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    out: str | Path | None = None,
    limit: int | None = None,
    seed: int = 0,
    concurrency: int | None = None,
    max_cost: float | None = None,
    batch: bool = False,
    wait: float | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> BiasResult:
    """Probe `judge` on an MT-Bench folder, or on any items that `rankjudge.judge` takes.

    `rewriter` rewords the lists of the verbosity test. `votes` are files or tables of other
    voters, and `reference` chooses the references; both are for an MT-Bench folder.
    """
    check_count("--limit", limit)
    votes = votes if isinstance(votes, list | tuple) else [votes]
    if isinstance(source, str | Path) and (bench := Bench(source)).question_file.exists():
        trial = _on_bench(bench, judge, limit, seed, votes, reference, columns)
    elif votes or reference:
        raise InputError("--votes and --reference go with a folder that holds question.jsonl.")
    else:
        trial = _on_items(source, judge, limit, seed, columns)
    if isinstance(trial.judge.protocol, Pairwise):  # other protocols have no order
        trial.judge.protocol = Pairwise(both_orders=True)
    trial.judge.repeats = 1
    writer = language_model(rewriter) if rewriter else None
    models = [*trial.judge.judge.members, *([writer] if writer else [])]
    is_free = all(model.backend == "baseline" for model in models)
    folder = Path(out) if out else None if is_free else _writable_store(trial)
    if folder and folder.is_file():
        raise InputError(f"{folder} is a file; --out takes a folder.")
    caller = Caller(
        folder,
        borrow=trial.other_stores,
        concurrency=concurrency,
        max_cost=max_cost,
        batch=batch,
        wait=wait,
        dry_run=dry_run,
    )
    caller.check(models)
    padder = Padder(caller, writer, dry_run)

    async def run() -> tuple[Outcomes[Item | None], Outcome]:
        async with working(
            caller, "Probing", len(trial.pairs) + 2 * len(trial.lists), progress
        ) as work:
            padding = await work.each(trial.lists, lambda one: padder.pair(*one), models)
            items = [*trial.pairs, *filter(None, padding.done)]
            return padding, await judge_items(work, trial.judge, items, keep_going=False)

    padding, outcome = run_blocking(run())
    padded, failures, judged = padding.done, padding.failures, outcome.judged
    rows = scored_matches(trial.judge, judged).drop_columns(["reply", "reply_swapped"]).to_pylist()
    failures += [row["error"] for row in rows if row["status"] == "error"]
    matches = {row["pair_id"]: row for row in rows if row["status"] != "error"}

    def found(probe: _Probe, items: Sequence[Item | None], planned: int, lacking: str) -> Finding:
        if played := [matches[item.item_id] for item in items if item and item.item_id in matches]:
            return probe(played)
        return Finding("None of its matches is finished yet." if planned else lacking)

    notes = [*trial.notes, *failure_notes(failures, "call"), *unusable_notes(judged)]
    if unread := outcome.unreadable:
        notes.append(stopped_note(outcome.answerer.judge.label, unread))
    if skipped := padded.count(None):
        notes.append(f"Left out: {counted(skipped, 'list')} that the rewriter did not reword.")
    clusters = {row["document_id"] for row in matches.values()}
    if None not in clusters and (caution := few_documents(len(clusters))):
        notes.append(caution)
    pairs, lists = len(trial.pairs), len(trial.lists) - skipped
    no_lists = "No answer has a numbered or bulleted list to pad."
    no_pairs = "It takes pairs, or two models' answers to one question."
    return BiasResult(
        trial.judge.judge.label,
        found(findings.position, trial.pairs, pairs, no_pairs),
        found(findings.verbosity, padded, lists, no_lists),
        found(trial.self_enhancement, trial.pairs, pairs, no_pairs),
        folder,
        unfinished=pairs + lists - len(matches),
        calls=caller.report,
        notes=tuple(notes),
    )


def _on_items(
    given: Any, judge: JudgeLike, limit: int | None, seed: int, columns: Mapping[str, str] | None
) -> _Trial:
    items, taxonomy, source, notes, _ = opened = open_items(given, columns=columns)
    items = sample_pairs(items, len(items), seed)
    pairs = sorted([item for item in items if item.is_pair][:limit], key=lambda pair: pair.context)
    lists = [(item, found) for item in items if (found := first_list(item.better))][:limit]
    (named,) = resolve_judges([judge], {} if pairs else {"protocol": "pointwise"})
    (ready,) = answerers([named], taxonomy, pairs)
    panel = source.matches.table if source and source.matches else None
    own = partial(findings.accuracy_on_own_family, named, panel)
    store, name = default_folder(opened, named.members), source.name if source else "pairs"
    return _Trial(ready, pairs, lists, own, name, store, [store] if store else [], notes)


def _on_bench(
    bench: Bench,
    given: Any,
    limit: int | None,
    seed: int,
    votes: Sequence[Any],
    reference: str | Path | None,
    columns: Mapping[str, str] | None,
) -> _Trial:
    """The requests are those of `mtbench judge --mode pairwise-all`."""
    if reference == "self":
        raise InputError("--reference self goes with `mtbench judge`.")
    judge = resolve_judge(given)
    judging = BenchJudging(bench, judge, bench.questions, reference)
    singles, pairs = (
        _spread(judging.items(list(combinations(bench.models(), size))), seed) for size in (1, 2)
    )
    lists = [(i, found) for i in singles if (found := first_list(i.better, len(i.better) - 1))]
    pairs, lists = pairs[:limit], lists[:limit]
    judging.check(pairs)
    recorded = [path for sub in ("votes", "model_judgment") for path in bench.files(sub).values()]
    files, ballots = list(votes) or [path for path in recorded if path.stat().st_size], None
    if files and (votes or findings.own_sides(judge, pairs)):
        ballots, notes = read_ballots(files, EXPERTS, columns if votes else None)
        judging.notes += notes
    own = partial(findings.favour_to_own_family, judge, {p.item_id: p for p in pairs}, ballots)
    store = bench.path / "model_judgment" / "replies" / judging.name
    name = bench.path.resolve().name
    return _Trial(judging.answerer, pairs, lists, own, name, store, judging.stores(), judging.notes)


def _spread(items: Sequence[BenchItem], seed: int) -> list[BenchItem]:
    """In a seeded order that takes from each question in turn."""
    taken: Counter[str] = Counter()
    rounds = {}
    ordered = sorted(items, key=lambda one: digest([seed, one.question.key, one.turn, one.models]))
    for item in ordered:
        rounds[item.item_id] = taken[item.question.key] = taken[item.question.key] + 1
    return sorted(ordered, key=lambda item: rounds[item.item_id])


def _writable_store(trial: _Trial) -> Path:
    if usual := trial.store:
        nearest = next(path for path in (usual, *usual.parents) if path.exists())
        if os.access(nearest, os.W_OK):
            return usual
    return DEFAULT_RUNS / trial.source_name
