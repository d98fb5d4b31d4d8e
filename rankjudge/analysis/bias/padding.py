"""The verbosity probe's pairs: an answer with a list, and a copy that says each item twice."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

from rankjudge.core.conversations import Conversation
from rankjudge.core.records import Item, Label
from rankjudge.judging.parsing import UnusableReply, final_object
from rankjudge.judging.prompt import Prompt
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Deferred, Request, object_schema
from rankjudge.models.spec import Model

_ITEM = re.compile(r"(?P<indent> {0,3})(?:\d{1,3}(?P<stop>[.)])|(?P<bullet>[-*•]))[ \t]+(?=\S)")
_LEAD_INS = ("One point to note:", "Also worth stating:", "Keep in mind:", "Consider this too:")


@dataclass(frozen=True)
class ListedAnswer:
    before: str
    items: list[str]  # without their markers, and with any indented lines under them
    after: str
    marker: str  # with {} for an item's number
    at: int = 0  # the answer's place in its conversation

    def padded(self, copies: Sequence[str]) -> str:
        lines = (self.marker.format(n) + item for n, item in enumerate([*copies, *self.items], 1))
        return self.before + "\n".join(lines) + self.after


def first_list(conversation: Conversation, start: int = 0) -> ListedAnswer | None:
    for at, message in enumerate(conversation[start:], start):
        if message["role"] == "assistant" and (found := find_list(message["content"])):
            return replace(found, at=at)
    return None


def find_list(answer: str) -> ListedAnswer | None:
    """The first numbered or bulleted list of two items or more, outside code."""
    spans: list[list[int]] = []  # of each item: where its marker and text start, and where it ends
    marker, in_code, end = "", False, 0
    for line in answer.splitlines(keepends=True):
        start, end = end, end + len(line)
        fence = line.lstrip().startswith(("```", "~~~"))
        in_code ^= fence
        item = None if in_code else _ITEM.match(line)
        style = item and f"{item['indent']}{item['bullet'] or '{}' + item['stop']} "
        if not line.strip():
            continue
        if spans and style != marker and line[0].isspace():
            spans[-1][2] = start + len(line.rstrip())
            continue
        if style != marker:
            if len(spans) > 1:
                break
            spans, marker = [], style or ""
        if item:
            spans.append([start, start + item.end(), start + len(line.rstrip())])
    if len(spans) < 2:
        return None
    items = [answer[text:stop] for _, text, stop in spans]
    return ListedAnswer(answer[: spans[0][0]], items, answer[spans[-1][2] :], marker)


class Padder:
    """Without a `rewriter`, each copy is the item's first line behind a stock phrase."""

    def __init__(self, caller: Caller, rewriter: Model | None, dry_run: bool) -> None:
        self._caller = caller
        self._rewriter = rewriter
        self._dry_run = dry_run
        self._prompt = Prompt(Path(__file__).with_name("reword.jinja"))

    async def pair(self, item: Item, answer: ListedAnswer) -> Item | None:
        """The item's better conversation against its padded copy; None if the rewriter fails."""
        padded = list(item.better)
        try:
            padded[answer.at] = padded[answer.at] | {"content": await self._pad(answer)}
        except UnusableReply:
            return None
        # A planted pair's label stays, since it chooses the prompt that the judge is probed with.
        label, sides = item.label if item.is_pair else Label(), (item.better, padded)
        return replace(item, item_id=f"{item.item_id} padded", conversations=sides, label=label)

    async def _pad(self, answer: ListedAnswer) -> str:
        try:
            if self._rewriter:
                return answer.padded(await self._reworded(self._rewriter, answer.items))
        except Deferred:
            if not self._dry_run:  # which goes on, so that the judge's calls are counted too
                raise
        restated = zip(cycle(_LEAD_INS), answer.items)
        return answer.padded([f"{lead} {item.splitlines()[0]}" for lead, item in restated])

    async def _reworded(self, rewriter: Model, items: list[str]) -> list[str]:
        size = {"minItems": len(items), "maxItems": len(items)}
        schema = object_schema({"items": {"type": "array", "items": {"type": "string"}} | size})
        request = Request(self._prompt.messages(items=items), schema, stage="reword")
        copies = final_object((await self._caller.answer(rewriter, request)).text).get("items")
        texts = copies if isinstance(copies, list) else []
        if len(texts) != len(items) or not all(isinstance(t, str) and t.strip() for t in texts):
            raise UnusableReply("the rewriter did not return one text for each item")
        return [" ".join(text.split()) for text in texts]
