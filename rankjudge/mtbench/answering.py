"""`answer`: put the questions to a model, turn by turn."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rankjudge.core.conversations import Message
from rankjudge.core.errors import InputError, check_count
from rankjudge.core.text import counted, digest
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Deferred, Reply, Request
from rankjudge.models.report import assumed_reply_tokens
from rankjudge.models.running import failure_notes, run_jobs
from rankjudge.models.spec import Model, ModelLike
from rankjudge.mtbench.folder import DEFAULT_FOLDER, Bench, Question
from rankjudge.mtbench.naming import file_name, resolve_model
from rankjudge.mtbench.saving import RowFile, RunResult

DEFAULT_TOKENS = 1024
DEFAULT_TEMPERATURE = 0.7
TEMPERATURES = {"stem": 0.1, "humanities": 0.1} | dict.fromkeys(
    ("extraction", "math", "coding", "reasoning"), 0.0
)


async def converse(
    caller: Caller,
    model: Model,
    turns: Sequence[str],
    *,
    attempt: int = 0,
    keep_cut: bool = False,
    dry_run: bool = False,
) -> list[Reply]:
    """The model's reply to each turn. Raises `Deferred` or `CallFailed`."""
    messages: list[Message] = []
    replies = []
    for number, turn in enumerate(turns, 1):
        messages = [*messages, Message(role="user", content=turn)]
        try:
            request = Request(messages, attempt=attempt, stage=f"turn {number}", keep_cut=keep_cut)
            replies.append(await caller.answer(model, request))
        except Deferred:
            if not dry_run:
                raise
            # A stand-in of the usual size, so that the calls which follow are counted too.
            replies.append(Reply("complete", "the " * assumed_reply_tokens(model)))
        messages = [*messages, Message(role="assistant", content=replies[-1].text)]
    return replies


def answer(
    folder: str | Path = DEFAULT_FOLDER,
    *,
    model: ModelLike,
    model_id: str | None = None,
    answer_file: str | Path | None = None,
    num_choices: int = 1,
    force_temperature: float | None = None,
    max_tokens: int | None = None,
    question_begin: int | None = None,
    question_end: int | None = None,
    openai_api_base: str | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> RunResult:
    """Answer `folder`'s questions into `model_answer/NAME.jsonl`; `model_id` sets NAME.

    `question_begin` and `question_end` slice the questions by position, as in Python.
    """
    bench = Bench(folder)
    questions = bench.questions[question_begin:question_end]
    if not questions:
        raise InputError(
            "--question-begin and --question-end are positions from 0, not ids, and select none "
            f"of the {len(bench.questions)} questions."
        )
    check_count("--num-choices", num_choices)
    base = resolve_model(model, openai_api_base, max_tokens=DEFAULT_TOKENS)
    given = {"name": model_id, "max_tokens": max_tokens, "temperature": force_temperature}
    settings = base.model_dump(exclude_unset=True)
    base = Model.parse(settings | {key: value for key, value in given.items() if value is not None})
    name = file_name(base)
    path = answer_file or bench.path / "model_answer" / f"{name}.jsonl"
    file = RowFile(path, lambda row: str(row.get("question_id")), "choices")
    caller = Caller(file.store(name), concurrency=concurrency, max_cost=max_cost, dry_run=dry_run)
    caller.check([base])
    models = {heat: resolve_model(base, temperature=heat) for heat in map(_temperature, questions)}
    replies: dict[tuple[str, int], list[Reply]] = {}

    async def ask(job: tuple[Question, int]) -> None:
        question, index = job
        asked = models[_temperature(question)]
        # A cut reply is kept, as the token limit is a rule of the benchmark.
        replies[question.key, index] = await converse(
            caller, asked, question.turns, attempt=index, keep_cut=True, dry_run=dry_run
        )

    jobs = [(question, index) for question in questions for index in range(num_choices)]
    failures = run_jobs(caller, "Answering", jobs, ask, [base], progress).failures
    rows = [
        _row(question, name, [replies[question.key, index] for index in range(num_choices)])
        for question in questions
        if not dry_run and all((question.key, index) in replies for index in range(num_choices))
    ]
    notes = [*failure_notes(failures, "answer"), *file.merge(rows)]
    if cut := sum(reply.cut for turns in replies.values() for reply in turns):
        notes.append(
            f"{counted(cut, 'turn')} ended at --max-tokens {base.max_tokens}, kept as cut."
        )
    if base.backend == "server" and caller.report.reused:
        notes.append(
            f"Stored replies of {name} were used. If that server's model has changed since, "
            "answer under a new --model-id."
        )
    unfinished = len(questions) - len(rows)
    return RunResult(
        name, file.path, len(rows), unfinished=unfinished, calls=caller.report, notes=tuple(notes)
    )


def _temperature(question: Question) -> float:
    if question.temperature is not None:
        return question.temperature
    return TEMPERATURES.get((question.category or "").lower(), DEFAULT_TEMPERATURE)


def _row(question: Question, name: str, replies: Sequence[Sequence[Reply]]) -> dict[str, Any]:
    choices = [
        {"index": index, "turns": [reply.text for reply in turns]}
        for index, turns in enumerate(replies)
    ]
    return {
        "question_id": question.question_id,
        "answer_id": digest([question.key, name, choices])[:22],
        "model_id": name,
        "choices": choices,
        "question_hashes": question.hashes,
    }
