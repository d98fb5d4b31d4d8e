"""What each pair will be. Every draw depends on the seed and the slot's number alone."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from rankjudge.core.records import Document, Verdict
from rankjudge.core.taxonomy import FailureType, Taxonomy, UserBehavior

T = TypeVar("T")

SIDES: tuple[Verdict, ...] = ("A", "B")
# Both conversations of a pair get the same target, so that length says nothing about the verdict.
ANSWER_WORDS = (50, 65, 80)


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
) -> list[list[Candidate]]:
    """The candidates of each slot, in the order in which they are tried.

    Slots go through every failure type and domain in turn. The other factors are dealt like
    cards, so they are balanced as well as random. Asking for more slots keeps the earlier ones.
    """
    failures = taxonomy.failure_types
    by_domain: dict[str, list[Document]] = {}
    for document in documents:
        by_domain.setdefault(document.domain, []).append(document)
    domains = sorted(by_domain)
    dealt: Counter[str] = Counter()

    def deal(deck: str, options: Sequence[T]) -> T:
        dealt[deck] += 1
        return options[_card(f"{seed} {deck}", len(options), dealt[deck] - 1)]

    def spread(factor: str, options: Sequence[T], slot: int) -> T:
        """A Latin rectangle: even over all slots, and even within each failure type."""
        lap, position = divmod(slot, len(failures))
        offset = _card(f"{seed} {factor} {lap // len(options)}", len(options), position)
        return options[(lap + offset) % len(options)]

    def sample(slot: int) -> list[Candidate]:
        failure = failures[slot % len(failures)]
        domain = domains[(slot + slot // math.lcm(len(failures), len(domains))) % len(domains)]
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


def _card(deck: str, size: int, draw: int) -> int:
    """The `draw`th card of a deck that is reshuffled whenever it runs out."""
    return _shuffled(f"{deck} {draw // size}", size)[draw % size]


@lru_cache(maxsize=1024)
def _shuffled(seed: str, size: int) -> list[int]:
    # `random()` is the one method whose sequence Python keeps the same between versions.
    source = random.Random(seed)
    return sorted(range(size), key=lambda _: source.random())
