"""YAML as people type it. A value stays text until its setting says what it is.

YAML's own guesses would call a judge named `no` False, `007` 7 and `1.10` 1.1.
"""

import json
import re
from typing import Any

import yaml

from rankjudge.core.errors import InputError

MAX_CHARACTERS = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 50

_UNTAGGED = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map")}
_NOTHING = ("", "~", "null", "Null", "NULL")
# These settings take values of any type, so there the spelling has to decide.
_OF_ANY_TYPE = ("extra_body", "reasoning")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_HALVES = re.compile(r"(?<!\\)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)


def parse_yaml(text: str, name: str) -> Any:
    """Dicts, lists, text and None. `name` is what messages call the text."""
    walk = _Walk(name)
    walk.count(len(text))
    if text.lstrip().startswith(("{", "[")):  # JSON spells an emoji in two halves; YAML does not
        text = _HALVES.sub(lambda halves: json.loads(f'"{halves[0]}"'), text)
    try:
        depth = 0
        for event in yaml.parse(text, yaml.CBaseLoader):  # composing recurses, which can crash C
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            walk.check_depth(depth, event)
            walk.count(0)
        root = yaml.compose(text, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        # The line itself is not shown, because it may hold a key.
        line = error.problem_mark.line if error.problem_mark else 0
        cause = " ".join(filter(None, (error.context, error.problem)))
        if re.match(r"[ -]*\t", "".join(text.split("\n")[line : line + 1])):
            cause = "indent with spaces, not tabs"
        elif re.match(r"\s*```", text):
            cause = "delete the lines of ``` around it"
        elif re.search("^ *\u00a0|[:-]\u00a0", text, re.MULTILINE):
            cause += "; type plain spaces in place of its no-break spaces"
        elif "mapping values" in cause or "cannot start any token" in cause or "alias" in cause:
            cause += "; check the indentation, and put quotes around text with `: `, `@` or `*`"
        raise InputError(f"{name}, line {line + 1}: not valid YAML: {cause}.") from None
    except (yaml.YAMLError, UnicodeEncodeError):
        raise InputError(f"{name} is not valid YAML: it holds a control character.") from None
    return root and _Walk(name).value(root, depth=0, any_type=False)


class _Walk:
    """Spells out aliases, and counts as it goes, since a few of them can stand for gigabytes."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._characters = self._values = 0

    def value(self, node: yaml.Node, depth: int, any_type: bool) -> Any:
        self.check_depth(depth, node)
        self.count(len(node.value))
        if node.tag not in _UNTAGGED:
            raise self._error(node, "put quotes around text that starts with `!`")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth + 1, any_type)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, depth + 1, any_type) for item in node.value]
        if isinstance(node, yaml.ScalarNode) and node.style:  # quoted, or a block
            if "\0" in node.value:
                raise self._error(node, "a value holds a NUL character")
            return node.value
        if node.value in _NOTHING:
            return None
        if any_type and _NUMBER.fullmatch(node.value):
            return json.loads(node.value)
        flags = yaml.SafeLoader.bool_values if any_type else {}
        return flags.get(node.value.lower(), node.value)

    def _mapping(self, node: yaml.MappingNode, depth: int, any_type: bool) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "put quotes around text that starts with `{` or `[`")
            if key.value in fields:
                raise self._error(key, f"{key.value!r:.60} is given twice; keep one")
            self.count(len(key.value))
            fields[key.value] = self.value(value, depth, any_type or key.value in _OF_ANY_TYPE)
        merged = fields.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise self._error(node, "`<<` takes a mapping, or a list of them")
            fields = base | fields
        return fields

    def count(self, characters: int) -> None:
        self._characters += characters
        self._values += 1
        if self._characters > MAX_CHARACTERS or self._values > MAX_VALUES:
            raise InputError(
                f"{self._name} is over the limit for YAML: {MAX_CHARACTERS:,} characters and "
                f"{MAX_VALUES:,} values, with aliases spelled out."
            )

    def check_depth(self, depth: int, place: Any) -> None:
        if depth > MAX_DEPTH:
            raise self._error(place, f"nested more than {MAX_DEPTH} levels deep")

    def _error(self, place: Any, cause: str) -> InputError:
        return InputError(f"{self._name}, line {place.start_mark.line + 1}: {cause}.")
