"""The evaluation pairs, and the pairs on other documents that are left to train on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rankjudge.core.records import Item
from rankjudge.core.related import related
from rankjudge.core.text import digest
from rankjudge.judging.selection import sample_pairs
from rankjudge.probe.recipe import Recipe

FEWEST_TO_EVALUATE = 5


@dataclass(frozen=True)
class Split:
    evaluation: list[Item]
    rest: list[Item]
    documents: dict[str, int]  # by pair id
    method: str  # "audit" or "hold-out"
    description: str


def split_pairs(pairs: Sequence[Item], labels: Mapping[str, str], recipe: Recipe) -> Split:
    # One text under two ids would leak into the evaluation all the same.
    groups = related(pairs, (" ".join(pair.context.split()) for pair in pairs)).tolist()
    documents = {pair.item_id: group for pair, group in zip(pairs, groups, strict=True)}
    clean = [pair for pair in pairs if labels.get(pair.item_id) == "clean"]
    seeded = f"a hold-out of whole documents, stratified by failure type (seed {recipe.seed})"
    if len(clean) >= FEWEST_TO_EVALUATE:
        method, description, eligible = "audit", "the pairs audited as clean", clean
        held = {documents[pair.item_id] for pair in clean}
        if sum(document in held for document in documents.values()) > len(pairs) / 2:
            held = _hold_out(clean, documents, recipe)
            description += f" in {seeded}, as all of them would leave little to train on"
    else:
        reason = (
            f"only {len(clean)} pairs are audited as clean"
            if clean
            else "there is no audit in which a person found pairs clean"
        )
        method, description = "hold-out", f"{seeded}, as {reason}"
        eligible = [pair for pair in pairs if labels.get(pair.item_id, "clean") == "clean"]
        held = _hold_out(eligible, documents, recipe)
    evaluation = [pair for pair in eligible if documents[pair.item_id] in held]
    if recipe.max_evaluation and len(evaluation) > recipe.max_evaluation:
        description += f"; {recipe.max_evaluation} of its {len(evaluation)} pairs"
        evaluation = sample_pairs(evaluation, recipe.max_evaluation, recipe.seed)
    rest = [pair for pair in pairs if documents[pair.item_id] not in held]
    return Split(evaluation, rest, documents, method, description)


def _hold_out(eligible: Sequence[Item], documents: dict[str, int], recipe: Recipe) -> set[int]:
    """Add the document that best keeps the types in proportion, until the share is reached."""
    shuffled = sorted(eligible, key=lambda pair: digest([recipe.seed, pair.item_id]))
    rows: dict[int, int] = {}
    types = sorted({pair.label.failure_type or "" for pair in eligible})
    counts = np.zeros((len(eligible), len(types)))
    for pair in shuffled:
        row = rows.setdefault(documents[pair.item_id], len(rows))
        counts[row, types.index(pair.label.failure_type or "")] += 1
    counts, candidates = counts[: len(rows)], list(rows)
    shares = counts.sum(axis=0) / max(len(eligible), 1)
    sizes = Counter(documents.values())
    held: set[int] = set()
    taken, room = np.zeros(len(types)), recipe.holdout * len(documents)
    # One document always stays behind.
    while candidates and room > 0 and len(held) < len(sizes) - 1:
        if recipe.max_evaluation and taken.sum() >= recipe.max_evaluation:
            break
        after = taken + counts
        imbalance = np.square(after - after.sum(axis=1, keepdims=True) * shares).sum(axis=1)
        best = int(imbalance.round(9).argmin()) if held else 0
        document = candidates.pop(best)
        held.add(document)
        taken, room, counts = after[best], room - sizes[document], np.delete(counts, best, axis=0)
    return held
