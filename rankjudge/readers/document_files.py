"""Finding the files in a documents folder, and getting the texts out of each."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rankjudge.core.errors import InputError, needs_extra
from rankjudge.readers.corpora import CORPORA
from rankjudge.readers.files import read_text
from rankjudge.readers.table_files import TABLE_SUFFIXES, table_suffix
from rankjudge.readers.tables import Table, read_table

TEXT_COLUMNS = ("text", "content", "document", "body", "context")
MAX_FILE_BYTES = 200_000_000
_TEXT_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst")
_CONVERTERS = {
    ".pdf": "PdfConverter",
    ".docx": "DocxConverter",
    ".html": "HtmlConverter",
    ".htm": "HtmlConverter",
}
_DEPENDENCIES = (
    *("node_modules", "bower_components", "jspm_packages"),
    *("site-packages", "dist-packages", "__pycache__", "__pypackages__", "venv"),
)
# What package managers leave in a folder whose name says nothing, such as `env` or `vendor`.
_DEPENDENCY_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "autoload.php")
# A folder of such a name holds dependencies only in a software project; elsewhere it is a topic.
_VENDORED = ("vendor", "third_party", "third-party", "deps", "Pods")
_PROJECT_FILES = (
    *("package.json", "pyproject.toml", "setup.py", "go.mod", "Cargo.toml", "Gemfile"),
    *("composer.json", "mix.exs", "Podfile", "CMakeLists.txt", "Makefile"),
)
_OUR_FILES = ("run.json", "replies.sqlite", "pairs.parquet", "matches.parquet")


@dataclass(frozen=True)
class Text:
    """A document before it is split."""

    document_id: str
    text: str
    place: str  # for messages
    domain: str | None = None
    whole: bool = False  # the paper's corpora have a length of their own and are not split


class NoTextColumn(InputError):
    """A table that is not a table of documents, as far as can be told."""


def is_readable(path: Path) -> bool:
    known = path.suffix.lower() in (*_TEXT_SUFFIXES, *_CONVERTERS)
    return known or table_suffix(path) in TABLE_SUFFIXES


def folder_files(folder: Path, notes: list[str], dependencies: bool = False) -> list[Path]:
    """The files to read. Documents go to paid services, so what is in doubt is left out."""
    if _is_our_output(folder):
        raise InputError(f"{folder} is a run or release folder; keep documents in another one.")

    found = []
    closed: list[OSError] = []
    skipped: dict[str, list[str]] = {}
    inside = folder.resolve()
    for parent, folders, files in os.walk(folder, onerror=closed.append):
        entered = []
        for name in sorted(folders + files):
            path = Path(parent, name)
            if name.startswith((".", "~$", "__MACOSX")):
                why = "hidden"
            elif path.is_symlink() and not (path.is_file() and inside in path.resolve().parents):
                why = "a link to somewhere else"
            elif path.is_dir() and _is_our_output(path):
                why = "a run or release folder"
            elif path.is_dir() and not dependencies and _holds_dependencies(path):
                why = "a folder of dependencies"
            elif path.is_dir():
                entered.append(name)
                continue
            elif path.is_file() and is_readable(path):
                found.append(path)
                continue
            else:
                why = "not a known kind of document"
            skipped.setdefault(why, []).append(str(path))
        folders[:] = entered
    refuse_all([f"Cannot read {error.filename}: {error.strerror}." for error in closed])
    notes += [f"Skipped as {why}: {some(paths)}." for why, paths in skipped.items()]
    return found


def refuse_all(problems: list[str]) -> None:
    """Name every file that cannot be read, so that one round of mending is enough."""
    if problems := list(dict.fromkeys(problems)):
        heading = [f"{len(problems):,} files cannot be read:"] if problems[1:] else []
        raise InputError("\n  ".join([*heading, *problems]))


def some(names: list[str]) -> str:
    return "; ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def file_texts(
    path: Path, document_id: str, place: str, column: str | None, notes: list[str]
) -> list[Text]:
    if table_suffix(path) in TABLE_SUFFIXES:
        shapes = [name for corpus in CORPORA.values() for name in corpus.columns]
        table = read_table(path, [column] if column else [*TEXT_COLUMNS, *shapes], name=place)
        notes += table.notes
        return list(_table_texts(table, document_id, column))
    if path.suffix and not is_readable(path):
        kinds = ", ".join([*_TEXT_SUFFIXES, *_CONVERTERS, *TABLE_SUFFIXES])
        raise InputError(f"{place} is not a known kind of document. These are: {kinds}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{place} is over the limit of 200 MB for one document.")
    converted = path.suffix.lower() in _CONVERTERS
    return [Text(document_id, _converted(path, place) if converted else read_text(path), place)]


def _is_our_output(folder: Path) -> bool:
    release = _has(folder, ["manifest.json"]) and (folder / "pairs").is_dir()
    return release or _has(folder, _OUR_FILES)


def _holds_dependencies(folder: Path) -> bool:
    installed = folder.name in _DEPENDENCIES or folder.suffix in (".egg-info", ".dist-info")
    vendored = folder.name in _VENDORED and _has(folder.parent, _PROJECT_FILES)
    return installed or vendored or _has(folder, _DEPENDENCY_MARKS)


def _has(folder: Path, names: Iterable[str]) -> bool:
    return os.access(folder, os.X_OK) and any((folder / name).exists() for name in names)


def _converted(path: Path, place: str) -> str:
    suffix = path.suffix.lower()
    with needs_extra("documents", f"Reading {place}"):
        from markitdown import MissingDependencyException, StreamInfo, converters

        try:
            with path.open("rb") as stream:
                converter = getattr(converters, _CONVERTERS[suffix])()
                return str(converter.convert(stream, StreamInfo(extension=suffix)).markdown)
        except MissingDependencyException as error:
            raise ImportError(f"no converter for {suffix}") from error
        except Exception as error:  # each format's library has errors of its own
            raise InputError(f"{place} cannot be read as {suffix[1:].upper()}: {error}") from error


def _table_texts(table: Table, file_id: str, column: str | None) -> Iterator[Text]:
    domains = table.names("domain").to_pylist()
    for domain, corpus in CORPORA.items():
        if all(name in table for name in corpus.columns) and not (column and column in table):
            cells = {name: table.values(name) for name in (*corpus.columns, *corpus.optional)}
            for row in range(len(table)):
                try:
                    document_id, text = corpus.document({n: c[row] for n, c in cells.items()})
                except (AttributeError, KeyError, TypeError) as error:
                    cause = f"the columns are those of the {domain} corpus, but not their contents"
                    raise table.error(
                        row, f"{cause}; name the text column with --column"
                    ) from error
                yield Text(document_id, text, table.place(row), domains[row] or domain, whole=True)
            return
    found = table.first_of(*([column] if column else TEXT_COLUMNS))
    if not found:
        lacks = f"no column {column}" if column else "no obvious text column; name it with --column"
        raise NoTextColumn(f"{table.name} has {lacks}. {table.listing()}")
    ids = table.names(table.first_of("document_id", "doc_id") or "id").to_pylist()
    for row, text in enumerate(table.text(found).to_pylist()):
        yield Text(f"{file_id}#{ids[row] or row + 1}", text or "", table.place(row), domains[row])
