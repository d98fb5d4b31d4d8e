"""`judge`: grade each model's answers, or compare them in pairs, into FastChat's files."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations
from pathlib import Path
from typing import get_args

from rankjudge.core.errors import InputError, check_count
from rankjudge.core.records import Judgment
from rankjudge.core.text import digest
from rankjudge.judging.judges import Judge, Jury
from rankjudge.judging.protocols import Question, Sides
from rankjudge.models.blocking import all_finished, run_blocking
from rankjudge.models.caller import Caller
from rankjudge.models.chat import CallFailed
from rankjudge.models.running import failure_notes, working
from rankjudge.models.spec import ModelLike
from rankjudge.mtbench.answers import converse
from rankjudge.mtbench.folder import DEFAULT_BASELINE, DEFAULT_FOLDER, Bench, Mode, turns_hash
from rankjudge.mtbench.items import BenchItem, BenchJudging, unusable_notes
from rankjudge.mtbench.names import listed, resolve_judge
from rankjudge.mtbench.row_files import Row, RowFile, RunResult
from rankjudge.mtbench.wording import marker, spoken
from rankjudge.readers.fastchat import BenchQuestion

_WINNERS = {"A": "model_1", "B": "model_2", "tie": "tie", None: "error"}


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
    batch: bool = False,
    wait: float | None = None,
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
    model = resolve_judge(judge_model, openai_api_base, max_tokens=max_tokens)
    if mode == "single" and (mute := [m.label for m in model.members if not m.kind.writes]):
        raise InputError(f"{mute[0]} gives no grade from 1 to 10; use --mode pairwise-all.")
    variants = {"few_shot": few_shot, "chain_of_thought": chain_of_thought}
    judging = BenchJudging(bench, model, questions, reference, judge_file, **variants)
    items, notes, name = judging.items(lineups), judging.notes, judging.name
    if not items:
        raise InputError(" ".join(["There are no answers to these questions to judge.", *notes]))
    judging.check(items)

    kind, has = ("single", "score") if mode == "single" else ("pair", "g1_winner")
    file = RowFile(output_file or bench.path / "model_judgment" / f"{name}_{kind}.jsonl", _key, has)
    caller = Caller(
        file.store(name),
        borrow=judging.stores(file.path.parent),
        concurrency=concurrency,
        max_cost=max_cost,
        batch=batch,
        wait=wait,
        dry_run=dry_run,
    )
    caller.check(model.members)
    order = seed if random_order and kind == "pair" else None
    judged, failures = run_blocking(_run(judging, items, order, caller, dry_run, progress))

    guidance = judging.reference and Path(judging.reference).stem
    setup = {"setup": digest([_identity(model), judging.wording.hash, guidance, order])[:16]}
    rows = [_row(judging, *one) | setup for one in judged if not dry_run]
    notes += [*failure_notes(failures, "call"), *file.merge(rows), *unusable_notes(judged)]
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


def _orders(item: BenchItem, seed: int | None) -> list[Sides]:
    """Both, or with a seed one that is drawn."""
    if not item.is_pair or seed is None:
        return [(0, 1), (1, 0)] if item.is_pair else [(0,)]
    names = sorted(item.models)
    draw = int(digest([seed, item.question.key, item.turn, names]), 16)
    return [(0, 1) if names[draw % 2] == item.models[0] else (1, 0)]


async def _run(
    judging: BenchJudging,
    items: list[BenchItem],
    seed: int | None,
    caller: Caller,
    dry_run: bool,
    progress: bool,
) -> tuple[list[tuple[BenchItem, list[Judgment]]], list[str]]:
    """With `--reference self`, an item waits until the judge has solved its question."""
    references, members = judging.wording.references, judging.judge.members
    asked = [item.question for item in items if judging.reference == "self"]
    unsolved = {question.key: question for question in asked if question.key in references}

    async def solve(question: BenchQuestion) -> None:
        replies = await converse(caller, members[0], question.turns, dry_run=dry_run)
        references[question.key] = tuple(reply.text for reply in replies)
        del unsolved[question.key]

    async def judged(item: BenchItem) -> tuple[BenchItem, list[Judgment]]:
        questions = (Question(item, sides) for sides in _orders(item, seed))
        judgments = await all_finished(judging.answerer.answer(one, caller) for one in questions)
        if errors := [one.error for one in judgments if one.status == "error"]:
            raise CallFailed(f"{judging.judge.label}: {errors[0]}")
        return item, judgments

    async with working(caller, "Judging", len(unsolved) + len(items), progress) as work:
        solved = await work.each(list(unsolved.values()), solve, members)
        ready = (item for item in items if item.question.key not in unsolved)
        played = await work.each(ready, judged, members)
    return played.done, solved.failures + played.failures


def _row(judging: BenchJudging, item: BenchItem, judgments: Sequence[Judgment]) -> Row:
    wording, judge = judging.wording, judging.judge
    in_own_words = isinstance(judge, Judge) and judge.kind.writes

    def texts(judgment: Judgment) -> Row:
        lines = [judgment.reply or ""]
        if judgment.status == "ok" and not in_own_words:
            lines = [*filter(None, lines), marker(judgment.answer.verdict or judgment.answer.score)]
        prompt = wording.request(Question(item, judgment.sides)).messages[-1]["content"]
        return {"user_prompt": prompt, "judgment": "\n".join(lines)}

    if item.is_pair:
        row: Row = dict(zip(("model_1", "model_2"), item.models, strict=True))
        games = {judgment.sides: judgment for judgment in judgments}
        for prefix, sides in (("g1", (0, 1)), ("g2", (1, 0))):
            # A game that was not played has the other's winner, so that tallies come out right.
            row[f"{prefix}_winner"] = _WINNERS[games.get(sides, judgments[0]).verdict]
            played = texts(games[sides]) if sides in games else {}
            row |= {f"{prefix}_{name}": played.get(name) for name in ("user_prompt", "judgment")}
    else:
        (graded,) = judgments
        row = {"model": item.models[0], **texts(graded), "score": graded.answer.score or -1}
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
