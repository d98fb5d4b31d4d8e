"""Choosing a few items that still cover the failure types and domains."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rankjudge.core.records import Item
from rankjudge.core.text import digest


def sample_pairs(items: Sequence[Item], limit: int, seed: int) -> list[Item]:
    """Take from each type and domain in turn. A larger limit keeps the items of a smaller one."""
    types = {name: at for at, name in enumerate(sorted(set(map(_stratum, items))))}
    domains = {name: at for at, name in enumerate(sorted({item.domain for item in items}))}
    taken: Counter[tuple[int, int]] = Counter()
    turns = {}
    for item in sorted(items, key=lambda item: digest([seed, item.item_id])):
        kind, domain = cell = types[_stratum(item)], domains[item.domain]
        taken[cell] += 1
        # Along diagonals, so that the first few already differ in both type and domain.
        turns[item.item_id] = (taken[cell], (domain - kind) % len(domains), kind)
    return sorted(items, key=lambda item: turns[item.item_id])[:limit]


def _stratum(item: Item) -> str:
    """Singles are drawn whatever their label, so that a sample keeps the log's failure rate."""
    return (item.is_pair and item.label.failure_type) or ""


def sample_with_twins(items: Sequence[Item], limit: int | None, seed: int) -> list[Item]:
    """The same, with each pair followed by its twin. Only an odd limit parts the last two."""
    if not limit:
        return list(items)
    twins = defaultdict(list)
    for item in sorted(items, key=lambda item: item.item_id):
        twins[item.twin_id or item.item_id].append(item)
    firsts = sample_pairs([both[0] for both in twins.values()], limit, seed)
    return [item for first in firsts for item in twins[first.twin_id or first.item_id]][:limit]
