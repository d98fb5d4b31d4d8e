"""What a card says of the audit, of the best judge's mistakes and of the difficulty bands."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from rankjudge.core.records import Item
from rankjudge.leaderboard import Ratings
from rankjudge.rating.curation import in_bands
from rankjudge.rating.estimates import Estimate, share
from rankjudge.readers.audit_labels import AUDIT_SAMPLE, EXCLUDED, RANDOM
from rankjudge.release.contents import Contents
from rankjudge.release.shortcuts import type_titles

NEAR_CEILING = 0.95
_LONG_ROUNDS = 12
_SMALLEST_GROUP = 10
_WEAKEST = 6
_FEWEST_FOR_BANDS = 50


def label_errors(contents: Contents) -> dict[str, Any] | None:
    """Suspect items are no sample: they add their own errors, and the random ones the rest."""
    labels, samples = contents.labels, contents.audit[AUDIT_SAMPLE]
    if not (drawn := [item for item in contents.items if samples.get(item.item_id) == RANDOM]):
        return None
    unread = len(contents.items) - len(labels)

    def estimate(*kinds: str) -> Estimate:
        seen = sum(label in kinds for label in labels.values())
        rate = share([labels[i.item_id] in kinds for i in drawn], [i.cluster for i in drawn])
        ends = rate.value, rate.low, rate.high
        return Estimate(*((seen + unread * end) / len(contents.items) for end in ends))

    return {
        "wrong": estimate("noise"),
        "doubtful": estimate(*EXCLUDED),
        "drawn": len(drawn),
        "chosen": len(labels) - len(drawn),
        "reasons": sorted(set(samples.values()) - {RANDOM}),
        "unread": unread,
    }


def best_judge(contents: Contents, ratings: Ratings) -> dict[str, Any] | None:
    """The first on the board among the judges that were scored on the most items."""
    row = max(ratings.judges, key=lambda row: row.scored)
    if row.scored < _SMALLEST_GROUP:
        return None
    earned = _credit(ratings, row.judge)
    items = [item for item in contents.items if item.item_id in earned]

    def right(group: list[Item]) -> Estimate:
        return share([earned[item.item_id] for item in group], [item.cluster for item in group])

    groups = defaultdict(list)
    for item, title in zip(items, type_titles(items), strict=True):
        length = f"{_LONG_ROUNDS} or more" if item.n_rounds >= _LONG_ROUNDS else None
        traits = {"type": title, "domain": item.domain, "language": item.language}
        for trait, value in (traits | {"edited": item.edited, "rounds": length}).items():
            if value:
                groups[f"{trait}: {value}"].append(item)
    overall = right(items)
    rows = [(name, len(g), right(g)) for name, g in groups.items() if len(g) >= _SMALLEST_GROUP]
    weaker = [one for one in rows if one[2].value < overall.value - 1e-9]
    return {
        "judge": row.judge,
        "scored": len(items),
        "overall": overall,
        "near_ceiling": overall.value >= NEAR_CEILING,
        "weakest": sorted(weaker, key=lambda one: (one[2].value, one[0]))[:_WEAKEST],
    }


def bands(contents: Contents, ratings: Ratings) -> list[dict[str, Any]]:
    """The probe's bands over all the planted pairs that have an Elo."""
    planted = [item for item in contents.items if item.is_pair and item.label.failure_type]
    titles = dict(zip((item.item_id for item in planted), type_titles(planted), strict=True))
    elo = {
        row["pair_id"]: round(row["elo"], 2)
        for row in ratings.pairs
        if row["elo"] is not None and row["pair_id"] in titles
    }
    if len(elo) < _FEWEST_FOR_BANDS:
        return []
    earned = {row.judge: _credit(ratings, row.judge) for row in ratings.judges}

    def described(name: str, ids: list[str]) -> dict[str, Any]:
        asked = {judge: [own[i] for i in ids if i in own] for judge, own in earned.items()}
        types = Counter(sorted(titles[i] for i in ids)).most_common(2)
        return {
            "name": name,
            "pairs": len(ids),
            "low": elo[ids[-1]],
            "high": elo[ids[0]],
            "distinct": len(set(elo.values())),
            "types": [f"{title} {count / len(ids):.0%}" for title, count in types],
            "accuracy": {judge: np.mean(own) if own else None for judge, own in asked.items()},
        }

    return [described(*band) for band in in_bands(sorted(elo, key=lambda i: (-elo[i], i))).items()]


def _credit(ratings: Ratings, judge: str) -> dict[str, float]:
    results = ratings.results
    pairs, earned = ratings.sheet.columns[results.judges.index(judge)]
    return {results.pair_ids[p]: e for p, e in zip(pairs.tolist(), earned.tolist(), strict=True)}
