"""Prompt templates: Jinja files that become chat messages."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, TemplateError, meta, nodes
from jinja2.sandbox import SandboxedEnvironment

from rankjudge.core.conversations import Message, as_text
from rankjudge.core.errors import InputError
from rankjudge.core.taxonomy import FailureType
from rankjudge.core.text import digest
from rankjudge.readers.files import read_text
from rankjudge.readers.limits import SETTINGS


class _Sandbox(SandboxedEnvironment):
    """Sandboxed, because rosters and their prompts get passed around."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        # These are plain values, and vetting them took half of a prompt's time.
        if type(obj) is FailureType and attribute in vars(obj):
            return vars(obj)[attribute]
        return super().getattr(obj, attribute)


_JINJA = _Sandbox(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_ROLES = ("system", "user")


class Prompt:
    """A file's `system` and `user` blocks are its messages; without blocks it is one message."""

    def __init__(self, path: Path, braced: Collection[str] = ()) -> None:
        """A file written for `str.format` may show the variables in `braced` as `{name}`."""
        self.path = path
        self.source = source = read_text(path, SETTINGS)
        self.hash = digest(source)[:16]
        source = _from_format(source, braced)
        self._tags = sorted(set(re.findall(r"</([\w-]+)>", source)))
        try:
            tree = _JINJA.parse(source)
            self.variables = meta.find_undeclared_variables(tree)
            self._template = _JINJA.from_string(source)
        except TemplateError as error:
            line = getattr(error, "lineno", 1)
            raise InputError(f"{path}, line {line}: {error.message}") from error
        except (RecursionError, SyntaxError) as error:
            raise InputError(f"{path} is nested too deeply.") from error
        self._template.globals = dict(_JINJA.globals)  # each use copies them, a ChainMap slowly
        blocks = set(self._template.blocks)
        if blocks and ("user" not in blocks or not blocks.issubset(_ROLES)):
            raise InputError(f"{path}: use a 'user' block and at most a 'system' block, or none.")
        if blocks and (strays := [node for node in tree.body if not _is_block_or_blank(node)]):
            raise InputError(
                f"{path}, from line {strays[0].lineno}: what stands outside the blocks would "
                "never be sent. Move it into one, or into a {# comment #}."
            )

    def messages(self, **values: Any) -> list[Message]:
        """No value can open or close one of the template's own tags."""
        blocks, values = self._template.blocks, _as_text(values, self._tags)
        try:
            if not blocks:
                return [Message(role="user", content=self._template.render(values).strip())]
            context = self._template.new_context(values)
            return [
                Message(role=role, content="".join(blocks[role](context)).strip())
                for role in _ROLES
                if role in blocks
            ]
        except Exception as error:  # a template is a program, and fails in as many ways
            raise InputError(
                f"{self.path}: {error}. Its variables are {', '.join(sorted(values))}."
            ) from error


def _from_format(source: str, names: Collection[str]) -> str:
    """A `str.format` template as Jinja. Any other file is Jinja already."""
    fields = "|".join(names)
    if not fields or "{%" in source or re.search(rf"\{{\{{ *(?:{fields})\b", source):
        return source
    parts = re.split(rf"\{{({fields})\}}", source)
    if len(parts) == 1:
        return source
    doubled = "{{" in source  # or else the closing braces of a JSON example are literal
    texts = [text.replace("{{", "{").replace("}}", "}") if doubled else text for text in parts]
    return "".join(
        f"{{{{ {text} }}}}" if index % 2 else text.replace("{", "{{ '{' }}")
        for index, text in enumerate(texts)
    )


def _is_block_or_blank(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Output):
        return all(isinstance(n, nodes.TemplateData) and n.data.isspace() for n in node.nodes)
    return isinstance(node, nodes.Block)


def _as_text(value: Any, tags: Collection[str]) -> Any:
    if isinstance(value, str):
        return as_text(value, tags)
    if isinstance(value, dict):
        return {name: _as_text(one, tags) for name, one in value.items()}
    return [_as_text(one, tags) for one in value] if type(value) in (list, tuple) else value
