"""The records that pass between stages, and their table layouts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from rankjudge.core.conversations import Conversation, count_rounds, is_plain
from rankjudge.core.text import digest

Verdict = Literal["A", "B"]
Status = Literal["ok", "invalid", "truncated", "error"]
# What a judge answers. On one conversation, a diagnosis also says whether it is flawed at all.
Form = Literal["diagnosis", "verdict", "pass_fail", "score"]
Criterion = Literal["joint", "verdict-round", "verdict"]

_ROWS_HELD = 250
DEFAULT_DOMAIN = "general"
WRONG = ("invalid", "truncated")  # the judge's own failures, which earn nothing
UNSCORED = ("error",)  # a service's failure, which a rerun tries again
# Each field of a diagnosis, and the column of a match that holds the label's.
LABEL_COLUMNS = {
    "verdict": "label_verdict",
    "flawed_round": "label_round",
    "failure_type": "label_type",
}
DIAGNOSIS = tuple(LABEL_COLUMNS)
WHOLE_LABEL = LABEL_COLUMNS | {"passed": "label_passed"}  # also that of a single
MEASURES = ("prompt_tokens", "completion_tokens", "cost_usd")
# The `protocol` of a match whose judge names no round and no type: on a pair, and on a single.
VERDICT_ONLY, PASS_FAIL = UNDIAGNOSED = ("verdict-only", "pass-fail")


@dataclass(frozen=True)
class Document:
    """A text that conversations are about: a whole short document or a passage of a long one."""

    document_id: str  # passages of one document share it
    domain: str
    text: str
    passage: int = 1


@dataclass(frozen=True)
class Label:
    """What is known of an item. Any part may be missing."""

    verdict: Verdict | None = None  # of a pair: the better conversation
    flawed_round: int | None = None
    failure_type: str | None = None
    passed: bool | None = None  # of a single

    @property  # not cached: a built item's id is a hash of `vars(label)`
    def locates_flaw(self) -> bool:
        return self.flawed_round is not None or self.failure_type is not None


@dataclass(frozen=True)
class Item:
    """One conversation (a single) or two (a pair), and what is known about them."""

    item_id: str  # the column `pair_id` in every table
    conversations: tuple[Conversation, ...]
    label: Label = Label()
    context: str = ""  # the document
    domain: str = DEFAULT_DOMAIN
    user_behavior: str | None = None
    generator: str | None = None
    document_id: str | None = None  # for a log, its task or thread
    reference: str | None = None  # a reference answer
    twin_id: str | None = None  # twins have the same conversations and opposite verdicts
    base_id: str | None = None  # the sound conversations in which the flaw was planted
    language: str | None = None
    edited: str | None = None  # what planting changed, such as "document"
    edits: str | None = None  # JSON: a list of {where, old, new}. Never shown to a judge.
    labelled_by: str | None = None  # the model, where one gave the label
    taxonomy: str | None = None  # the built-in one that it was built with, if not the default

    @cached_property
    def is_pair(self) -> bool:
        return len(self.conversations) == 2

    @cached_property
    def n_rounds(self) -> int:
        return max(map(count_rounds, self.conversations))

    @cached_property
    def is_plain(self) -> bool:
        return all(map(is_plain, self.conversations))

    @property
    def better(self) -> Conversation:
        return self.conversations[self.label.verdict == "B"]

    @property
    def worse(self) -> Conversation:
        return self.conversations[self.label.verdict != "B"]

    @cached_property
    def cluster(self) -> str | None:
        """What it shares with the items that are not independent of it."""
        related = self.document_id or self.base_id or self.twin_id
        return related or (digest(self.context)[:16] if self.context else None)

    @cached_property
    def content_hash(self) -> str:
        """Of all that a judge is shown."""
        return digest([self.context, self.reference, *self.conversations])[:16]

    def row(self) -> dict[str, Any]:
        """The item under the columns of its table."""
        sides, answer = (SIDES, "verdict") if self.is_pair else (("messages",), "passed")
        cells = vars(self) | vars(self.label) | dict(zip(sides, self.conversations, strict=True))
        cells |= {"pair_id": self.item_id, "n_rounds": self.n_rounds}
        own = {*sides, answer, *_ALWAYS}
        return {n: cell for n in _ITEM_TYPES if (cell := cells.get(n)) is not None or n in own}


@dataclass(frozen=True)
class Answer:
    """The fields that a judge gave. A verdict is "A", "B" or "tie", by place in the question."""

    verdict: str | None = None
    flawed_round: int | None = None
    failure_type: str | None = None
    passed: bool | None = None
    score: float | None = None


@dataclass(slots=True)  # not frozen, which takes several times as long to make
class Judgment:
    """One judge's one answer to one question."""

    status: Status
    answer: Answer = Answer()
    reply: str | None = None
    error: str | None = None  # why the status is not `ok`
    form: Form | None = None  # what the reply was read as
    sides: tuple[int, ...] = (0, 1)  # the item's conversations that were shown, in that order
    repeat: int = 0
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost_usd: float | None = None

    @property
    def verdict(self) -> str | None:
        """The answer's verdict, by the pair's own sides."""
        verdict = self.answer.verdict
        return "AB"[self.sides["AB".index(verdict)]] if verdict in ("A", "B") else verdict


SIDES = ("conversation_a", "conversation_b")
CONVERSATION = pa.list_(pa.struct([("role", pa.string()), ("content", pa.string())]))
_FUNCTION = pa.struct([("name", pa.string()), ("arguments", pa.string())])
_CALL = pa.struct([("id", pa.string()), ("type", pa.string()), ("function", _FUNCTION)])
CONVERSATION_WITH_TOOLS = pa.list_(
    pa.struct(
        [
            *CONVERSATION.value_type,
            ("tool_calls", pa.list_(_CALL)),
            ("tool_call_id", pa.string()),
            ("name", pa.string()),
        ]
    )
)

_ITEM_TYPES = {
    "pair_id": pa.string(),
    "domain": pa.string(),
    "context": pa.string(),
    "conversation_a": CONVERSATION,
    "conversation_b": CONVERSATION,
    "messages": CONVERSATION,
    "n_rounds": pa.int32(),
    "verdict": pa.string(),
    "passed": pa.bool_(),
    "flawed_round": pa.int32(),
    "failure_type": pa.string(),
    "user_behavior": pa.string(),
    "generator": pa.string(),
    "document_id": pa.string(),
    "reference": pa.string(),
    "twin_id": pa.string(),
    "base_id": pa.string(),
    "language": pa.string(),
    "edited": pa.string(),
    "edits": pa.string(),
    "labelled_by": pa.string(),
    "taxonomy": pa.string(),
}
ITEM_SCHEMA = pa.schema(_ITEM_TYPES)
_ALWAYS = (
    *("pair_id", "domain", "context", "n_rounds", "flawed_round", "failure_type"),
    *("user_behavior", "generator", "document_id"),
)

# A match is one judge on one item. Matches always travel as a table of this layout;
# what a source does not know is null.
MATCH_SCHEMA = pa.schema(
    [
        ("judge", pa.string()),
        ("pair_id", pa.string()),
        ("domain", pa.string()),
        ("status", pa.string()),
        # Credit from 0 to 1; null is not scored.
        ("correct", pa.float64()),
        ("correct_verdict_round", pa.float64()),
        ("correct_verdict", pa.float64()),
        ("correct_round", pa.float64()),
        ("correct_type", pa.float64()),
        # The judge's diagnosis. Its verdict may also be "tie".
        ("verdict", pa.string()),
        ("flawed_round", pa.int32()),
        ("failure_type", pa.string()),
        ("reply", pa.string()),
        ("error", pa.string()),
        # The same with the conversations exchanged, the verdict mapped back to the pair's sides.
        ("status_swapped", pa.string()),
        ("verdict_swapped", pa.string()),
        ("flawed_round_swapped", pa.int32()),
        ("failure_type_swapped", pa.string()),
        ("reply_swapped", pa.string()),
        # Pointwise judging: `reply` is about conversation A and `reply_b` about B.
        ("score_a", pa.float64()),
        ("score_b", pa.float64()),
        ("reply_b", pa.string()),
        # What the pair says, so that a matches table can be analysed by itself.
        ("label_verdict", pa.string()),
        ("label_round", pa.int32()),
        ("label_type", pa.string()),
        ("user_behavior", pa.string()),
        ("generator", pa.string()),
        ("prompt_tokens", pa.int64()),
        ("completion_tokens", pa.int64()),
        ("cost_usd", pa.float64()),
        ("model", pa.string()),
        ("protocol", pa.string()),
        ("prompt_hash", pa.string()),
        # Items that share a document, or are twins, are not independent evidence.
        ("document_id", pa.string()),
        ("twin_id", pa.string()),
        ("item_hash", pa.string()),
        ("n_rounds", pa.int32()),
        # A single, or each side of a pair seen alone. `passed` is the share of repeats that did.
        ("label_passed", pa.bool_()),
        ("passed", pa.float64()),
        ("score", pa.float64()),
        ("passed_a", pa.float64()),
        ("passed_b", pa.float64()),
        ("threshold", pa.float64()),  # the stated one
        ("higher", pa.string()),  # "worse" where a high score fails; scores are kept as given
        ("flip_rate", pa.float64()),  # the chance that two repeats disagree
    ]
)
JUDGMENT_SCHEMA = pa.schema(
    [
        *map(MATCH_SCHEMA.field, ("judge", "pair_id")),
        ("shown", pa.string()),  # "AB" or "BA"; "A" or "B" for one conversation
        ("repeat", pa.int32()),
        *map(MATCH_SCHEMA.field, ("status", *DIAGNOSIS, "passed", "score", "reply", "error")),
        *map(MATCH_SCHEMA.field, MEASURES),
    ]
)
CREDITS = [name for name in MATCH_SCHEMA.names if name.startswith("correct")]
MATCH_ORDER = [("judge", "ascending"), ("pair_id", "ascending")]
_MATCH_TYPES = {field.name: field.type for field in MATCH_SCHEMA}

CREDIT_COLUMNS: dict[Criterion, str] = {
    "joint": "correct",
    "verdict-round": "correct_verdict_round",
    "verdict": "correct_verdict",
}


def items_table(items: Iterable[Item], columns: Iterable[str] | None = None) -> pa.Table:
    items = list(items)
    return rows_table(map(Item.row, items), items_schema(items, columns))


def items_schema(items: Sequence[Item], columns: Iterable[str] | None = None) -> pa.Schema:
    """By default with the columns that these items use, and tool fields only if they have any."""
    if columns is None:
        used = set().union(*map(Item.row, items)) or {*_ALWAYS, *SIDES, "verdict"}
        columns = [name for name in _ITEM_TYPES if name in used]
    types = {name: _ITEM_TYPES[name] for name in columns}
    sides = [name for name, kind in types.items() if kind == CONVERSATION]
    if sides and any(max(map(len, one)) > 2 for item in items for one in item.conversations if one):
        types |= dict.fromkeys(sides, CONVERSATION_WITH_TOOLS)
    return pa.schema(types)


def rows_table(rows: Iterable[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    """A few rows at a time: as dicts, or as one growing column, they take far more memory."""
    remaining, row = iter(rows), pa.struct(schema)
    parts = iter(lambda: list(islice(remaining, _ROWS_HELD)), [])
    batches = [pa.RecordBatch.from_struct_array(pa.array(part, row)) for part in parts]
    return pa.Table.from_batches(batches, schema)


def matches_table(columns: dict[str, Any]) -> pa.Table:
    """A table in the match layout from the columns that are known, `pair_id` among them."""
    rows = len(columns["pair_id"])
    # Absent columns share one buffer of zeros, which takes no memory as long as nobody writes it.
    zeros = pa.py_buffer(np.zeros(rows + 1, np.int64))
    absent = {
        kind: pa.Array.from_buffers(kind, rows, [zeros] * kind.num_buffers, null_count=rows)
        for kind in set(_MATCH_TYPES.values())
    }
    arrays = [columns.get(name, absent[kind]) for name, kind in _MATCH_TYPES.items()]
    return pa.Table.from_arrays(arrays, schema=MATCH_SCHEMA)
