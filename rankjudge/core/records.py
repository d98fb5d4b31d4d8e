"""The records that pass between stages, and their table layouts.

Rounds count from 1. A round is one user message and the assistant's answer to it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from typing_extensions import TypedDict

Verdict = Literal["A", "B"]
Status = Literal["ok", "invalid", "truncated", "error"]
Criterion = Literal["joint", "verdict-round", "verdict"]

DEFAULT_DOMAIN = "general"
UNSCORED = ("truncated", "error")  # the statuses that a rerun tries again
# Each field of a diagnosis, and the column of a match that holds the pair's own.
LABEL_COLUMNS = {
    "verdict": "label_verdict",
    "flawed_round": "label_round",
    "failure_type": "label_type",
}
DIAGNOSIS = tuple(LABEL_COLUMNS)
VERDICT_ONLY = "verdict-only"  # the protocol of a match that names no round and no type


class Message(TypedDict):
    role: str
    content: str


@dataclass(frozen=True)
class Document:
    """A text that conversations are about: a whole short document or a passage of a long one."""

    document_id: str  # passages of one document share it
    domain: str
    text: str
    passage: int = 1


@dataclass(frozen=True)
class Diagnosis:
    """Which conversation is better, and where and how the other one fails."""

    verdict: Verdict
    flawed_round: int
    failure_type: str


@dataclass(frozen=True)
class Pair:
    """Two conversations about one document, one of them with a single planted flaw."""

    pair_id: str
    domain: str
    context: str
    conversation_a: list[Message]
    conversation_b: list[Message]
    n_rounds: int
    verdict: Verdict
    flawed_round: int
    failure_type: str
    user_behavior: str | None = None
    generator: str | None = None
    document_id: str | None = None

    @property
    def better(self) -> list[Message]:
        return self.conversation_a if self.verdict == "A" else self.conversation_b

    @property
    def worse(self) -> list[Message]:
        return self.conversation_b if self.verdict == "A" else self.conversation_a


CONVERSATION = pa.list_(pa.struct([("role", pa.string()), ("content", pa.string())]))

PAIR_SCHEMA = pa.schema(
    [
        ("pair_id", pa.string()),
        ("domain", pa.string()),
        ("context", pa.string()),
        ("conversation_a", CONVERSATION),
        ("conversation_b", CONVERSATION),
        ("n_rounds", pa.int32()),
        ("verdict", pa.string()),
        ("flawed_round", pa.int32()),
        ("failure_type", pa.string()),
        ("user_behavior", pa.string()),
        ("generator", pa.string()),
        ("document_id", pa.string()),
    ]
)

# A match is one judge on one pair. Matches always travel as a table of this layout;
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
    ]
)
MATCH_ORDER = [("judge", "ascending"), ("pair_id", "ascending")]
_MATCH_TYPES = {field.name: field.type for field in MATCH_SCHEMA}

CREDIT_COLUMNS: dict[Criterion, str] = {
    "joint": "correct",
    "verdict-round": "correct_verdict_round",
    "verdict": "correct_verdict",
}


def conversation(turns: Iterable[str], answers: Iterable[str]) -> list[Message]:
    """The rounds that have both a user's turn and an answer."""
    return [
        Message(role=role, content=text)
        for exchange in zip(turns, answers, strict=False)
        for role, text in zip(("user", "assistant"), exchange, strict=True)
    ]


def pairs_table(pairs: Iterable[Pair], columns: Iterable[str] = PAIR_SCHEMA.names) -> pa.Table:
    schema = pa.schema(map(PAIR_SCHEMA.field, columns))
    return pa.Table.from_pylist([vars(pair) for pair in pairs], schema=schema)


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
