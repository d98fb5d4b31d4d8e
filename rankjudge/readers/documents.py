"""DOCS: files, folders, Hub datasets and the paper's corpora, as the passages that `build` uses."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rankjudge.core.errors import InputError
from rankjudge.core.records import DEFAULT_DOMAIN, Document
from rankjudge.core.text import digest, is_encodable, plain_name
from rankjudge.readers.corpora import CORPORA
from rankjudge.readers.document_files import NoTextColumn, Text, file_texts, is_readable
from rankjudge.readers.folders import folder_files, noting, refuse_all, some
from rankjudge.readers.hub import HubDataset, card_configs, data_files, hub_dataset
from rankjudge.readers.passages import PASSAGE_WORDS, length_in_words, split_passages
from rankjudge.readers.table_files import is_table, local_path

MAX_DOCUMENT_CHARACTERS = 50_000_000
_FEW_WORDS = 50


@dataclass(frozen=True)
class DocumentSet:
    documents: list[Document]  # by domain, id and passage
    notes: tuple[str, ...]  # what was split, and what was skipped and why


def read_documents(
    docs: str | Path | Document | Sequence[str | Path | Document],
    *,
    column: str | None = None,
    domain: str | None = None,
    passage_words: int = PASSAGE_WORDS,
    dependencies: bool = False,
) -> DocumentSet:
    """Read DOCS. The result does not depend on their order or on where their folders are.

    Folders such as `node_modules` are read only with `dependencies`, or when they are named.
    """
    if passage_words < 1:
        raise InputError(f"A passage needs at least 1 word, not {passage_words}.")
    docs = [docs] if isinstance(docs, str | Path | Document) else list(docs)
    for doc in docs:
        if not isinstance(doc, str | Path | Document):
            raise InputError(f"Documents are paths, Hub ids or Documents, not {doc!r:.60}.")
    paths = [local_path(doc) for doc in docs if not isinstance(doc, Document)]
    several_folders = len({path.resolve() for path in paths if path.is_dir()}) > 1
    notes: list[str] = []
    given = sorted((doc for doc in docs if isinstance(doc, Document)), key=lambda d: d.passage)
    # Each group is one file: within it, texts that share an id are parts of one document.
    groups = [[Text(d.document_id, d.text, d.document_id, d.domain, _is_whole(d)) for d in given]]
    problems: list[str] = []
    for doc in docs:
        if not isinstance(doc, Document):
            with noting(problems):
                for read in _files(doc, column, several_folders, dependencies, notes):
                    with noting(problems):
                        groups.append(read())
    for text in (text for group in groups for text in group):
        with noting(problems):
            _check(text)
    refuse_all(problems)
    texts = _usable(_with_distinct_ids(groups), (domain or "").strip(), notes)
    if not texts:
        raise InputError(" ".join(["No documents were found.", *notes]))
    return DocumentSet(_passages(texts, passage_words, notes), tuple(dict.fromkeys(notes)))


def _is_whole(document: Document) -> bool:
    """A corpus document that is read a second time stays unsplit."""
    return document.domain in CORPORA and document.text.startswith(("Title: ", "Company: "))


def _files(
    doc: str | Path, column: str | None, several_folders: bool, dependencies: bool, notes: list[str]
) -> Iterator[Callable[[], list[Text]]]:
    """For each file of `doc`, a function that reads it."""
    path = local_path(doc)

    def in_folder(file: Path) -> list[Text]:
        within = file.relative_to(path)
        own = path.resolve().name if several_folders else None
        fallback = within.parts[0] if len(within.parts) > 1 else own
        try:
            texts = file_texts(file, within.as_posix(), str(file), column, notes)
        except NoTextColumn as error:
            notes.append(f"Skipped: {error}")
            return []
        return [replace(text, domain=text.domain or fallback) for text in texts]

    if not str(doc).strip():
        raise InputError("An empty name was given as a document; write . for this folder.")
    if path.is_dir():
        for file in folder_files(path, is_readable, notes, dependencies):
            yield partial(in_folder, file)
    elif path.exists():
        yield partial(file_texts, path, path.name, str(doc), column, notes)
    elif str(doc) in CORPORA:
        for file in CORPORA[str(doc)].fetch():
            yield partial(file_texts, file, file.name, f"{doc}/{file.name}", None, notes)
    else:
        for name, file in _hub_files(hub_dataset(doc), notes).items():
            yield partial(file_texts, file, name, name, column, notes)


def _hub_files(dataset: HubDataset, notes: list[str]) -> dict[str, Path]:
    configs = card_configs(dataset.download(["README.md"]))
    if dataset.config and dataset.config not in configs:
        raise InputError(
            f"{dataset.repo} has no config {dataset.config}. It has: {some([*configs]) or 'none'}."
        )
    config = dataset.config or next(iter(configs), "")
    if len(configs) > 1 and not dataset.config:
        notes.append(f"{dataset.repo}: read the config {config}; write ID:CONFIG for another.")
    patterns = configs.get(config, ["**"])
    folder = dataset.download_within_limit(patterns)
    about = ("README.md", "dataset_infos.json", "dataset_info.json")
    files = [p for p in data_files(folder, patterns) if is_readable(p) and p.name not in about]
    tables = [path for path in files if is_table(path)]
    return {f"{dataset.repo}/{p.relative_to(folder).as_posix()}": p for p in tables or files}


def _with_distinct_ids(groups: list[list[Text]]) -> list[Text]:
    """Where files with different contents claim one id, each adds a hash of its text."""
    claims: dict[str, dict[int, list[Text]]] = {}
    for number, group in enumerate(groups):
        for text in group:
            claims.setdefault(text.document_id, {}).setdefault(number, []).append(text)
    texts = []
    for document_id, claim in claims.items():
        marks = [digest([t.text for t in parts])[:8] for parts in claim.values()]
        for mark, parts in zip(marks, claim.values(), strict=True):
            distinct = f"{document_id}~{mark}" if len(set(marks)) > 1 else document_id
            texts += [replace(text, document_id=distinct) for text in parts]
    return texts


def _check(text: Text) -> None:
    if len(text.text) > MAX_DOCUMENT_CHARACTERS:
        raise InputError(f"{text.place} is over the limit of 50 million characters; split it.")
    if text.text.count("\0", 0, 1000) > 10:
        raise InputError(f"{text.place} is not UTF-8 text; save it as UTF-8.")
    if not is_encodable(text.text):
        raise InputError(f"{text.place} holds half of a Unicode surrogate pair.")
    if not is_encodable(f"{text.document_id}{text.domain}"):
        raise InputError(f"The name of {text.place} is not UTF-8 text; rename it.")


def _usable(texts: list[Text], domain: str, notes: list[str]) -> list[Text]:
    """The texts in order, with their domains, and without the empty and repeated ones."""
    texts = [replace(t, domain=plain_name(domain or t.domain or DEFAULT_DOMAIN)) for t in texts]
    kept: dict[str, Text] = {}
    empty, repeated = [], []
    for text in sorted(texts, key=lambda text: (text.domain, text.document_id)):
        content = text.text.replace("\r\n", "\n").strip()
        if not content:
            empty.append(text.place)
        elif content in kept:
            repeated.append(text.place)
        else:
            kept[content] = replace(text, text=content)
    if empty:
        notes.append(f"Skipped for lack of text: {some(empty)}.")
    if repeated:
        notes.append(f"Skipped as exact duplicates: {some(repeated)}.")
    short = [t.place for t in kept.values() if length_in_words(t.text[:2000]) < _FEW_WORDS]
    if short:
        notes.append(f"Under {_FEW_WORDS} words, which is little to talk about: {some(short)}.")
    return list(kept.values())


def _passages(texts: list[Text], passage_words: int, notes: list[str]) -> list[Document]:
    documents, split = [], []
    counts: Counter[str] = Counter()
    for text in texts:
        passages = [text.text] if text.whole else split_passages(text.text, passage_words)
        if len(passages) > 1:
            split.append(f"{text.place} ({len(passages):,})")
        for passage in passages:
            counts[text.document_id] += 1
            number = counts[text.document_id]
            documents.append(Document(text.document_id, str(text.domain), passage, number))
    if split:
        notes.append(f"Split into passages of at most {passage_words:,} words: {some(split)}.")
    return documents
