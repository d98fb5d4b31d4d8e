"""Logged conversations, in any provider's or framework's shape, as chat messages.

The shapes differ mostly in what they call things. Keys are therefore compared without case or
underscores, and a null counts as absent, since Parquet gives every object the keys of all others.
"""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sized
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from rankjudge.core.conversations import Conversation, Message, ToolCall, is_plain
from rankjudge.core.errors import InputError
from rankjudge.core.text import counted, encodable, is_encodable, name_key
from rankjudge.readers.table_files import parse_json
from rankjudge.readers.tables import is_blank

Fields = dict[str, Any]

_ROLES = {
    spelling: role
    for role, spellings in {
        "system": "system developer",
        "user": "user human customer prompter",
        "assistant": "assistant gpt ai model bot chatbot agent",
        "tool": "tool function observation ipython toolresponse functionresponse",
        "call": "functioncall toolcall",  # ShareGPT gives a call a role of its own
    }.items()
    for spelling in spellings.split()
}
_ROLE = ("role", "from", "speaker", "sender")
_CONTENT = ("content", "value", "parts", "text", "message")
_TURNS = ("messages", "contents", "conversation", "conversations", "input", "output")
_CALL_ID = ("callid", "toolcallid", "tooluseid", "id")
_TEXT = {"text", "inputtext", "outputtext", "refusal"}
_THINKING = {"thinking", "redactedthinking", "reasoning", "reasoningcontent", "reasoningdetails"}
_CALL = re.compile(
    r".*(tool|function|search|computer|interpreter|generation|shell|patch|mcp)call|.*tooluse"
    r"|function|executablecode"
)
_RESULT = re.compile(r".*(calloutput|callresponse|toolresult|executionresult)|functionresponse")
_MEDIA = re.compile(r"image|audio|video|document|file|screenshot|inlinedata")
_KINDS = re.compile(
    "|".join(
        [
            *_TEXT,
            *_THINKING,
            _CALL.pattern,
            _RESULT.pattern,
            f"(in|out)?(put|computer)?({_MEDIA.pattern}).*",
        ]
    )
)
_THINK_BLOCK = re.compile(r"\s*<think>.*?</think>\s*", re.DOTALL)
_SPEAKER = re.compile(r"(?:^\s*|\n\n)(Human|Assistant):[ ]?")  # as in Anthropic's hh-rlhf
_STRUCTURED = re.compile(r"""\s*(\[\s*)?\{\s*["']""")
_BROKEN = re.compile(r"""\s*\[\s*\{\s*["'](role|from|content)["']""")  # such as a cut cell

_key = lru_cache(maxsize=4096)(name_key)


class _Offer(dict[str, Any]):
    """The `tools` of a logged request, among its messages."""


class ConversationReader:
    """Reads the conversations of one table, and counts what a judge will not see of them."""

    def __init__(self, *, padded: bool = False, verbatim: bool = False) -> None:
        self._padded = padded  # nulls in a call's arguments are Parquet's, not the model's
        self._verbatim = verbatim  # text that was already judged stays as it is
        self._changes: Counter[tuple[str, str]] = Counter()
        self._texts: dict[str, str] = {}

    def shared(self, text: str) -> str:
        """One copy of a system prompt or a document, however many rows repeat it."""
        return self._texts.setdefault(text, text)

    def notes(self) -> list[str]:
        found: dict[str, list[str]] = {}
        for (change, what), number in self._changes.items():
            found.setdefault(change, []).append(counted(number, what))
        return [f"{change}: {', '.join(whats)}" for change, whats in found.items()]

    def read(self, *cells: tuple[str, Any, str | None]) -> Conversation:
        """One conversation from its pieces: a column's name, its cell, and who says bare text."""
        messages: Conversation = []
        for column, cell, speaker in cells:
            for number, entry in enumerate(_entries(cell, speaker, column), 1):
                if message := _as_it_is(entry):
                    if message["role"] == "system":
                        message["content"] = self.shared(message["content"])
                    messages.append(message)
                    continue
                try:
                    self._add(entry, messages)
                except InputError as error:
                    raise InputError(f"message {number} of {column} {error}") from None
                except RecursionError:
                    raise InputError(f"message {number} of {column} is nested too deeply") from None
        # Plain conversations are shown, and their ids derived, without speakers' names.
        if (named := [message for message in messages if "name" in message]) and is_plain(messages):
            self._changes["left out", "speaker's name"] += len(named)
            for message in named:
                del message["name"]
        return messages

    def offer(self, tools: Any) -> Message:
        """The tools that the assistant had, which a judge needs in order to check its calls."""
        listed = "\n".join(map(self.text, _listed(_parsed(tools))))
        return Message(role="system", content=f"The assistant has these tools:\n{listed}")

    def _add(self, entry: Any, messages: Conversation) -> None:
        fields = _unwrapped(entry)
        role = _role(fields)
        if isinstance(entry, _Offer):
            messages.append(self.offer(entry["tools"]))
        elif role is None and _is_exchange(fields):
            for speaker, text in fields.items():
                if speaker in _ROLES:
                    self._add({"role": speaker, "content": text}, messages)
        elif role is None and _is_bare_part(fields):
            self._add_parts("assistant", [fields], messages, continues=True)  # a Responses item
        elif role is None:
            named = _first(fields, *_ROLE, "type")
            raise InputError(
                "has no role"
                if named is None
                else f"has role {named!r:.40}, which is not system, user, assistant or tool"
            )
        elif role == "call":
            calls = _listed(_parsed(_first(fields, *_CONTENT)))
            parts = [{"type": "tool_call", "value": call} for call in calls]
            self._add_parts("assistant", parts, messages, continues=True)
        elif role == "tool" and not any(map(_is_result, _listed(_first(fields, *_CONTENT)))):
            messages.append(self._result(fields | {"id": None}))
        else:
            before = len(messages)
            self._add_parts(role, self._parts(fields), messages)
            if len(messages) == before:
                if isinstance(entry, Mapping) and not {*fields, *map(_key, entry)} & {*_CONTENT}:
                    raise InputError(f"has no content, only {', '.join(map(str, entry)):.100}")
                messages.append(Message(role=role, content=""))
            if fields.get("name") and messages[-1]["role"] != "tool":
                messages[-1]["name"] = self.text(fields["name"])

    def _parts(self, fields: Fields) -> list[Any]:
        """A message's content, followed by what it keeps beside its content."""
        content = _first(fields, *_CONTENT)
        if isinstance(content, Mapping) and "parts" in content:  # ChatGPT's export
            content = content["parts"]
        elif isinstance(content, Mapping) and not _is_content(*_part(content)):
            content = self.text(content)  # a structured answer
        if is_list(content):  # `datasets` stores parts of mixed shapes as JSON text
            content = [_parsed(p) if "type" in _fields(_parsed(p)) else p for p in content]
        parts = [
            part for part in (*_listed(content), fields.get("refusal", "")) if not is_blank(part)
        ]
        fields = _fields(fields.get("additionalkwargs")) | fields
        calls = [
            *_listed(_parsed(fields.get("toolcalls"))),
            *_listed(fields.get("invalidtoolcalls")),
        ]
        calls = calls or _listed(_parsed(fields.get("functioncall")))
        parts += [{"type": "tool_call", "value": call} for call in calls if not is_blank(call)]
        if any(isinstance(fields.get(key), Sized) and len(fields[key]) for key in _THINKING):
            parts.append({"type": "thinking"})
        for key, kind in (("images", "image"), ("audio", "audio"), ("attachments", "file")):
            parts += [{"type": kind} for _ in _listed(fields.get(key))]
        return parts

    def _add_parts(
        self, role: str, parts: list[Any], messages: Conversation, *, continues: bool = False
    ) -> None:
        """A tool's result is a message of its own, wherever it was logged."""
        texts: list[str] = []
        calls: dict[object, ToolCall] = {}

        def close() -> None:
            if continues and not texts and messages and messages[-1]["role"] == role:
                if calls:
                    messages[-1].setdefault("tool_calls", []).extend(calls.values())
            elif texts or calls:
                messages.append(self._message("assistant" if calls else role, texts))
                if calls:
                    messages[-1]["tool_calls"] = list(calls.values())
            texts.clear()
            calls.clear()

        for part in parts:
            kind, fields = _part(part)
            if kind in _THINKING:
                self._changes["left out", "thinking block"] += 1
            elif _RESULT.fullmatch(kind):
                close()
                messages.append(self._result(fields))
            elif _CALL.fullmatch(kind):
                call = self._call(kind, fields)
                # LangChain lists a call both in the content and beside it.
                calls.setdefault(
                    (call["id"], call["function"]["name"]) if call["id"] else len(calls), call
                )
                output = _first(fields, "output", "outputs", "results", "error")
                if kind == "imagegenerationcall":
                    output = [{"type": "image", "data": ""}]
                if output is not None:
                    close()
                    messages.append(self._result({"id": call["id"], "content": output}))
            else:
                texts.append(self._shown(kind, fields))
        close()

    def _message(self, role: str, texts: list[str]) -> Message:
        text = self.text("\n".join(texts))
        if role == "assistant" and not self._verbatim and (found := _THINK_BLOCK.match(text)):
            self._changes["left out", "thinking block"] += 1
            text = text[found.end() :]
        return Message(role=role, content=text)

    def _call(self, kind: str, fields: Fields) -> ToolCall:
        if "value" in fields:
            call = _parsed(fields["value"])
            # A call that the model garbled is shown as it was written.
            fields = fields | (_fields(call) or {"arguments": call})
        function = _first(fields, "function", "custom")
        fields = fields | (_fields(function) or {"name": function or fields.get("name")})
        name = _first(fields, "name", "toolname") or fields.get("type") or kind
        arguments = _first(fields, "arguments", "args", "input", "parameters", "action", "queries")
        arguments = fields.get("code", {}) if arguments is None else arguments
        return {
            "id": self.text(_first(fields, *_CALL_ID) or "") or None,
            "type": "function",
            "function": {"name": self.text(name), "arguments": self.text(arguments)},
        }

    def _result(self, fields: Fields) -> Message:
        content = _first(fields, *_CONTENT, "output", "response", "result")
        parts = [_part(part) for part in _listed(content)]
        if (
            parts
            and (is_list(content) or "type" in parts[0][1])
            and all(_is_content(kind, part) for kind, part in parts)
        ):
            text = "\n".join(self._shown(kind, part) for kind, part in parts)
        else:
            text = "" if content is None else self.text(content)
        if error := fields.get("error"):
            text = f"[error] {self.text(error)} {text}".strip()
        elif fields.get("iserror") or fields.get("status") == "error":
            text = f"[error] {text}"
        message = Message(role="tool", content=self.text(text))
        if call_id := _first(fields, *_CALL_ID):
            message["tool_call_id"] = self.text(call_id)
        if name := _first(fields, "name", "toolname"):
            message["name"] = self.text(name)
        return message

    def _shown(self, kind: str, fields: Fields) -> str:
        if kind in _TEXT:
            text = _first(fields, "text", "value", "content", "refusal")
            text = _fields(text).get("value", text)  # OpenAI's Assistants API
            return "" if text is None else self.text(text)
        source = _fields(fields.get("source"))
        if source.get("type") == "text":  # a plain-text document
            return self.text(source.get("data", ""))
        if kind in ("json", "data"):
            return self.text(fields["json"])
        media = _MEDIA.search(f"{fields.get('mimetype', '')} {kind}")
        what = media[0].replace("inlinedata", "file") if media else "file"
        self._changes["marked in the text but not shown", what] += 1
        return f"[{what} not shown]"

    def text(self, value: Any) -> str:
        """Text as it is, and anything else as JSON."""
        if not isinstance(value, str):
            value = json.dumps(self._data(value), ensure_ascii=False, default=str)
        if (text := encodable(value)) != value:
            self._changes["half a Unicode surrogate pair became ?", "text"] += 1
        return text

    def _data(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            kept = ((k, v) for k, v in value.items() if v is not None or not self._padded)
            return {str(key): self._data(inner) for key, inner in kept}
        if is_list(value):
            return [self._data(inner) for inner in value]
        return value.item() if isinstance(value, np.generic) else value


def _as_it_is(entry: Any) -> Message | None:
    """OpenAI's usual messages, as the reader would make them but several times as quickly."""
    if type(entry) is not dict:
        return None
    try:
        role, text, calls = _ROLES[entry["role"]], entry["content"], entry.get("tool_calls")
        message: Any = {"role": role, "content": "" if calls and text is None else text}
        if role == "tool":
            message |= {key: entry[key] for key in ("tool_call_id", "name") if entry.get(key)}
            text = "".join(message.values())
        elif calls and role == "assistant":
            texts, own = [message["content"]], message.setdefault("tool_calls", [])
            for call in calls:
                call_id, name = call["id"] or None, call["function"]["name"] or None
                function = {"name": name, "arguments": call["function"]["arguments"]}
                own.append({"id": call_id, "type": "function", "function": function})
                texts += call_id, *function.values()
            text = "".join(texts)
            if own != calls or len({call["id"] for call in calls}) < len(calls):
                return None
    except (LookupError, TypeError, ValueError):
        return None
    whole = len(entry) == len(message) or all(entry[k] is None for k in entry.keys() - message)
    usual = whole and role != "call" and type(text) is str and "</think>" not in text
    return message if usual and (text.isascii() or is_encodable(text)) else None


def holds_messages(cell: Any) -> bool:
    """Whether a cell is a conversation or a message, as far as its first entries show."""
    for fields in islice(_peeked(cell), 3):
        keys = fields.keys()
        spoken = _role(fields) and keys & {*_CONTENT, "toolcalls"}
        shaped = {"role", "content"} <= keys or {"from", "value"} <= keys
        exchange = _is_exchange(fields) and not isinstance(cell, Mapping)
        if spoken or shaped or exchange or fields.get("type") == "function_call":
            return True
    return False


def opens_round(cell: Any) -> bool:
    """Whether the user speaks first, so that the cell needs no prompt before it."""
    said = (fields for fields in _peeked(cell) if _role(fields) != "system")
    return any(_role(fields) == "user" or _is_exchange(fields) for fields in islice(said, 1))


def _peeked(cell: Any) -> Iterator[Fields]:
    with suppress(InputError):
        yield from map(_unwrapped, _entries(cell, None, ""))


def _entries(cell: Any, speaker: str | None, column: str) -> Iterator[Any]:
    """The messages in a cell: a list, a request or response that holds one, or text."""
    if isinstance(cell, str) and (opening := _SPEAKER.match(cell)) and opening[1] == "Human":
        turns = _SPEAKER.split(cell)
        said = list(zip(turns[1::2], turns[2::2], strict=True))
        yield from said if said[-1][1] else said[:-1]  # a prompt ends with "Assistant:"
        return
    if (
        speaker
        and not holds_messages(cell)
        and not _BROKEN.match(cell if isinstance(cell, str) else "")
    ):
        yield {"role": speaker, "content": _first(_fields(cell), "parts") or cell}
        return
    cell = _parsed(cell)
    if is_list(cell):
        yield from cell
    elif not isinstance(cell, Mapping):
        raise InputError(
            f"{column} is not a JSON list of messages: {cell!r:.40}. If it is an answer, name its "
            "prompt with --column prompt=THEIRS"
        )
    elif _role(fields := _unwrapped(cell)):
        yield cell
    elif replies := _listed(_first(fields, "choices", "candidates")):
        yield _first(_fields(replies[0]), "message", "content")
    elif turns := [fields[key] for key in _TURNS if is_list(fields.get(key))]:
        if system := _first(fields, "system", "systeminstruction", "instructions"):
            yield from _entries(system, "system", column)
        if _listed(fields.get("tools")):
            yield _Offer(tools=fields["tools"])
        for entries in turns:
            yield from entries
    else:
        yield cell


def _unwrapped(entry: Any) -> Fields:
    """A message's own fields, out of the wrappers that LangChain and others put around them."""
    entry = _parsed(entry)
    if is_list(entry) and len(entry) == 2 and _key(str(entry[0])[:20]) in _ROLES:
        return {"role": entry[0], "content": entry[1]}
    if not isinstance(entry, Mapping):
        raise InputError(f"must have a role and content, not be {entry!r:.40}")
    fields = _fields(entry)
    if "kwargs" in fields and is_list(fields.get("id")):
        return _fields(fields["kwargs"]) | {"type": fields["id"][-1]}
    inner = _fields(_first(fields, "data", "message"))
    wraps = "content" not in fields and inner.keys() & {*_CONTENT, "role"}
    return fields | inner if wraps else fields


def _role(fields: Fields) -> str | None:
    named = _first(fields, *_ROLE) or _fields(fields.get("author")).get("role")
    if named is not None:
        return _ROLES.get(_key(str(named)))
    role = _ROLES.get(_key(str(fields.get("type"))).removesuffix("chunk").removesuffix("message"))
    return None if role == "call" else role


def _is_exchange(fields: Fields) -> bool:
    """A whole round in one object, such as `{"user": ..., "bot": ...}`."""
    return {"user", "assistant"} <= {_ROLES.get(key) for key in fields}


def _part(part: Any) -> tuple[str, Fields]:
    """A part's kind and fields. One of no known kind is `data`, and is shown as it is."""
    if not isinstance(part, Mapping):
        return "text", {"text": part}
    fields = _fields(part)
    if fields.get("thought") is True:
        return "thinking", fields
    if _KINDS.fullmatch(kind := _key(str(_first(fields, "type", "contenttype")))):
        return kind, fields
    for key, inner in fields.items():  # Gemini and Bedrock name the kind with a key
        if _KINDS.fullmatch(key) and "type" not in fields and isinstance(inner, Mapping):
            return key, _fields(inner)
    if not fields or ("text" in fields and "type" not in fields):
        return "text", fields
    return ("json", fields) if fields.keys() == {"json"} else ("data", {"json": part})


def _is_bare_part(fields: Fields) -> bool:
    """One of no known kind that has content is a message, whose speaker we cannot tell."""
    spoken = fields.keys() & _ROLE or ("content" in fields and _part(fields)[0] == "data")
    return "type" in fields and not spoken


def _is_result(part: Any) -> bool:
    return bool(_RESULT.fullmatch(_part(part)[0]))


def _is_content(kind: str, fields: Fields) -> bool:
    """Whether this is a part of a tool's message, and not a record that the tool returned."""
    if kind in _TEXT:
        texts = [fields[key] for key in ("text", "value", "content") if key in fields]
        extras = fields.keys() - {"type", "text", "value", "content", "annotations", "cachecontrol"}
        return len(texts) == 1 and isinstance(texts[0], str) and not extras
    carried = {"source", "data", "imageurl", "fileid", "filedata", "fileuri", "image", "file"}
    return kind == "json" or bool(_MEDIA.search(kind) and fields.keys() & carried)


def _parsed(cell: Any) -> Any:
    """The objects in a cell of JSON, or of Python's notation as pandas saves it."""
    if isinstance(cell, str) and (_STRUCTURED.match(cell) or cell.startswith("[[") or cell == "[]"):
        with suppress(json.JSONDecodeError):
            return parse_json(cell)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(cell.strip())
    return cell


def _fields(value: Any) -> Fields:
    if not isinstance(value, Mapping):
        return {}
    return {_key(key): inner for key, inner in value.items() if inner is not None}


def _first(fields: Fields, *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _listed(value: Any) -> list[Any]:
    return list(value) if is_list(value) else [] if value is None else [value]
