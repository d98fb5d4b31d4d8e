"""Items from a file or from memory: singles, pairs and preferences, labelled or not."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from os.path import commonprefix
from typing import Any, NamedTuple

import pyarrow.compute as pc

from rankjudge.core.conversations import Conversation, count_rounds, is_plain
from rankjudge.core.errors import InputError
from rankjudge.core.records import DEFAULT_DOMAIN, Item, Label
from rankjudge.core.text import counted, digest, encodable, name_key
from rankjudge.readers.cells import PASSES
from rankjudge.readers.conversations import (
    ConversationReader,
    holds_messages,
    is_list,
    opens_round,
)
from rankjudge.readers.item_columns import (
    DETAILS,
    ITEM_COLUMNS,
    LAYOUTS,
    item_columns,
    unread_columns,
)
from rankjudge.readers.label_sheets import ITEM_IDS
from rankjudge.readers.message_rows import MESSAGE_HEADERS, by_conversation
from rankjudge.readers.tables import Table, is_blank, read_table

Row = dict[str, Any]

_NAMED = ("pair_id", "document_id", "domain", "failure_type", "user_behavior", *DETAILS)
ITEM_HEADERS = (*ITEM_COLUMNS, *MESSAGE_HEADERS)


class Collected(NamedTuple):
    items: list[Item]
    notes: list[str]
    places: dict[str, str]  # each item's file and line, by id
    unnamed: dict[str, str]  # the same for the ids that we derived, with the row's own name


def read_items(items: Any, columns: Mapping[str, str] | None = None) -> list[Item]:
    """Checked items from a file, a DataFrame, a Dataset, an Arrow table, dicts or `Item`s."""
    return collect_items([read_table(items, ITEM_HEADERS, columns=columns)]).items


def collect_items(tables: Sequence[Table], *, stored: bool = False) -> Collected:
    """The items of all tables. `stored` tables are ours, and are taken as they are."""
    items: list[Item] = []
    notes: list[str] = []
    places: dict[str, str] = {}
    unnamed: dict[str, list[int]] = {}
    ours: dict[str, str] = {}
    for given in filter(len, tables):
        reader = _ItemReader(given, stored)
        called = reader.table.first_of(*ITEM_IDS)
        names = reader.table.values(called) if called else [None] * len(reader.table)
        for row, item in reader.items():
            if not item.item_id:
                derived = digest([item.context, *item.conversations])[:16]
                copies = unnamed.setdefault(derived, [])
                copies.append(len(items))
                item = replace(item, item_id=f"{derived}-{len(copies)}" if copies[1:] else derived)
                name = "" if is_blank(names[row]) else f" ({encodable(str(names[row])):.60})"
                ours[item.item_id] = reader.table.place(row) + name
            if item.item_id in places:
                raise reader.table.error(
                    row,
                    f"pair_id {item.item_id!r} is also at {places[item.item_id]}. If it names a "
                    f"task or thread, give --column document_id={reader.at.get('pair_id')}",
                )
            places[item.item_id] = reader.table.place(row)
            items.append(item)
        notes += reader.notes()
    if not items:
        raise InputError(f"{tables[0].name} holds no items.")
    repeated = {derived: copies for derived, copies in unnamed.items() if copies[1:]}
    for derived, copies in repeated.items():  # copies are not independent evidence
        for at in copies:
            if items[at].cluster is None:
                items[at] = replace(items[at], document_id=derived)
    if extra := sum(len(copies) - 1 for copies in repeated.values()):
        notes.append(f"Kept, though the same as an earlier one: {counted(extra, 'item')}.")
    return Collected(items, list(dict.fromkeys(notes)), places, ours)


def with_type_names(items: list[Item], type_names: Sequence[str]) -> list[Item]:
    """The items with one spelling for each failure type, the taxonomy's where it has one."""
    known = {name_key(name): name for name in type_names}
    used = sorted({item.label.failure_type or "" for item in items} - {""})
    spelling = {name: known.setdefault(name_key(name), name) for name in used}
    return [
        replace(item, label=replace(item.label, failure_type=spelling[name]))
        if (name := item.label.failure_type) and spelling[name] != name
        else item
        for item in items
    ]


class _ItemReader:
    """Reads one table. An item that has no id gets an empty one."""

    def __init__(self, table: Table, stored: bool) -> None:
        self.table = table = by_conversation(table).unnested("metadata")
        self.at, self._sides = item_columns(table)
        self._stored = stored
        self._remarks: dict[str, set[int]] = defaultdict(set)  # the rows that each is about
        self._row = 0
        padded = table.is_arrow(self.at[self._sides[0]])
        self._logs = ConversationReader(padded=padded, verbatim=stored)

    def notes(self) -> list[str]:
        found = [] if self._stored else unread_columns(self.table, self.at, self._sides)
        found += [
            remark.format(counted(len(rows), "row")) for remark, rows in self._remarks.items()
        ]
        found += self._logs.notes()
        return [*self.table.notes, *(f"{self.table.name}: {note}." for note in found)]

    def items(self) -> Iterator[tuple[int, Item]]:
        columns = {ours: self._column(ours, theirs) for ours, theirs in self.at.items()}
        for row, cells in enumerate(zip(*columns.values(), strict=True)):
            self._row = row
            fields = {n: c for n, c in zip(columns, cells, strict=True) if not is_blank(c)}
            try:
                for item in self._items(fields):
                    yield row, item
            except InputError as error:
                raise self.table.error(row, str(error)) from None

    def _column(self, ours: str, theirs: str) -> Iterable[Any]:
        table = self.table
        if theirs == "better_is_a":
            column = pc.if_else(table.flags(theirs), "A", "B")
        elif ours == "verdict":
            column = table.verdicts(theirs)
        elif ours == "passed":
            column = table.choices(theirs, PASSES)
        elif ours in ("n_rounds", "flawed_round"):
            column = table.integers(theirs)
        elif ours in _NAMED:
            column = table.names(theirs)
        else:
            return table.each(theirs)
        return list(column.to_pylist())

    def _items(self, row: Row) -> Iterator[Item]:
        sides = next((s for s in (self._sides, *LAYOUTS) if row.keys() & s), self._sides)
        for side in sides:
            if side not in row and ("prompt" not in row or side not in self.at):
                raise InputError(f"{self.at.get(side, side)} is empty")
            row.setdefault(side, "")  # a prompt may have had an empty answer
        if "chosen" not in sides:
            yield self._item(row, [self._conversation(row, side) for side in sides])
            return
        # RewardBench 2 lists several answers on each side.
        pairings = list(product(_answers(row["chosen"]), _answers(row["rejected"])))
        for number, (chosen, rejected) in enumerate(pairings, 1):
            one = row | {"chosen": chosen, "rejected": rejected}
            if len(pairings) > 1 and "pair_id" in row:
                one.setdefault("document_id", row["pair_id"])
                one["pair_id"] += f"-{number}"
            elif len(pairings) > 1:
                one.setdefault("document_id", digest(self._logs.text(row.get("prompt")))[:16])
            yield self._preference(one)

    def _preference(self, row: Row) -> Item:
        texts = [row["chosen"], row["rejected"]]
        if "prompt" not in row and all(isinstance(t, str) and not holds_messages(t) for t in texts):
            row["prompt"] = prompt = _shared_words(texts)  # TRL's implicit prompt
            row["chosen"], row["rejected"] = (text[len(prompt) :].lstrip() for text in texts)
            self._remark(
                "the prompt of {} is taken to be the words with which both sides begin; "
                "if a column holds it, give --column prompt=THEIRS"
            )
        chosen, rejected = (self._conversation(row, side) for side in ("chosen", "rejected"))
        # A release's `preference` config gives the document as a system message.
        released = {"pair_id", "flawed_round", "failure_type"} <= row.keys()
        shared = chosen[0] == rejected[0] and chosen[0]["role"] == "system"
        if released and shared and "context" not in row and is_plain(chosen[1:]):
            row["context"] = chosen[0]["content"]
            chosen, rejected = chosen[1:], rejected[1:]
        # Neither the order nor the derived id may tell which was chosen.
        if digest([chosen, rejected]) <= digest([rejected, chosen]):
            return self._item(row | {"verdict": "A"}, [chosen, rejected])
        return self._item(row | {"verdict": "B"}, [rejected, chosen])

    def _conversation(self, row: Row, side: str) -> Conversation:
        """A side, with the prompt before it or the reply after it where it lacks them."""
        header, cell = self.at[side], row[side]
        unasked = "prompt" in self.at and "prompt" not in row and side != "messages"
        if unasked and not is_list(cell) and not holds_messages(cell):
            raise InputError(f"{self.at['prompt']} is empty")
        if side != "messages" and "prompt" in row and not opens_round(cell):
            pieces = [(self.at.get("prompt", side), row["prompt"], "user")]
            pieces = [] if is_blank(row["prompt"]) else pieces
            said = self._logs.read(*pieces, (header, cell, "assistant"))
        else:
            said = self._logs.read((header, cell, None))
            replied = side == "messages" and "completion" in row
            if replied and said and said[-1]["role"] != "assistant":
                said += self._logs.read((self.at["completion"], row["completion"], "assistant"))
            elif replied:
                self._check_contained(row, "completion", said)
            if "prompt" in row:
                self._check_contained(row, "prompt", said)
        if not said:
            raise InputError(f"{header} holds no message")
        return self._preamble(row, said) + said

    def _remark(self, remark: str) -> None:
        """A note on the current row, in which `{}` stands for the number of such rows."""
        self._remarks[remark].add(self._row)

    def _check_contained(self, row: Row, ours: str, said: Conversation) -> None:
        for message in ConversationReader().read((self.at[ours], row[ours], "user")):
            if not any(message["content"].strip() in other["content"] for other in said):
                self._remark(f"in {{}}, the {ours} is not part of the conversation and is left out")

    def _preamble(self, row: Row, said: Conversation) -> Conversation:
        """The system prompt and the tools on offer, where they have columns of their own."""
        found = []
        if "system" in row:
            found += self._logs.read((self.at["system"], row["system"], "system"))
        if "tools" in row and str(row["tools"]) != "[]":
            found.append(self._logs.offer(row["tools"]))
        return [message for message in found if message not in said]

    def _item(self, row: Row, sides: list[Conversation]) -> Item:
        item = Item(
            item_id=row.get("pair_id") or "",
            conversations=tuple(sides),
            label=self._label(row, sides),
            context=self._logs.shared(self._prose(row.get("context")) or ""),
            reference=self._prose(row.get("reference")),
            domain=row.get("domain", DEFAULT_DOMAIN),
            edits=self._logs.text(row["edits"]) if "edits" in row else None,
            **{name: row.get(name) for name in ("document_id", "user_behavior", *DETAILS)},
        )
        if item.is_pair and row.get("n_rounds", item.n_rounds) != item.n_rounds:
            raise InputError(f"n_rounds is {row['n_rounds']}, but there are {item.n_rounds} rounds")
        return item

    def _label(self, row: Row, sides: list[Conversation]) -> Label:
        where, how = row.get("flawed_round"), row.get("failure_type")
        if len(sides) == 1:
            if name_key(how) in ("none", "na"):
                how = None
            if row.get("passed") and (where or how):
                raise InputError("it passed, yet has a flawed_round or failure_type")
            where = None if row.get("passed") else where
            flawed, whose = sides[0], "the conversation"
            passed = row.get("passed", False if where or how else None)
            label = Label(passed=passed, flawed_round=where, failure_type=how)
        elif row.get("verdict") == "tie":
            self._remark("a tie names no better side, so there is no label in {}")
            return Label()
        else:
            if "verdict" not in row and (where is not None or how):
                raise InputError("verdict is empty, so the flaw is in neither conversation")
            flawed, whose = sides[row.get("verdict") == "A"], "the worse conversation"
            label = Label(verdict=row.get("verdict"), flawed_round=where, failure_type=how)
        if where is not None and where not in range(1, (last := count_rounds(flawed)) + 1):
            raise InputError(f"flawed_round is {where}, but {whose} has rounds 1 to {last}")
        return label

    def _prose(self, cell: Any) -> str | None:
        """A document or reference. Retrieved passages come as a list."""
        if cell is None:
            return None
        return "\n\n".join(map(self._logs.text, cell if is_list(cell) else [cell]))


def _shared_words(texts: list[str]) -> str:
    shared = re.match(r"(?s).*\S(?=\s)", commonprefix(texts))  # noqa: RUF071
    return shared[0] if shared else ""


def _answers(cell: Any) -> list[Any]:
    several = is_list(cell) and all(isinstance(answer, str) for answer in cell)
    return list(cell) if several and not holds_messages(cell) else [cell]
