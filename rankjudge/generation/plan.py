"""`plan.json`: a folder's planting, and which document and types each of its bases was given.

A plan only grows. A slot rests while its document is absent, and new slots make up the number,
so a change to one document never moves the pairs on another.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from rankjudge.core.errors import InputError
from rankjudge.core.records import Document
from rankjudge.core.taxonomy import FailureType
from rankjudge.core.text import digest
from rankjudge.generation.jobs import Settings
from rankjudge.generation.sampling import passages_in, shuffled
from rankjudge.readers.files import read_text, write_file
from rankjudge.readers.passages import length_in_words
from rankjudge.readers.runs import RunFolder

Planting = Literal["mirrored", "paper"]
_WORDS_FOR_A_PAIR = 250  # a domain with this much for each of its pairs gets an equal share


@dataclass(frozen=True)
class Slot:
    number: int
    document: Document
    spare: Document  # for when no base on `document` will do
    failures: list[FailureType]
    wanted: int  # how many of `failures` the build needs


class _Entry(BaseModel):
    document: str  # a hash of its text, which outlasts renaming and renumbering
    spare: str
    types: list[str]


class BuildPlan(BaseModel):
    planting: Planting = "mirrored"
    # A folder that was begun without a plan dealt its pairs evenly over the domains and read
    # dependency folders. It must go on so, or it would pay for other candidates.
    unweighted: bool = False
    slots: dict[str, list[_Entry]] = {}  # by a hash of the settings that shaped them

    @classmethod
    def of(cls, run: RunFolder) -> "BuildPlan":
        if (path := _path(run)).exists():
            try:
                return cls.model_validate_json(read_text(path))
            except ValidationError as error:
                raise InputError(
                    f"{path} is not the plan of a build; choose another --out."
                ) from error
        if (built := run.record().get("build")) and "planting" in built:
            return cls(planting=built["planting"])
        interrupted = (run.path / "replies.sqlite").exists() and not any(run.path.glob("taxonomy*"))
        return cls(planting="paper", unweighted=True) if built or interrupted else cls()

    def save(self, run: RunFolder) -> None:
        write_file(_path(run), self.model_dump_json().encode())

    def fill(self, documents: Sequence[Document], twins: int, settings: Settings) -> list[Slot]:
        """The slots for so many twins: the earlier ones that still have a document, then new."""
        failures = {failure.name: failure for failure in settings.taxonomy.failure_types}
        size = min(settings.pairs_per_base // 2, len(failures))
        entries = self.slots.setdefault(digest([settings.seed, size, *failures])[:12], [])
        present = {_mark(document): document for document in documents}
        dealer = _Dealer(documents, 2 * twins, settings.seed)
        slots: list[Slot] = []
        number = 0
        while twins:
            if number == len(entries):
                entries.append(dealer.deal(number, [*failures], min(size, twins)))
            entry = entries[number]
            if document := present.get(entry.document):
                dealer.count(document, entry.types)
                chosen = [failures[name] for name in entry.types]
                spare = present.get(entry.spare, document)
                slots.append(Slot(number, document, spare, chosen, min(len(chosen), twins)))
                twins -= slots[-1].wanted
            number += 1
        return slots


class _Dealer:
    """Gives each new slot the domain, document and types that have had least so far."""

    def __init__(self, documents: Sequence[Document], pairs: int, seed: int) -> None:
        self._seed = seed
        self._documents: dict[str, list[Document]] = defaultdict(list)
        for document in sorted(documents, key=lambda d: digest([seed, d.document_id, d.passage])):
            self._documents[document.domain].append(document)
        enough = _WORDS_FOR_A_PAIR * pairs / len(self._documents)
        self._weights = {
            domain: min(enough, sum(length_in_words(document.text) for document in its))
            for domain, its in sorted(self._documents.items())
        }
        self._had: Counter[object] = Counter()

    def count(self, document: Document, types: Sequence[str]) -> None:
        self._had[document] += 1
        for name in types:
            self._had.update([document.domain, (name,), (name, document.domain), (name, document)])

    def deal(self, number: int, names: Sequence[str], size: int) -> _Entry:
        had = self._had
        domain = min(self._weights, key=lambda name: (had[name] + size / 2) / self._weights[name])
        front = self._documents[domain][: had[domain] + 2]  # two of these are unused, if any are
        document, *spare = sorted(front, key=self._use)
        types = sorted(
            shuffled(f"{self._seed} types {number}", names),
            key=lambda name: (had[name,], had[name, domain], had[name, document]),
        )
        return _Entry(
            document=_mark(document), spare=_mark([*spare, document][0]), types=types[:size]
        )

    def _use(self, document: Document) -> tuple[int, int]:
        """A long document serves once for each passage's worth before a short one serves again."""
        bases = self._had[document]
        return bases and bases // passages_in(document), bases


def _mark(document: Document) -> str:
    return digest(document.text)[:16]


def _path(run: RunFolder) -> Path:
    return run.path / "plan.json"
