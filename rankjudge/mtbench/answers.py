"""`answer`: put the questions to a model, turn by turn."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from rankjudge.core.conversations import Message
from rankjudge.core.errors import InputError, check_count
from rankjudge.core.text import counted, digest
from rankjudge.core.thinking import without_thinking
from rankjudge.models.caller import Caller
from rankjudge.models.chat import CallFailed, Deferred, Reply, Request
from rankjudge.models.report import assumed_reply_tokens
from rankjudge.models.running import failure_notes, run_jobs
from rankjudge.models.spec import Model, ModelLike
from rankjudge.mtbench.folder import DEFAULT_FOLDER, Bench
from rankjudge.mtbench.names import file_name, resolve_model
from rankjudge.mtbench.row_files import RowFile, RunResult
from rankjudge.readers.fastchat import BenchQuestion
from rankjudge.readers.table_files import local_path

SYSTEM_MESSAGE = "You are a helpful assistant."  # as FastChat sends to services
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
    system: str = "",
    attempt: int = 0,
    keep_cut: bool = False,
    dry_run: bool = False,
) -> list[Reply]:
    """The model's reply to each turn, without its thinking. Raises `Deferred` or `CallFailed`."""
    messages = _opening(system)
    replies = []
    for number, turn in enumerate(turns, 1):
        messages = [*messages, Message(role="user", content=turn)]
        request = Request(messages, attempt=attempt, stage=f"turn {number}", keep_cut=keep_cut)
        try:
            reply = await caller.ask(model, request)
        except Deferred:
            if not dry_run:
                raise
            # A stand-in of the usual size, so that the calls which follow are counted too.
            reply = Reply("complete", "the " * assumed_reply_tokens(model))
        if not reply.answered and not reply.cut:  # thinking up to the limit is an empty answer
            raise CallFailed(f"{model.label}: {reply.error}")
        replies.append(replace(reply, text=without_thinking(reply.text)))
        messages = [*messages, Message(role="assistant", content=replies[-1].text)]
    return replies


def _opening(system: str) -> list[Message]:
    return [Message(role="system", content=system)] if system else []


def answer(
    folder: str | Path = DEFAULT_FOLDER,
    *,
    model: ModelLike,
    model_id: str | None = None,
    answer_file: str | Path | None = None,
    system_message: str | None = None,
    dtype: str | None = None,
    revision: str | None = None,
    num_choices: int = 1,
    force_temperature: float | None = None,
    max_tokens: int | None = None,
    question_begin: int | None = None,
    question_end: int | None = None,
    openai_api_base: str | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    batch: bool = False,
    wait: float | None = None,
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
    if (dtype or revision) and base.backend != "local":
        raise InputError("--dtype and --revision go with a local model, as in --model-path PATH.")
    given = {"name": model_id, "max_tokens": max_tokens, "temperature": force_temperature}
    given |= {"dtype": dtype, "model": _at_revision(base, revision)}
    base = Model.parse(
        base.stated() | {k: value for k, value in given.items() if value is not None}
    )
    name = file_name(base)
    path = answer_file or bench.path / "model_answer" / f"{name}.jsonl"
    file = RowFile(path, lambda row: str(row.get("question_id")), "choices")
    caller = Caller(
        file.store(name),
        concurrency=concurrency,
        max_cost=max_cost,
        batch=batch,
        wait=wait,
        dry_run=dry_run,
    )
    caller.check([base])
    heats = set(map(_temperature, bench.questions))
    models = {heat: resolve_model(base, temperature=heat) for heat in heats}
    replies: dict[tuple[str, int], list[Reply]] = {}
    notes: list[str] = []

    @cache
    def system() -> str:
        """A model that has answered here without a system message goes on without one."""
        if system_message is not None or base.backend == "local":  # its chat template has its own
            return system_message or ""

        def has_answered(text: str) -> bool:
            for question in bench.questions:
                messages = [*_opening(text), Message(role="user", content=question.turns[0])]
                if caller.peek(models[_temperature(question)], Request(messages, keep_cut=True)):
                    return True
            return False

        if has_answered(SYSTEM_MESSAGE) or not has_answered(""):
            return SYSTEM_MESSAGE
        notes.append(
            f"{name} goes on without a system message, as its stored answers had none. "
            f"For FastChat's, give --system-message '{SYSTEM_MESSAGE}'."
        )
        return ""

    async def ask(job: tuple[BenchQuestion, int]) -> None:
        question, index = job
        asked = models[_temperature(question)]
        # A cut reply is kept, as the token limit is a rule of the benchmark.
        replies[question.key, index] = await converse(
            caller,
            asked,
            question.turns,
            system=system(),
            attempt=index,
            keep_cut=True,
            dry_run=dry_run,
        )

    jobs = [(question, index) for question in questions for index in range(num_choices)]
    failures = run_jobs(caller, "Answering", jobs, ask, [base], progress).failures
    rows = [
        _row(question, name, [replies[question.key, index] for index in range(num_choices)])
        for question in questions
        if not dry_run and all((question.key, index) in replies for index in range(num_choices))
    ]
    notes += [*failure_notes(failures, "answer"), *file.merge(rows)]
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


def _at_revision(model: Model, revision: str | None) -> str:
    if revision in (None, "main"):  # FastChat's default, which its scripts also pass for folders
        return model.model
    if "@" in model.model_id or local_path(model.model_id).is_dir():
        raise InputError(f"--revision needs a Hub id without a revision, not {model.model_id}.")
    return f"{model.model}@{revision}"


def _temperature(question: BenchQuestion) -> float:
    if question.temperature is not None:
        return question.temperature
    return TEMPERATURES.get((question.category or "").lower(), DEFAULT_TEMPERATURE)


def _row(question: BenchQuestion, name: str, replies: Sequence[Sequence[Reply]]) -> dict[str, Any]:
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
