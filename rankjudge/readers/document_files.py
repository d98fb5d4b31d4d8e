"""The texts in a document, or in a table of documents."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rankjudge.core.errors import InputError, needs_extra
from rankjudge.readers.corpora import CORPORA
from rankjudge.readers.files import read_text
from rankjudge.readers.item_columns import holds_items
from rankjudge.readers.limits import DOCUMENT, DOCX
from rankjudge.readers.table_files import TABLE_SUFFIXES, is_table
from rankjudge.readers.tables import Table, read_table

TEXT_COLUMNS = ("text", "content", "document", "body", "context")
_TEXT_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst")
_CONVERTERS = {
    ".pdf": "PdfConverter",
    ".docx": "DocxConverter",
    ".html": "HtmlConverter",
    ".htm": "HtmlConverter",
}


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
    return path.suffix.lower() in (*_TEXT_SUFFIXES, *_CONVERTERS) or is_table(path)


def file_texts(
    path: Path, document_id: str, place: str, column: str | None, notes: list[str]
) -> list[Text]:
    if is_table(path):
        shapes = [name for corpus in CORPORA.values() for name in corpus.columns]
        table = read_table(path, [column] if column else [*TEXT_COLUMNS, *shapes], name=place)
        notes += table.notes
        return list(_table_texts(table, document_id, column))
    if path.suffix and not is_readable(path):
        kinds = ", ".join([*_TEXT_SUFFIXES, *_CONVERTERS, *TABLE_SUFFIXES])
        raise InputError(f"{place} is not a known kind of document. These are: {kinds}.")
    DOCUMENT.check(path.stat().st_size, place)
    DOCX.check_file(path, place)
    converted = path.suffix.lower() in _CONVERTERS
    return [Text(document_id, _converted(path, place) if converted else read_text(path), place)]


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
    by_message = "content" in table and "assistant" in table.sample("role")
    if not column and (by_message or (not found and holds_items(table))):
        raise NoTextColumn(
            f"{table.name} holds conversations; give it with --logs. To read it as documents, "
            "name their text with --column."
        )
    if not found:
        lacks = f"no column {column}" if column else "no obvious text column; name it with --column"
        raise NoTextColumn(f"{table.name} has {lacks}. {table.listing()}")
    ids = table.names(table.first_of("document_id", "doc_id") or "id").to_pylist()
    for row, text in enumerate(table.text(found).to_pylist()):
        yield Text(f"{file_id}#{ids[row] or row + 1}", text or "", table.place(row), domains[row])
