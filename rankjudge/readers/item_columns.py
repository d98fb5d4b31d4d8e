"""Which column of a user's table holds which part of an item, and which were left unread."""

import re
import shlex

from rankjudge.core.errors import InputError
from rankjudge.core.text import name_key
from rankjudge.readers.cells import VERDICTS
from rankjudge.readers.conversations import holds_messages, opens_round
from rankjudge.readers.message_rows import has_message_rows
from rankjudge.readers.tables import Table

# Our name for each column, and the others that can mean nothing else. The first one found is read.
# `convo_a`, `metadata.*` and the `*_behavior_type`s are upstream's.
_NAMES = {
    ours: (ours, *others.split())
    for ours, others in {
        "conversation_a": "convo_a messages_a response_a answer_a output_1 response_1",
        "conversation_b": "convo_b messages_b response_b answer_b output_2 response_2",
        "chosen": "chosen_response response_chosen",
        "rejected": "rejected_response response_rejected",
        "messages": "",
        "completion": "response actual_output output answer",
        "prompt": "question instruction user_input query input",
        "system": "system_prompt system_message system_instruction",
        "tools": "functions tool_definitions",
        "context": "metadata.context document documents contexts retrieved_contexts "
        "retrieval_context source_document",
        "reference": "reference_answer expected_output expected_answer gold_answer",
        "verdict": "better_is_a",
        "passed": "",
        "flawed_round": "metadata.bad_round_index bad_round_index",
        "failure_type": "metadata.assistant_behavior_type assistant_behavior_type",
        "pair_id": "id item_id",
        "document_id": "doc_id task_id thread_id",
        "n_rounds": "metadata.n_rounds",
        "user_behavior": "metadata.user_behavior_type user_behavior_type",
    }.items()
}
# These are copied to the item as they are.
DETAILS = ("twin_id", "base_id", "generator", "language", "edited", "labelled_by", "taxonomy")
_NAMES |= {name: (name,) for name in ("domain", "edits", *DETAILS)}
ITEM_COLUMNS = (*_NAMES, "id", "item_id", "label", "convo_a", "convo_b", "better_is_a")

_PAIR, _PREFERENCE = ("conversation_a", "conversation_b"), ("chosen", "rejected")
LAYOUTS = (_PAIR, _PREFERENCE, ("messages",), ("completion",))  # the columns that hold the sides
_LABEL_WORDS = "label|gold|verdict|human_?(score|rating|grade)"
# Headers that may hold what we need, though only the user can tell.
_LIKELY = {
    "context": r"(.*_)?(context|document|passage|article|chunk)s?(_text)?|source(s|_text)"
    r"|(.*_)?(docs?|evidence|knowledge(_base)?|grounding|background)",
    "system": r"(.*_)?(system|sys)(_?(prompt|message|instructions?))?|instructions|policy",
    "reference": r"(.*_)?(reference|expected|gold|golden|ideal|correct)_.*|references?|expected"
    r"|ground_?truths?|target|ideal|solution|answers?",
    "tools": r"(.*_)?(tools|functions|tool_(schemas?|specs?))",
    "document_id": r"(doc|task|thread|session|conversation|question|prompt|problem|case)_?id|task",
    "domain": r"subset|category",
    "passed": rf"(.*_)?({_LABEL_WORDS}|reward|success(ful)?|pass(ed)?|correct|ok|resolved|score"
    r"|rating|grade|outcome|result|feedback)",
    "verdict": rf"(.*_)?({_LABEL_WORDS}|winner|preference|preferred|better|choice|vote)",
}


def holds_items(table: Table) -> bool:
    """Matches may carry a judge's own prompt and response, which are no item."""
    if "judge" in table:
        return bool(table.first_of("conversation_a", "convo_a"))
    return has_message_rows(table) or bool(_layout(table, _found(table)))


def item_columns(table: Table) -> tuple[dict[str, str], tuple[str, ...]]:
    """The header under which the table has each of our columns, and ours that hold the sides."""
    at = _found(table)
    if not (sides := _layout(table, at)):
        if len(several := _message_columns(table)) > 1:
            raise InputError(
                f"{table.name} has messages in {' and '.join(several)}. Say which to judge, with "
                f"--column messages={several[0]}, or with conversation_a and conversation_b."
            )
        raise InputError(
            f"{table.name} needs a column messages, or conversation_a and conversation_b, or chosen"
            f" and rejected, or prompt and completion. {table.listing()} "
            "Name yours with --column OURS=THEIRS."
        )
    if missing := [side for side in sides if side not in at]:
        raise InputError(
            f"{table.name} has no column {missing[0]}. {table.listing()} "
            f"Name yours with --column {missing[0]}=THEIRS."
        )
    # Under our own names, rows of other layouts may share the table.
    for ours in {side for layout in LAYOUTS for side in layout} - {*sides}:
        beside_request = ours == "completion" and sides == ("messages",)
        if at.get(ours, ours) != ours and not beside_request:
            del at[ours]
    if sides == ("messages",) and "completion" not in table:
        at.pop("prompt", None)
    singles = "messages" in at or "completion" in at
    for label, wanted in (("verdict", _PAIR[0] in at), ("passed", singles)):
        # Beside a judge's results, `verdict` and `passed` are the judge's.
        own = "judge" in table and table.first_of(f"label_{label}", "label")
        if not wanted or label in table.ignored:
            at.pop(label, None)
        elif own or (label not in at and _is_label(table, label)):
            at[label] = own or "label"
    return at, sides


def unread_columns(table: Table, at: dict[str, str], sides: tuple[str, ...]) -> list[str]:
    """Notes on the columns that were read under another name, or look as if they should be."""
    notes = [
        f"{at[ours]} is read as {ours}"
        for ours in ("context", "reference", "document_id")
        if ours in at and at[ours] not in (ours, f"metadata.{ours}")
    ]
    wanted = [ours for ours in _LIKELY if ours not in ("passed", "verdict")]
    wanted += [] if sides == _PREFERENCE else ["verdict" if len(sides) == 2 else "passed"]
    read = set(map(name_key, at.values()))
    for header in table.headers:
        if name_key(header) in read or not table.sample(header):
            continue
        if name_key(header) in ("image", "images", "audio", "video"):
            notes.append(f"{header} is not read, since judges are shown text alone")
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s.-]+", "_", header).lower()
        fits = [ours for ours in reversed(wanted) if re.fullmatch(_LIKELY[ours], words)]
        fits += [ours for ours in wanted if name_key(header) in map(name_key, _NAMES[ours])]
        if name_key(header) in _NAMES["prompt"] and "context" not in at:
            fits.append("context")
        if len(sides) == 1 and any(map(holds_messages, table.sample(header))):
            fits = ["messages"]
        # Once we have a label, a score beside it is nothing that we need.
        settled = table.ignored | ({"passed", "verdict", "document_id", "domain"} & at.keys())
        if ours := next((ours for ours in fits if ours not in settled), None):
            given = f"{ours}={header}"
            notes.append(
                f"{header} is not read; to read it as {ours}, give --column {shlex.quote(given)}"
            )
    return notes


def _found(table: Table) -> dict[str, str]:
    found = {ours: table.first_of(*names) for ours, names in _NAMES.items()}
    return {o: theirs for o, theirs in found.items() if theirs and name_key(o) not in table.ignored}


def _layout(table: Table, at: dict[str, str]) -> tuple[str, ...]:
    """Our columns that hold the conversations. A lone column of messages is added to `at`."""
    layouts = [_PAIR, _PREFERENCE]
    sides = next((sides for sides in layouts if all(side in at for side in sides)), ())
    if sides and "prompt" in at:
        return sides
    if "messages" in at and not sides:
        return ("messages",)
    taken = {name_key(at[side]) for side in (*sides, "system") if side in at}
    logs = [header for header in _message_columns(table) if name_key(header) not in taken]
    if sides:
        if len(logs) == 1 and not any(map(opens_round, table.sample(at[sides[0]]))):
            _assign(at, "prompt", logs[0])
        return sides
    if halves := [sides for sides in layouts if any(side in table for side in sides)]:
        return halves[0]
    if "convo_a" in table or "convo_b" in table:
        return _PAIR
    said = {name_key(at.get(ours, "")) for ours in ("prompt", "completion")}
    rest = [header for header in logs if name_key(header) not in said]
    if "prompt" in at and "completion" in at and (not rest or "completion" in table):
        return ("completion",)
    if len(rest or logs) == 1:
        _assign(at, "messages", (rest or logs)[0])
        return ("messages",)
    return ()


def _assign(at: dict[str, str], ours: str, header: str) -> None:
    for other in [other for other, theirs in at.items() if name_key(theirs) == name_key(header)]:
        del at[other]
    at[ours] = header


def _message_columns(table: Table) -> list[str]:
    return [header for header in table.headers if any(map(holds_messages, table.sample(header)))]


def _is_label(table: Table, ours: str) -> bool:
    """Whether `label` says so in words: a 1 or a yes may as well mean "flawed" as "passed"."""
    plain = ("true", "false", "pass", "fail", "passed", "failed", "good", "bad")
    words = VERDICTS if ours == "verdict" else plain
    return any(str(cell).strip().casefold() in words for cell in table.each("label"))
