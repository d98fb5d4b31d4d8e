"""`judge`: grade each model's answers, or compare them in pairs, into FastChat's files."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations
from pathlib import Path
from typing import get_args

from rankjudge.core.errors import InputError, check_count
from rankjudge.core.records import Judgment
from rankjudge.core.text import counted, digest
from rankjudge.judging.judges import Judge, Jury
from rankjudge.judging.kinds.base import Judged
from rankjudge.judging.protocols import Question
from rankjudge.judging.runner import judge_items
from rankjudge.models.blocking import run_blocking
from rankjudge.models.caller import Caller
from rankjudge.models.running import failure_notes, working
from rankjudge.models.spec import ModelLike
from rankjudge.mtbench.answers import converse
from rankjudge.mtbench.folder import (
    DEFAULT_BASELINE,
    DEFAULT_FOLDER,
    Bench,
    BenchQuestion,
    Mode,
    turns_hash,
)
from rankjudge.mtbench.items import BenchItem, BenchJudging, swapped
from rankjudge.mtbench.names import listed, resolve_judge
from rankjudge.mtbench.row_files import Row, RowFile, RunResult
from rankjudge.mtbench.wording import marker, spoken


def judge(
    folder: str | Path = DEFAULT_FOLDER,
    *,
    judge_model: ModelLike | None = None,
    mode: Mode = "single",
    model_list: Iterable[str] = (),
    baseline_model: str = DEFAULT_BASELINE,
    first_n: int | None = None,
    judge_file: str | Path | None = None,
    reference: str | Path | None = None,
    random_order: bool = False,
    few_shot: bool = False,
    chain_of_thought: bool = False,
    seed: int = 0,
    output_file: str | Path | None = None,
    max_tokens: int | None = None,
    openai_api_base: str | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> RunResult:
    """Judge `folder`'s answers into `model_judgment/JUDGE_single.jsonl` or `JUDGE_pair.jsonl`.

    `reference` is a name in `reference_answer/`, a file, "self" or "none".
    """
    check_count("--first-n", first_n)
    bench = Bench(folder)
    questions = bench.questions[:first_n]
    lineups = _lineups(bench, bench.models(listed(model_list)), mode, baseline_model)
    if not judge_model:
        raise InputError(
            "Name the judge with --judge-model; FastChat's default, gpt-4, is retired. "
            "The replies of an earlier run are reused if you name its judge."
        )
    order = seed if random_order and mode != "single" else None
    model = resolve_judge(
        judge_model, openai_api_base, max_tokens=max_tokens, both_orders=order is None
    )
    if mode == "single" and (mute := [m.label for m in model.members if not m.kind.writes]):
        raise InputError(f"{mute[0]} gives no grade from 1 to 10; use --mode pairwise-all.")
    variants = {"few_shot": few_shot, "chain_of_thought": chain_of_thought}
    judging = BenchJudging(bench, model, questions, reference, judge_file, **variants)
    items, notes, name = judging.items(lineups), judging.notes, judging.name
    if not items:
        raise InputError(" ".join(["There are no answers to these questions to judge.", *notes]))
    judging.check(items)
    shown = items if order is None else [_in_drawn_order(item, order) for item in items]

    kind, has = ("single", "score") if mode == "single" else ("pair", "g1_winner")
    file = RowFile(output_file or bench.path / "model_judgment" / f"{name}_{kind}.jsonl", _key, has)
    caller = Caller(
        file.store(name),
        concurrency=concurrency,
        max_cost=max_cost,
        dry_run=dry_run,
    )
    caller.check(model.members)
    judged, failures = run_blocking(_run(judging, shown, caller, dry_run, progress))

    guidance = judging.reference and Path(judging.reference).stem
    setup = digest([_identity(model), judging.wording.hash, guidance, order])[:16]
    finished = {item.item_id: found for item, found in judged if not dry_run}
    rows, statuses = [], []
    for item, as_shown in zip(items, shown, strict=True):
        judgments = finished.get(item.item_id, ())
        if errors := [f"{model.label}: {j.error}" for j in judgments if j.status == "error"]:
            failures.append(errors[0])
        elif judgments:
            rows.append(_row(judging, item, as_shown, judgments) | {"setup": setup})
            statuses.append({judgment.status for judgment in judgments})
    notes += [*failure_notes(failures, "call"), *file.merge(rows)]
    if cut := sum("truncated" in found for found in statuses):
        notes.append(
            f"{counted(cut, 'judgment')} did not fit the judge's limits. Raise --max-tokens, or "
            "its context length; only these are then asked again."
        )
    if unusable := sum("invalid" in found for found in statuses):
        notes.append(f"{counted(unusable, 'judgment')} gave no usable verdict.")
    unfinished = len(items) - len(rows)
    return RunResult(
        name, file.path, len(rows), unfinished=unfinished, calls=caller.report, notes=tuple(notes)
    )


def _lineups(bench: Bench, models: list[str], mode: Mode, baseline: str) -> list[tuple[str, ...]]:
    if mode not in get_args(Mode):
        raise InputError(f"--mode must be one of {', '.join(get_args(Mode))}.")
    lineups = list(combinations(models, 1 if mode == "single" else 2))
    if mode == "pairwise-baseline":
        (baseline,) = bench.models([baseline])
        lineups = [(model, baseline) for model in models if model != baseline]
    if not lineups:
        raise InputError(f"--mode {mode} needs the answers of two models.")
    return lineups


def _in_drawn_order(item: BenchItem, seed: int) -> BenchItem:
    names = sorted(item.models)
    draw = int(digest([seed, item.question.key, item.turn, names]), 16)
    return item if names[draw % 2] == item.models[0] else swapped(item)


async def _run(
    judging: BenchJudging, items: list[BenchItem], caller: Caller, dry_run: bool, progress: bool
) -> tuple[Judged, list[str]]:
    """With `--reference self`, an item waits until the judge has solved its question."""
    references, members = judging.wording.references, judging.judge.members
    asked = dict.fromkeys(item.question for item in items) if judging.reference == "self" else ()
    unsolved = {question.key: question for question in asked if question.key in references}

    async def solve(question: BenchQuestion) -> None:
        replies = await converse(caller, members[0], question.turns, dry_run=dry_run)
        references[question.key] = tuple(reply.text for reply in replies)
        del unsolved[question.key]

    async with working(caller, "Judging", len(unsolved) + len(items), progress) as work:
        solved = await work.each(list(unsolved.values()), solve, members)
        ready = [item for item in items if item.question.key not in unsolved]
        return (await judge_items(work, judging.answerer, ready)).judged, solved.failures


def _row(
    judging: BenchJudging, item: BenchItem, shown: BenchItem, judgments: Sequence[Judgment]
) -> Row:
    """A game that was not played has no text and the other's winner, so tallies come out right."""
    wording, judge = judging.wording, judging.judge
    in_own_words = isinstance(judge, Judge) and judge.kind.writes

    def texts(sides: tuple[int, ...], reply: str | None, value: float | str | None) -> Row:
        field = "verdict" if item.is_pair else "rating"
        ending = "" if in_own_words or value is None else f"\n{marker(value, field)}"
        prompt = wording.request(Question(shown, sides)).messages[-1]["content"]
        return {"user_prompt": prompt, "judgment": f"{reply}{ending}" if reply else ending[1:]}

    if not item.is_pair:
        reply, score = judgments[0].reply, judgments[0].answer.score
        row = {"model": item.models[0], **texts((0,), reply, score), "score": score or -1}
    else:
        match = judging.answerer.protocol.match(shown, judgments)
        games = {(0, 1): (match["verdict"], match["reply"])}
        if judge.members[0].both_orders:  # a reward model has one verdict for both
            verdict = match.get("verdict_swapped", match["verdict"])
            games[1, 0] = verdict, match.get("reply_swapped")
        row = dict(zip(("model_1", "model_2"), item.models, strict=True))
        winners = dict(zip("AB", sorted(row, reverse=shown is not item), strict=True))
        for game, sides in zip(winners.values(), ((0, 1), (1, 0)), strict=True):
            verdict, reply = games.get(sides, games[0, 1])
            in_place = {"A": "B", "B": "A"}.get(verdict, verdict) if sides[0] else verdict
            found = texts(sides, reply, in_place) if sides in games else {}
            fields = {"winner": winners.get(verdict, verdict or "error")}
            fields |= {name: found.get(name) for name in ("user_prompt", "judgment")}
            row |= {f"g{game[-1]}_{name}": value for name, value in fields.items()}
    said = [item.question.turns, *(spoken(side, "assistant") for side in item.conversations)]
    return {
        "question_id": item.question.question_id,
        **row,
        "judge": [judging.name, wording.name(item)],
        "turn": item.turn,
        "turns_hash": turns_hash(said, item.turn),
        "reference_hash": turns_hash([wording.references.get(item.question.key, ())], item.turn),
    }


def _identity(judge: Judge | Jury) -> object:
    if isinstance(judge, Judge):
        return judge.identity()
    return [judge.exclude_own_family, [[m.identity(), m.family] for m in judge.members]]


def _key(row: Row) -> Hashable:
    named = row.get("judge")
    models = frozenset(str(row.get(column)) for column in ("model", "model_1", "model_2"))
    judge = str(named[0] if isinstance(named, list) and named else named)
    return str(row.get("question_id")), str(row.get("turn", 1)), models, judge
