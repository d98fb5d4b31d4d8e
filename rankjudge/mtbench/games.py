"""One judgment: a grade, or one game of a pairwise match. Both raise `Deferred` or `CallFailed`."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, Generic, TypeVar

from rankjudge.core.conversations import Message
from rankjudge.core.text import digest
from rankjudge.judging.baselines import baseline_verdict
from rankjudge.judging.jury import Juror, Jury
from rankjudge.judging.parsing import UnusableReply, final_choice, final_object, final_rating
from rankjudge.judging.rewards import by_score, score_each
from rankjudge.models.blocking import all_finished
from rankjudge.models.caller import Caller
from rankjudge.models.chat import CallFailed, Request, object_schema
from rankjudge.models.names import model_key
from rankjudge.mtbench.naming import Referee
from rankjudge.mtbench.prompting import JudgePrompt

T = TypeVar("T")


@dataclass(frozen=True)
class Judgment(Generic[T]):
    user_prompt: str
    text: str  # it ends with FastChat's marker for `value`
    value: T | None  # None where the reply holds no usable marker


@dataclass(frozen=True)
class _Form(Generic[T]):
    """What a judgment must end with."""

    stage: str
    field: str
    values: dict[str, Any]  # the field's JSON schema
    marker: Callable[[Any], str]
    parse: Callable[[str], T]
    pool: Callable[[list[T]], T]  # a jury's value from its members'

    def schema(self, **before: Any) -> dict[str, Any]:
        return object_schema(before | {self.field: self.values})

    def read(self, text: str) -> T | None:
        try:
            return self.parse(text)
        except UnusableReply:
            return None


def _majority(choices: list[str]) -> str:
    (leader, votes), *others = Counter(choices).most_common()
    return "tie" if others and others[0][1] == votes else leader


_GRADE = _Form(
    "single",
    "rating",
    {"type": "integer", "enum": list(range(1, 11))},
    lambda rating: f"Rating: [[{rating}]]",
    final_rating,
    median,
)
_GAME = _Form(
    "pair",
    "verdict",
    {"type": "string", "enum": ["A", "B", "C"]},
    lambda choice: f"[[{'C' if choice == 'tie' else choice}]]",
    final_choice,
    _majority,
)


async def grade(
    caller: Caller, judge: Referee, prompt: JudgePrompt, authors: Sequence[str] = ()
) -> Judgment[float]:
    """A rating from 1 to 10. `authors` wrote the answers."""
    return await _decide(judge, prompt, authors, _GRADE, lambda j: _ask(caller, j, prompt, _GRADE))


async def play_game(
    caller: Caller, judge: Referee, prompt: JudgePrompt, authors: Sequence[str] = ()
) -> Judgment[str]:
    """The better answer as shown: "A", "B" or "tie". `authors` wrote the answers."""
    return await _decide(judge, prompt, authors, _GAME, lambda j: _compare(caller, j, prompt))


def winner(choice: str | None, swapped: bool) -> str:
    """A game's choice as `model_1`, `model_2`, `tie` or `error`."""
    if choice in ("A", "B"):
        return "model_1" if (choice == "A") != swapped else "model_2"
    return choice or "error"


async def _decide(
    judge: Referee,
    prompt: JudgePrompt,
    authors: Sequence[str],
    form: _Form[T],
    hear: Callable[[Juror], Awaitable[str]],
) -> Judgment[T]:
    shown = prompt.messages[-1]["content"]
    if not isinstance(judge, Jury):
        text = await hear(judge)
        return Judgment(shown, text, form.read(text))
    seated = judge.seated(authors)
    values = [form.read(text) for text in await all_finished(map(hear, seated))]
    # Only the jury's own verdict is a marker, since FastChat reads the first that it finds.
    lines = [
        f"{model_key(member.label)}: {'no usable verdict' if value is None else value}"
        for member, value in zip(seated, values, strict=True)
    ]
    votes = [value for value in values if value is not None]
    value = form.pool(votes) if votes else None
    return Judgment(shown, "\n".join([*lines, form.marker(value)] if votes else lines), value)


async def _compare(caller: Caller, judge: Juror, prompt: JudgePrompt) -> str:
    if judge.backend == "baseline":
        first, second = prompt.conversations
        view = {"conversation_a": first, "conversation_b": second}
        return _GAME.marker(baseline_verdict(judge.model_id, view | {"pair_id": digest(view)}))
    if judge.backend != "reward":
        return await _ask(caller, judge, prompt, _GAME)
    scored = by_score(await score_each(caller, judge, prompt.conversations))
    if scored["status"] != "ok":
        raise CallFailed(f"{judge.label}: {scored['error']}")
    scores = f"A scores {scored['score_a']:g} and B scores {scored['score_b']:g}."
    return f"{scores}\n{_GAME.marker(scored['verdict'])}"


async def _ask(caller: Caller, judge: Juror, prompt: JudgePrompt, form: _Form[Any]) -> str:
    """A local model is held to a schema. Others write freely, and are asked for what they omit."""
    if judge.backend == "local":
        schema = form.schema(reasons={"type": "string"})
        reply = await caller.answer(judge, Request(prompt.messages, schema, stage=form.stage))
        fields = final_object(reply.text)
        # Its reasons may name markers, or open thoughts, that would hide the verdict.
        reasons = fields["reasons"].replace("[[", "[").replace("]]", "]").lstrip("< \n")
        return f"{reasons}\n{form.marker(fields[form.field])}"
    reply = await caller.answer(judge, Request(prompt.messages, stage=form.stage))
    if form.read(reply.text) is not None or reply.outcome == "refused" or not reply.text.strip():
        return reply.text
    choices = ", ".join(map(str, form.values["enum"]))
    reminder = f'Reply with a JSON object whose "{form.field}" is one of {choices}.'
    messages = [
        *prompt.messages,
        Message(role="assistant", content=reply.text),
        Message(role="user", content=reminder),
    ]
    again = await caller.answer(
        judge, Request(messages, form.schema(), stage=f"{form.stage} again")
    )
    try:
        return f"{reply.text}\n{form.marker(final_object(again.text)[form.field])}"
    except (UnusableReply, KeyError):
        return reply.text
