"""A Python function as a judge."""

import asyncio
import inspect
import traceback
from collections.abc import Callable, Mapping
from concurrent import futures
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson

from rankjudge.core.conversations import last_exchange, transcript
from rankjudge.core.errors import InputError
from rankjudge.core.records import ITEM_SCHEMA, SIDES, Item
from rankjudge.core.text import digest
from rankjudge.judging.answers import as_reply
from rankjudge.judging.judges import Judge
from rankjudge.judging.kinds.prompted import PromptedModel
from rankjudge.judging.protocols import Question
from rankjudge.judging.wording import Wording
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Reply, Request

_ONE_CONVERSATION = ("conversation", "transcript", "input", "output")
_ABOUT_THE_ITEM = ("pair_id", "domain", "context", "reference", "n_rounds", "failure_types")
_PYTHON = str(Path(asyncio.__file__).parent), str(Path(futures.__file__).parent)  # which call it
_KINDS = {
    "conversation": "a list of chat messages",
    "messages": "rankjudge's prompt for a model, not the log's own messages",
    "input": "all before the last answer",
    "output": "the last answer alone",
}


class Function(PromptedModel):
    """Its results are stored and read like a model's replies."""

    def __init__(self, judge: Judge, wording: Wording) -> None:
        super().__init__(judge, wording)
        # Nothing tells us that a function is still the same, unless its owner does.
        self._version = judge.version or f"{wording.run_id} {id(judge.function)}"

    @cached_property
    def _names(self) -> dict[str, str]:
        assert self.judge.function
        return _required(self.judge.function)

    def _compares(self) -> bool:
        return super()._compares() and set(self._names.values()).isdisjoint(_ONE_CONVERSATION)

    def is_unproven(self, item: Item) -> bool:
        return not self.first_question(item).is_comparison

    def check(self, item: Item) -> None:
        super().check(item)
        known = [*self._argument(self.first_question(item)), "messages"]
        unknown = [theirs for theirs, ours in self._names.items() if ours not in known]
        if unknown and len(self._names) > 1:
            raise InputError(
                f"{self.judge.label} has the parameter {unknown[0]!r}, and nothing here has that "
                f"name. Give it a default, or one of these names: {', '.join(known)}."
            )

    def doubts(self) -> list[str]:
        if "transcript" in (names := self._names).values() or not names:
            return []
        got = [
            f"`{name}` is {_KINDS.get(name, 'a dict of all that is known of the item')}"
            for name in names
            if name in _KINDS or name not in (*_ABOUT_THE_ITEM, *SIDES)
        ]
        advice = "For the whole conversation as text, name a parameter `transcript`."
        return [f"In {self.judge.label}, {' and '.join(got)}. {advice}"] if got else []

    async def _reply(self, question: Question, caller: Caller) -> Reply:
        assert self.judge.function
        item = question.item
        asked = [self._version, item.item_id, *filter(None, (question.repeat, item.reference))]
        request = replace(self.wording.request(question), attempt=int(digest(asked)[:15], 16))
        call = _Call(self.judge.function, self._names, lambda: self._argument(question))
        return await caller.ask(self.judge, request, backend=call)

    def _argument(self, question: Question) -> dict[str, Any]:
        item, shown = question.item, _copied(question.conversations)
        argument = {
            "pair_id": item.item_id,
            "domain": item.domain,
            "context": self.judge.document(item.context),
            "reference": item.reference,
            "n_rounds": item.n_rounds,
            "failure_types": self.wording.failure_types(item),
        }
        if question.is_comparison:
            return argument | dict(zip(SIDES, shown, strict=True))
        forms = shown[0], transcript(shown[0]), *last_exchange(shown[0])
        return argument | dict(zip(_ONE_CONVERSATION, forms, strict=True))


@dataclass(frozen=True)
class _Call:
    """A back end that answers one question by calling the function on it."""

    function: Callable[..., Any]
    names: dict[str, str]  # its required parameters, and what each gets
    argument: Callable[[], Mapping[str, Any]]

    async def complete(self, request: Request) -> Reply:
        argument = {**self.argument(), "messages": _copied(request.messages)}
        try:
            if (names := self.names) and argument.keys() >= set(names.values()):
                named = {theirs: argument[ours] for theirs, ours in names.items()}
                returned = await asyncio.to_thread(self.function, **named)
            else:
                returned = await asyncio.to_thread(self.function, _Whole(argument))
            return as_reply(await returned if inspect.isawaitable(returned) else returned)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}{_line_of(error)}"
            if isinstance(error, KeyError) and str(error).strip("'") in _ONE_CONVERSATION:
                cause += ". A function that judges one conversation needs --protocol pointwise"
            return Reply("error", error=cause)

    async def close(self) -> None:
        pass


class _Whole(dict[str, Any]):
    """To a function that takes it for text, `"refund" in it` would quietly be false every time."""

    def __contains__(self, key: object) -> bool:
        if not (super().__contains__(key) or key in (*ITEM_SCHEMA.names, *_ONE_CONVERSATION)):
            raise TypeError(
                f"it looks for {key!r} in a dict of {', '.join(self)}. To get the conversation as "
                "text, name its parameter `transcript`"
            )
        return super().__contains__(key)


def _line_of(error: Exception) -> str:
    """Where the judge's own file last was."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith((__file__, *_PYTHON))]
    own = [frame for frame in theirs if frame.filename == theirs[0].filename]
    return f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""


def _copied(messages: Any) -> Any:
    """So that a function which edits its argument cannot change what others see."""
    return orjson.loads(orjson.dumps(messages))


def _required(function: Callable[..., Any]) -> dict[str, str]:
    """Its parameters that have no default and can be given by name, and our name for each."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some built-in functions have no signature
        return {}
    by_name = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    required = [p for p in parameters if p.kind in by_name and p.default is p.empty]
    names = {p.name: p.name for p in required}
    unknown = [p for p in required if p.name not in (*_ABOUT_THE_ITEM, *SIDES, "messages")]
    if len(unknown) == 1 and unknown[0].name not in ("input", "output"):
        [only] = unknown
        if only.name == "text" or only.annotation in (str, "str"):
            names[only.name] = "transcript"
    return names
