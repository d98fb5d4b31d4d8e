"""The built-in taxonomies, and users' own files."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rankjudge.core.errors import InputError, explain
from rankjudge.core.taxonomy import FailureType, Taxonomy
from rankjudge.readers.files import read_yaml

BUILT_IN = {path.stem: path for path in Path(__file__).with_name("taxonomies").glob("*.yaml")}


@cache
def default_taxonomy() -> Taxonomy:
    return Taxonomy.model_validate(read_yaml(BUILT_IN["default"]))


@cache
def _built_in(name: str) -> Taxonomy:
    return read_taxonomy(BUILT_IN[name])


def name_for_items(taxonomy: Taxonomy) -> str | None:
    """What items that are built with it have as their `taxonomy`."""
    return next((n for n in BUILT_IN if n != "default" and _built_in(n) == taxonomy), None)


def fitted(
    taxonomy: Taxonomy, labels: Iterable[tuple[str | None, str | None]], imposed: bool = False
) -> Taxonomy:
    """For items with these taxonomy names and failure types, all of which it then covers.

    An item that names a built-in taxonomy gets that one, unless this one is `imposed` on all.
    """
    used: dict[str | None, list[str | None]] = defaultdict(list)
    for name, failure_type in set(labels):
        used[name if name in BUILT_IN and not imposed else None].append(failure_type)
    others = tuple((n, _built_in(n).covering(used[n])) for n in sorted(filter(None, used)))
    return taxonomy.covering(used[None]).model_copy(update={"others": others})


def chosen_taxonomy(file: str | Path | None, recorded: Taxonomy | None = None) -> Taxonomy:
    """The user's file or a built-in name, or else what their source records, or the default."""
    if not file:
        return recorded or default_taxonomy()
    path = Path(file)
    return read_taxonomy(path if path.is_file() else BUILT_IN.get(str(file), path))


def read_taxonomy(path: Path) -> Taxonomy:
    """A YAML or JSON taxonomy file. A section that it leaves out keeps the default."""
    sections: Any = read_yaml(path)
    if not isinstance(sections, dict):
        raise InputError(f"{path} must be a mapping with failure_types, user_behaviors or both.")
    try:
        taxonomy = Taxonomy.model_validate(dict(default_taxonomy()) | sections)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error
    failure_types = tuple(map(_with_default_edit, taxonomy.failure_types))
    return taxonomy.model_copy(update={"failure_types": failure_types})


def _with_default_edit(failure: FailureType) -> FailureType:
    """A copy of a default type is edited as the original is, unless it says otherwise."""
    fields = ("edit", "opening", "editing")
    for known in default_taxonomy().failure_types:
        same = (known.name, known.description) == (failure.name, failure.description)
        if same and failure.model_fields_set.isdisjoint(fields):
            return failure.model_copy(update={name: getattr(known, name) for name in fields})
    return failure
