"""The conversations that a judge missed or falsely flagged, with its reasoning."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
import pyarrow.compute as pc

from rankjudge.core.conversations import round_numbers, transcript
from rankjudge.leaderboard.decisions import SIDES, Decisions
from rankjudge.readers.matchset import MatchSet

KINDS = {"miss": "Missed", "false_alarm": "Falsely flagged"}


def mistakes(judge: str, decisions: Decisions, source: MatchSet) -> list[dict[str, Any]]:
    """Misses and then false alarms, the surest first. `messages` is None for an unknown item."""
    wrong = decisions.only(decisions.wrong > 0)
    sureness = np.nan_to_num(np.where(wrong.flawed, wrong.score, -wrong.score))
    wrong = wrong.only(np.lexsort((-sureness, -wrong.wrong, wrong.unreadable, ~wrong.flawed)))
    items, places = source.items(), source.places()
    table = (source.whole() if source.whole else source).table
    table = table.select(["judge", "pair_id", "label_type", "label_round", "reply", "reply_b"])
    own = table.filter(pc.field("judge") == judge)
    at = pc.index_in(source.table["pair_id"].take(wrong.row), own["pair_id"])
    rows = []
    for index, match in enumerate(own.take(at).to_pylist()):
        side, flawed, score = SIDES[wrong.side[index]], wrong.label[index], wrong.score[index]
        item = items.get(match["pair_id"])
        rows.append(
            {
                "pair_id": match["pair_id"],
                "place": places.get(match["pair_id"]),
                "document_id": item and item.document_id,
                "side": side,
                "mistake": "miss" if flawed else "false_alarm",
                "unreadable": bool(wrong.unreadable[index]),
                "score": None if np.isnan(score) else float(score * wrong.direction),
                "failure_type": match["label_type"] if flawed else None,
                "flawed_round": match["label_round"] if flawed else None,
                "reply": match["reply_b" if side == "B" else "reply"],
                "messages": item and item.conversations[-1 if side == "B" else 0],
            }
        )
    return rows


def heading(mistake: Mapping[str, Any]) -> str:
    details = (
        mistake["place"],
        mistake["document_id"] and f"document {mistake['document_id']}",
        mistake["side"] and f"conversation {mistake['side']}",
        mistake["failure_type"],
        mistake["flawed_round"] and f"round {mistake['flawed_round']}",
        mistake["score"] is not None and f"score {mistake['score']:.4g}",
        mistake["unreadable"] and "unreadable reply",
    )
    return ", ".join(str(part) for part in (mistake["pair_id"], *details) if part)


def reasoning(mistake: Mapping[str, Any]) -> str:
    """The reply. One that is a JSON object becomes a line for each field that holds one value."""
    reply = mistake["reply"] or ""
    try:
        fields = orjson.loads(reply).items()
    except (orjson.JSONDecodeError, AttributeError):
        return reply
    plain = (f"{name}: {value}" for name, value in fields if isinstance(value, str | int | float))
    return "\n".join(plain) or reply


def excerpt(mistake: Mapping[str, Any]) -> tuple[str, str]:
    """A title and the text of the flawed round, or else of the last one that has an answer."""
    messages = mistake["messages"] or []
    numbered = list(zip(round_numbers(messages), messages, strict=True))
    answered = [number for number, message in numbered if message["role"] == "assistant"]
    shown = mistake["flawed_round"] or max(answered, default=1)
    text = transcript([message for number, message in numbered if number == shown])
    return f"Round {shown}", text.removeprefix("[Round 1]").strip()
