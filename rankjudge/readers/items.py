"""Pairs from a file or from memory, in our layout or upstream's."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from rankjudge.core.conversations import Message
from rankjudge.core.errors import InputError
from rankjudge.core.records import DEFAULT_DOMAIN, ITEM_SCHEMA, Item, Label
from rankjudge.core.text import digest, is_encodable, name_key
from rankjudge.readers.match_columns import SIDES
from rankjudge.readers.table_files import parse_json
from rankjudge.readers.tables import Table, read_table
from rankjudge.readers.upstream import PAIR_COLUMNS, UPSTREAM_HEADERS, better_side

PAIR_HEADERS = (*ITEM_SCHEMA.names, *UPSTREAM_HEADERS)
_COLUMNS = [name for name in ITEM_SCHEMA.names if name not in ("messages", "passed")]
_REQUIRED = ("conversation_a", "conversation_b", "verdict", "flawed_round", "failure_type")


def read_items(pairs: Any) -> list[Item]:
    """Checked pairs from a file, a DataFrame, a Dataset, an Arrow table, dicts or `Pair`s."""
    found = collect_items([read_table(pairs, PAIR_HEADERS)])
    if not isinstance(pairs, str | Path):
        return found
    from rankjudge.readers.taxonomy_files import default_taxonomy

    return with_type_names(found, default_taxonomy().type_names)


def holds_pairs(table: Table) -> bool:
    return table.first_of("conversation_a", "convo_a") is not None


def collect_items(tables: Sequence[Table]) -> list[Item]:
    pairs: list[Item] = []
    places: dict[str, str] = {}
    for table in tables:
        for row, fields in enumerate(_rows(table)):
            try:
                pair = _pair(fields)
            except InputError as error:
                raise table.error(row, str(error)) from None
            if pair.item_id in places:
                what = f"pair_id {pair.item_id!r}" if fields["pair_id"] else "the same pair"
                raise table.error(row, f"{what} is also at {places[pair.item_id]}")
            places[pair.item_id] = table.place(row)
            pairs.append(pair)
    if not pairs:
        raise InputError(f"{tables[0].name} holds no pairs.")
    return pairs


def with_type_names(pairs: list[Item], type_names: Sequence[str]) -> list[Item]:
    """The pairs with one spelling for each failure type, the taxonomy's where it has one."""
    spelling = {name_key(name): name for name in type_names}
    for used in sorted({pair.label.failure_type or "" for pair in pairs} - {""}):
        spelling.setdefault(name_key(used), used)
    return [
        replace(pair, label=replace(pair.label, failure_type=spelling[name_key(name)]))
        if (name := pair.label.failure_type) and name != spelling[name_key(name)]
        else pair
        for pair in pairs
    ]


def _rows(table: Table) -> list[dict[str, Any]]:
    if not len(table):
        return []
    table = table.unnested("metadata")
    at = {n: table.first_of(n, *PAIR_COLUMNS.get(n, ())) or n for n in _COLUMNS}
    by_flag = "verdict" not in table and "better_is_a" in table
    table.require(*(at[name] for name in _REQUIRED if not (by_flag and name == "verdict")))
    typed = {
        "verdict": better_side(table) if by_flag else table.choices("verdict", SIDES),
        "context": table.text(at["context"]),
        "n_rounds": table.integers(at["n_rounds"]),
        "flawed_round": table.integers(at["flawed_round"]),
    }
    columns = {name: table.values(at[name]) for name in ("conversation_a", "conversation_b")}
    for name in at.keys() - columns.keys():
        columns[name] = (typed[name] if name in typed else table.names(at[name])).to_pylist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _pair(fields: dict[str, Any]) -> Item:
    for name in _REQUIRED:
        if fields[name] is None:
            raise InputError(f"{name} is empty")
    a, b = (_conversation(fields[name], name) for name in ("conversation_a", "conversation_b"))
    n_rounds = max(len(a), len(b)) // 2
    if fields["n_rounds"] not in (None, n_rounds):
        raise InputError(f"n_rounds is {fields['n_rounds']}, but there are {n_rounds} rounds")
    last = len(b if fields["verdict"] == "A" else a) // 2
    if not 1 <= fields["flawed_round"] <= last:
        raise InputError(
            f"flawed_round is {fields['flawed_round']}, but the worse conversation has rounds 1 "
            f"to {last}"
        )
    context = fields["context"] or ""
    label = Label(fields["verdict"], fields["flawed_round"], fields["failure_type"])
    item_id = fields["pair_id"] or digest([context, a, b])[:16]
    details = {name: fields[name] for name in _COLUMNS[_COLUMNS.index("user_behavior") :]}
    return Item(item_id, (a, b), label, context, fields["domain"] or DEFAULT_DOMAIN, **details)


def _conversation(cell: Any, name: str) -> list[Message]:
    if isinstance(cell, str):
        try:
            cell = parse_json(cell)
        except json.JSONDecodeError as error:
            raise InputError(f"{name} is not a JSON list of messages ({error.msg})") from None
    if not isinstance(cell, list | tuple | np.ndarray) or not len(cell):
        raise InputError(f"{name} must be a list of messages, each with a role and content")
    messages = []
    for number, (message, role) in enumerate(zip(cell, cycle(("user", "assistant"))), 1):
        fields = message if isinstance(message, Mapping) else {}
        if "role" not in fields or "content" not in fields:
            fields = {name_key(key): value for key, value in fields.items()}
        content = fields.get("content")
        if not isinstance(content, str):
            raise InputError(f"message {number} of {name} needs text as its content")
        if str(fields.get("role")).strip().lower() != role:
            raise InputError(
                f"message {number} of {name} has role {fields.get('role')!r:.40}, not {role!r}; "
                "a conversation alternates user and assistant"
            )
        if not is_encodable(content):
            raise InputError(f"{name} holds half of a Unicode surrogate pair")
        messages.append(Message(role=role, content=content))
    if len(messages) % 2:
        raise InputError(f"{name} ends with a user message that has no answer")
    return messages
