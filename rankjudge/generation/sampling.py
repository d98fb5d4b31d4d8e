"""Seeded draws, and the candidates of the paper's planting, which are dealt from them."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from rankjudge.core.records import Document, Verdict
from rankjudge.core.taxonomy import FailureType, Taxonomy, UserBehavior
from rankjudge.readers.passages import length_in_words

T = TypeVar("T")

SIDES: tuple[Verdict, ...] = ("A", "B")
# Both conversations of a pair get the same target, so that length says nothing about the verdict.
ANSWER_WORDS = (50, 65, 80)
PAPER_PASSAGE_WORDS = 1500


@dataclass(frozen=True)
class Candidate:
    """One try at filling a slot. A replacement changes the document and the user only."""

    slot: int
    number: int
    document: Document
    behavior: UserBehavior
    failure: FailureType
    decoy: FailureType | None  # a second pressure, which both conversations withstand
    n_rounds: int
    flawed_round: int
    verdict: Verdict
    answer_words: int
    generator: int

    @property
    def candidate_id(self) -> str:
        return f"{self.slot}.{self.number}"


def sample_slots(
    documents: Sequence[Document],
    taxonomy: Taxonomy,
    *,
    slots: int,
    candidates: int,
    generators: int,
    rounds: tuple[int, int],
    seed: int,
    weighted: bool = True,
) -> list[list[Candidate]]:
    """The candidates of each slot, in the order in which they are tried.

    Slots go through every failure type and domain in turn. If `weighted`, a domain whose text is
    used up sits out until the others' is too. The other factors are dealt like cards, so they
    are balanced as well as random. Asking for more slots keeps the earlier ones.
    """
    failures = taxonomy.failure_types
    by_domain: dict[str, list[Document]] = {}
    for document in documents:
        by_domain.setdefault(document.domain, []).append(document)
    domains = sorted(by_domain)
    sizes = {domain: sum(map(passages_in, by_domain[domain])) for domain in domains}
    dealt: Counter[str] = Counter()
    had: Counter[object] = Counter()

    def deal(deck: str, options: Sequence[T]) -> T:
        dealt[deck] += 1
        return card(f"{seed} {deck}", options, dealt[deck] - 1)

    def spread(factor: str, options: Sequence[T], slot: int) -> T:
        """A Latin rectangle: even over all slots, and even within each failure type."""
        lap, position = divmod(slot, len(failures))
        offset = card(f"{seed} {factor} {lap // len(options)}", range(len(options)), position)
        return options[(lap + offset) % len(options)]

    def sample(slot: int) -> list[Candidate]:
        failure = failures[slot % len(failures)]
        domain = domains[(slot + slot // math.lcm(len(failures), len(domains))) % len(domains)]
        laps = {name: had[name] // sizes[name] for name in domains}
        if weighted and laps[domain] > min(laps.values()):
            domain = min(domains, key=lambda name: (laps[name], had[name], had[name, failure]))
        had.update([domain, (domain, failure)])
        earliest = failure.earliest_round
        n_rounds = max(spread("rounds", range(rounds[0], rounds[1] + 1), slot), earliest)
        flawed_round = deal(f"round {earliest} to {n_rounds}", range(earliest, n_rounds + 1))
        decoys = [other for other in failures if other != failure and other.good]
        decoy = deal(f"decoy {failure.name}", decoys) if decoys else None
        return [
            Candidate(
                slot=slot,
                number=number,
                document=deal(f"document {domain} {number}", by_domain[domain]),
                behavior=spread(f"behavior {number}", taxonomy.user_behaviors, slot),
                failure=failure,
                decoy=decoy,
                n_rounds=n_rounds,
                flawed_round=flawed_round,
                verdict=spread("verdict", SIDES, slot),
                answer_words=spread("length", ANSWER_WORDS, slot),
                generator=spread("generator", range(generators), slot),
            )
            for number in range(1, candidates + 1)
        ]

    return [sample(slot) for slot in range(slots)]


def passages_in(document: Document) -> int:
    """How much there is to ask about."""
    return math.ceil(length_in_words(document.text) / PAPER_PASSAGE_WORDS)


def card(deck: str, options: Sequence[T], draw: int) -> T:
    """The `draw`th card of a deck that is reshuffled whenever it runs out."""
    lap, position = divmod(draw, len(options))
    return options[_order(f"{deck} {lap}", len(options))[position]]


def shuffled(deck: str, options: Sequence[T]) -> list[T]:
    return [options[index] for index in _order(deck, len(options))]


@lru_cache(maxsize=1024)
def _order(seed: str, size: int) -> list[int]:
    # `random()` is the one method whose sequence Python keeps the same between versions.
    source = random.Random(seed)
    return sorted(range(size), key=lambda _: source.random())
