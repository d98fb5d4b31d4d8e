"""The paper's three corpora: where they are, and what a document of each looks like."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.readers.files import write_file
from rankjudge.readers.hub import HubDataset, data_files
from rankjudge.readers.passages import cut_at_sentence

RPC_BENCH_URL = "https://raw.githubusercontent.com/RPC-Bench/PRC-Bench/main/benchmark"
_FILING_SECTIONS = {
    "item_1": ("Business", 3000),
    "item_1A": ("Risk factors", 3000),
    "item_7": ("Management's discussion and analysis", 6000),
}
_SHORTEST_FILING = 2000

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Corpus:
    columns: tuple[str, ...]  # a table that has all of these is this corpus
    optional: tuple[str, ...]
    document: Callable[[Row], tuple[str, str]]  # a row's id and text; no text if it has too little
    fetch: Callable[[], list[Path]]


def _paper(row: Row) -> tuple[str, str]:
    answered = [
        f"Question: {entry['question'].strip()}\nAnswer: {entry['answer'].strip()}"
        for entry in row["qa_pairs"] or []
        if entry["answer"].strip(" \n.").lower() not in ("yes", "no", "true", "false", "")
    ]
    heading = _labelled({"Title": row["title"], "Venue": row["venue"]})
    sections = {"Abstract": row["abstract"], "Questions and answers": "\n\n".join(answered[:10])}
    return _cell(row["id"]), _document(heading, sections)


def _abstract(row: Row) -> tuple[str, str]:
    sections = {
        "Abstract": "\n\n".join(row["context"]["contexts"]),
        "Conclusion": row["long_answer"],
    }
    return _cell(row["pubid"]), _document(_labelled({"Title": row["question"]}), sections)


def _filing(row: Row) -> tuple[str, str]:
    date = _cell(row["date"])[:10]
    heading = _labelled({"Company": row["company"], "Filed": date, "SIC code": row["sic"]})
    sections = {
        title: cut_at_sentence(_cell(row[column]), characters)
        for column, (title, characters) in _FILING_SECTIONS.items()
    }
    enough = sum(len(_cell(row[column])) for column in _FILING_SECTIONS) >= _SHORTEST_FILING
    return f"{_cell(row['cik'])}_{date}", _document(heading, sections) if enough else ""


def _cell(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _labelled(fields: Mapping[str, Any]) -> str:
    return "\n".join(f"{label}: {_cell(value)}" for label, value in fields.items() if _cell(value))


def _document(heading: str, sections: Mapping[str, Any]) -> str:
    body = [f"## {title}\n\n{_cell(text)}" for title, text in sections.items() if _cell(text)]
    return "\n\n".join([heading, *body]) if body else ""


def _fetch_rpc_bench() -> list[Path]:
    from http.client import HTTPException
    from urllib.request import urlopen

    from huggingface_hub import constants

    cache = Path(constants.HF_ASSETS_CACHE, "rankjudge", "rpc_bench")
    paths = [cache / "dev.json", cache / "test.json"]
    for path in filterfalse(Path.exists, paths):
        url = f"{RPC_BENCH_URL}/{path.name}"
        try:
            with urlopen(url, timeout=60) as reply:
                write_file(path, reply.read())
        except (OSError, HTTPException) as error:
            raise InputError(
                f"The ml corpus could not be fetched from {url} ({error}). "
                "A copy of that file works as DOCS too."
            ) from error
    return paths


def _on_hub(repo: str, pattern: str) -> Callable[[], list[Path]]:
    return lambda: data_files(HubDataset(repo).download([pattern]), [pattern])


CORPORA = {
    "ml": Corpus(("id", "title", "abstract", "qa_pairs"), ("venue",), _paper, _fetch_rpc_bench),
    "med": Corpus(
        ("pubid", "question", "context", "long_answer"),
        (),
        _abstract,
        _on_hub("qiaojin/PubMedQA", "pqa_labeled/*.parquet"),
    ),
    "fin": Corpus(
        ("cik", "company", "date", *_FILING_SECTIONS),
        ("sic",),
        _filing,
        _on_hub("jlohding/sp500-edgar-10k", "**/*.parquet"),
    ),
}
