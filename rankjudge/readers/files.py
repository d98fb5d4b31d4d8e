"""Reading text, and replacing files without a half-written state."""

import gzip
import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from rankjudge.core.errors import InputError
from rankjudge.readers.limits import SETTINGS, TEXT, Limit


@contextmanager
def open_text(path: Path, limit: Limit = TEXT, name: str | None = None) -> Iterator[TextIO]:
    """A UTF-8 file, gzipped or not, without any byte-order mark and with plain line ends."""
    name, opener = name or str(path), gzip.open if path.suffix.lower() == ".gz" else open
    try:
        limit.check_file(path, name)
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text; save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name}: {cause}.") from error


def read_text(path: Path, limit: Limit = TEXT) -> str:
    with open_text(path, limit) as file:
        return file.read()


def read_yaml(path: Path) -> Any:
    from rankjudge.readers.yaml_text import parse_yaml

    return parse_yaml(read_text(path, SETTINGS), str(path))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has written it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    """Replace `path` in one step. Text is saved as UTF-8."""
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_leftovers(path: Path) -> None:
    """Remove what killed writers of `path` left beside it. No writer may be at work."""
    for scratch in path.parent.glob(f".{path.name}.*.tmp"):
        scratch.unlink()
