"""From a row for each message, as a database exports them, to a row for each conversation."""

from typing import Any

from rankjudge.core.text import name_key
from rankjudge.readers.tables import Table, is_blank

_IDS = ("conversation_id", "dialogue_id", "session_id", "chat_id", "thread_id", "session")
_POSITIONS = ("message_index", "position", "sequence", "seq", "turn_index", "turn")
MESSAGE_HEADERS = ("role", "content", "tool_calls", "tool_call_id", "name", _IDS[0])


def has_message_rows(table: Table) -> bool:
    return "role" in table and "content" in table and "messages" not in table


def by_conversation(table: Table) -> Table:
    """Any other table stays as it is. A conversation has the last value of each other column."""
    if not has_message_rows(table):
        return table
    key = table.first_of(*_IDS, "conversation", "dialogue", "pair_id", "item_id")
    if not key and 0 < len(table.coded("id").names) < len(table):  # so not the messages' own ids
        key = "id"
    groups: dict[str | None, list[int]] = {}
    for row, name in enumerate(table.names(key or _IDS[0], required=bool(key)).to_pylist()):
        groups.setdefault(name, []).append(row)
    if key and (position := table.first_of(*_POSITIONS)):
        places = table.names(position).to_pylist()
        for group in groups.values():
            rows = {int(places[row]): row for row in group if (places[row] or "").isdecimal()}
            if len(rows) == len(group):  # or else only the file's order can tell
                group[:] = [rows[place] for place in sorted(rows)]
    cells = {header: table.values(header) for header in table.headers}
    empty = {"content": None} if table.sample("content") else {}  # a message may say nothing
    said = [
        empty
        | {header: cell for header, cell in zip(cells, row, strict=True) if not is_blank(cell)}
        for row in zip(*cells.values(), strict=True)
    ]
    messages = [[said[row] for row in group] for group in groups.values()]
    columns: dict[str, list[Any]] = {"pair_id": list(groups), "messages": messages}
    notes = [] if key else [f"{table.name} has no column {_IDS[0]}, so it is one conversation."]
    used = set(map(name_key, (*MESSAGE_HEADERS, key, "id", "pair_id")))
    for header in (header for header in cells if name_key(header) not in used):
        filled = [[message[header] for message in one if header in message] for one in messages]
        columns[header] = [values[-1] if values else None for values in filled]
        if name_key(header) in ("passed", "label") and any(v != v[:1] * len(v) for v in filled):
            notes.append(f"{table.name}: {header} differs within a conversation; the last counts.")
    return table.regrouped(columns, [group[0] for group in groups.values()], tuple(notes))
