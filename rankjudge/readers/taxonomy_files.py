"""The built-in taxonomy, and users' own files."""

from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rankjudge.core.errors import InputError, explain
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.readers.files import read_yaml

_BUILT_IN = Path(__file__).with_name("taxonomies")


@cache
def default_taxonomy() -> Taxonomy:
    return Taxonomy.model_validate(read_yaml(_BUILT_IN / "default.yaml"))


def chosen_taxonomy(file: str | Path | None, recorded: Taxonomy | None = None) -> Taxonomy:
    """The user's file, or else what their source records, or else the default."""
    return read_taxonomy(Path(file)) if file else recorded or default_taxonomy()


def read_taxonomy(path: Path) -> Taxonomy:
    """A YAML or JSON taxonomy file. A section that it leaves out keeps the default."""
    sections: Any = read_yaml(path)
    if not isinstance(sections, dict):
        raise InputError(f"{path} must be a mapping with failure_types, user_behaviors or both.")
    try:
        return Taxonomy.model_validate(dict(default_taxonomy()) | sections)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error
