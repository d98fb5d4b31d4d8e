"""Keeping this machine's paths and its servers' addresses out of a release."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import with_column

_MODEL = re.compile(r"([a-z]{2,}:)(?!//)(.+?)( \([^()/\\]*\))?", re.DOTALL)
_SERVER_URL = re.compile(r"@[a-z]+://\S*", re.IGNORECASE)
_URL = re.compile(r"[a-z][a-z0-9+.-]*://\S*", re.IGNORECASE)
_PATH_START = r"(?:~|\.{1,2}|[A-Za-z]:)?[/\\]"
_PATH_IN_TEXT = re.compile(rf"(?<![^\s'\"(=:]){_PATH_START}(?:[^\s/\\]*[/\\])+")
_NUMBER = re.compile(r" #\d+$")
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.:@-]+")


def public_name(name: str) -> str:
    """`server:ID@URL` becomes `server:ID`, and a path becomes its last part."""
    name = _SERVER_URL.sub("", name)
    model = _MODEL.fullmatch(name)
    backend, identifier, setup = model.groups("") if model else ("", name, "")
    if backend == "jury:":  # named after its members, whose paths may be Windows's
        identifier = "+".join(member.rpartition("\\")[2] for member in identifier.split("+"))
    loads_folders = backend in ("local:", "reward:") and not _HUB_ID.fullmatch(identifier)
    if loads_folders or re.match(_PATH_START, identifier):
        identifier = re.split(r"[/\\]", identifier.rstrip("/\\"))[-1]
    return public_text(backend + identifier + setup) or "unnamed"


def public_text(text: str) -> str:
    """A message without its URLs, and without the folders of its paths."""
    return _PATH_IN_TEXT.sub("", _URL.sub("[URL]", text))


def public_names(names: Iterable[str | None]) -> dict[str, str]:
    """Each name's public form, numbered where two would otherwise become one."""
    forms = {name: public_name(name) for name in sorted({name for name in names if name})}
    taken = {name for name, form in forms.items() if name == form}
    for name, form in forms.items():
        if name != form:
            number = 1
            while forms[name] in taken:
                number += 1
                forms[name] = f"{form} #{number}"
            taken.add(forms[name])
    return forms


def redactions(names: Iterable[str | None]) -> list[tuple[str, str]]:
    """Each private name among `names`, with each other one that a release may have made of it."""
    forms = {name: public_name(name) for name in sorted({name for name in names if name})}
    released = defaultdict(list)
    for name in (name for name, form in forms.items() if name == form):
        for form in {name, _NUMBER.sub("", name)}:
            released[form].append(name)
    return [(name, to) for name, form in forms.items() if name != form for to in released[form]]


def renamed(table: pa.Table, column: str, names: Mapping[str, str]) -> pa.Table:
    """The table with the values of `column` that are in `names` replaced."""
    found = pc.index_in(table[column], pa.array(list(names), pa.string()))
    replaced = pa.array(list(names.values()), pa.string()).take(found)
    return with_column(table, column, pc.coalesce(replaced, table[column]))


def redacted_matches(matches: pa.Table, judges: Mapping[str, str]) -> pa.Table:
    """What a service says of a failed call can name anything, so only the status is kept."""
    errors = pc.if_else(pc.equal(matches["status"], "invalid"), matches["error"], None)
    matches = with_column(matches, "error", errors)
    for column, redact in (("error", public_text), ("model", public_name)):
        values = matches[column].unique().drop_null().to_pylist()
        matches = renamed(matches, column, {value: redact(value) for value in values})
    return renamed(matches, "judge", judges)
