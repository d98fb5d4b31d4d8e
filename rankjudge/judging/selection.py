"""Choosing a few pairs that still cover the failure types and domains."""

from collections import Counter
from collections.abc import Sequence

from rankjudge.core.records import Pair
from rankjudge.core.text import digest


def sample_pairs(pairs: Sequence[Pair], limit: int, seed: int) -> list[Pair]:
    """Take from each type and domain in turn. A larger limit keeps the pairs of a smaller one."""
    types = {name: at for at, name in enumerate(sorted({pair.failure_type for pair in pairs}))}
    domains = {name: at for at, name in enumerate(sorted({pair.domain for pair in pairs}))}
    taken: Counter[tuple[int, int]] = Counter()
    turns = {}
    for pair in sorted(pairs, key=lambda pair: digest([seed, pair.pair_id])):
        kind, domain = cell = types[pair.failure_type], domains[pair.domain]
        taken[cell] += 1
        # Along diagonals, so that the first few already differ in both type and domain.
        turns[pair.pair_id] = (taken[cell], (domain - kind) % len(domains), kind)
    return sorted(pairs, key=lambda pair: turns[pair.pair_id])[:limit]
