"""`judge`: grade each model's answers, or compare them in pairs."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from rankjudge.core.errors import InputError, check_count
from rankjudge.core.text import counted, digest
from rankjudge.judging.jury import Jury, members_of
from rankjudge.models.blocking import all_finished, run_blocking
from rankjudge.models.caller import Caller
from rankjudge.models.running import failure_notes, working
from rankjudge.models.spec import ModelLike
from rankjudge.mtbench.answering import converse
from rankjudge.mtbench.folder import (
    DEFAULT_BASELINE,
    DEFAULT_FOLDER,
    Answers,
    Bench,
    Mode,
    Question,
    turns_hash,
)
from rankjudge.mtbench.games import Judgment, grade, play_game, winner
from rankjudge.mtbench.matches import Match, judgeable, lineups_for, plan_matches
from rankjudge.mtbench.naming import Referee, file_name, resolve_referee
from rankjudge.mtbench.prompting import Prompts, folder_prompts
from rankjudge.mtbench.references import find_references, takes_reference
from rankjudge.mtbench.saving import Row, RowFile, RunResult


def judge(
    folder: str | Path = DEFAULT_FOLDER,
    *,
    judge_model: ModelLike = "gpt-4",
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
    if mode not in get_args(Mode):
        raise InputError(f"--mode must be one of {', '.join(get_args(Mode))}.")
    check_count("--first-n", first_n)
    bench = Bench(folder)
    questions = bench.questions[:first_n]
    models = bench.models([model_list] if isinstance(model_list, str) else model_list)
    matches, notes = plan_matches(
        bench, questions, lineups_for(bench, models, mode, baseline_model)
    )
    model = resolve_referee(judge_model, openai_api_base, max_tokens=max_tokens)
    name, members = file_name(model), members_of(model)
    matches, excluded = judgeable(matches, model)
    notes += excluded
    if not matches:
        raise InputError(" ".join(["There are no answers to these questions to judge.", *notes]))
    if mode == "single" and (mute := [m.label for m in members if not m.kind.writes]):
        raise InputError(f"{mute[0]} gives no grade from 1 to 10; use --mode pairwise-all.")
    if reference == "self" and (isinstance(model, Jury) or not model.kind.writes):
        raise InputError("--reference self needs one language model as the judge.")
    if not any(member.kind.writes for member in members):
        reference = "none"
    elif not (judge_file or few_shot or chain_of_thought):
        judge_file, found = folder_prompts(bench)
        notes += found
    prompts = Prompts(judge_file, few_shot=few_shot, chain_of_thought=chain_of_thought)
    references: Answers = {}
    if reference not in ("self", "none"):
        references, found = find_references(bench, questions, name, reference)
        notes += found
    unsolved = {
        match.question.key: match.question
        for match in matches
        if reference == "self" and takes_reference(match.question)
    }
    for match in matches if judge_file else ():  # a faulty prompt shows before anything is paid
        key = match.question.key
        guide = ("...",) * match.turn if key in unsolved else references.get(key, ())
        prompts.render(match.turns, match.answers, guide)

    kind, has = ("single", "score") if mode == "single" else ("pair", "g1_winner")
    file = RowFile(output_file or bench.path / "model_judgment" / f"{name}_{kind}.jsonl", _key, has)
    caller = Caller(file.store(name), concurrency=concurrency, max_cost=max_cost, dry_run=dry_run)
    caller.check(members)
    order = seed if random_order and kind == "pair" else None
    guidance = reference and Path(reference).stem
    setup = digest([_identity(model), prompts.hash, guidance, order])[:16]
    run = _Run(caller, model, prompts, references, order, setup, dry_run)
    failures = run_blocking(run.play_all(matches, list(unsolved.values()), progress))

    rows = [run.rows[match] for match in matches if match in run.rows and not dry_run]
    notes += [*failure_notes(failures, "call"), *file.merge(rows)]
    marks = ((row.get("score"), row.get("g1_winner"), row.get("g2_winner")) for row in rows)
    if unusable := sum(-1 in mark or "error" in mark for mark in marks):
        notes.append(f"{counted(unusable, 'judgment')} gave no usable verdict, and will not count.")
    unfinished = len(matches) - len(rows)
    return RunResult(
        name, file.path, len(rows), unfinished=unfinished, calls=caller.report, notes=tuple(notes)
    )


def _identity(referee: Referee) -> object:
    if not isinstance(referee, Jury):
        return referee.identity()
    return [referee.exclude_own_family, [[m.identity(), m.family] for m in referee.members]]


def _key(row: Row) -> Hashable:
    named = row.get("judge")
    models = frozenset(str(row.get(column)) for column in ("model", "model_1", "model_2"))
    judge = str(named[0] if isinstance(named, list) and named else named)
    return str(row.get("question_id")), str(row.get("turn", 1)), models, judge


@dataclass
class _Run:
    caller: Caller
    judge: Referee
    prompts: Prompts
    references: Answers
    order_seed: int | None  # None plays both orders
    setup: str
    dry_run: bool
    rows: dict[Match, Row] = field(default_factory=dict)

    async def play_all(
        self, matches: Sequence[Match], unsolved: Sequence[Question], progress: bool
    ) -> list[str]:
        """Returns why calls failed."""
        members, jobs = members_of(self.judge), len(unsolved) + len(matches)
        async with working(self.caller, "Judging", jobs, progress) as work:
            solved = await work.each(unsolved, self._solve, members)
            waiting = {question.key for question in unsolved} - set(self.references)
            ready = (match for match in matches if match.question.key not in waiting)
            played = await work.each(ready, self._play, members)
        return solved.failures + played.failures

    async def _solve(self, question: Question) -> None:
        (solver,) = members_of(self.judge)
        replies = await converse(self.caller, solver, question.turns, dry_run=self.dry_run)
        self.references[question.key] = tuple(reply.text for reply in replies)

    async def _play(self, match: Match) -> None:
        reference = self.references.get(match.question.key, ())
        prompt = self.prompts.render(match.turns, match.answers, reference)
        if len(match.models) == 1:
            graded = await grade(self.caller, self.judge, prompt, match.models)
            row: Row = {
                "model": match.models[0],
                "user_prompt": graded.user_prompt,
                "judgment": graded.text,
                "score": -1 if graded.value is None else graded.value,
            }
        else:
            shown = (prompt, self.prompts.render(match.turns, match.answers[::-1], reference))
            orders = self._orders(match)
            played = (play_game(self.caller, self.judge, shown[o], match.models) for o in orders)
            games = dict(zip(orders, await all_finished(played), strict=True))
            row = _pair_fields(match, games)
        self.rows[match] = {
            "question_id": match.question.question_id,
            **row,
            "judge": [file_name(self.judge), prompt.name],
            "turn": match.turn,
            "turns_hash": turns_hash([match.turns, *match.answers], match.turn),
            "reference_hash": turns_hash([reference], match.turn),
            "setup": self.setup,
        }

    def _orders(self, match: Match) -> list[bool]:
        if self.order_seed is None:
            return [False, True]
        names = sorted(match.models)
        draw = int(digest([self.order_seed, match.question.key, match.turn, names]), 16)
        return [names[draw % 2] != match.models[0]]


def _pair_fields(match: Match, games: dict[bool, Judgment[str]]) -> Row:
    """A game that was not played has no text and the other's winner, so tallies come out right."""
    winners = {swapped: winner(game.value, swapped) for swapped, game in games.items()}
    row: Row = dict(zip(("model_1", "model_2"), match.models, strict=True))
    for prefix, swapped in (("g1", False), ("g2", True)):
        game = games.get(swapped)
        row[f"{prefix}_winner"] = winners.get(swapped) or winners[not swapped]
        row[f"{prefix}_user_prompt"] = game and game.user_prompt
        row[f"{prefix}_judgment"] = game and game.text
    return row
