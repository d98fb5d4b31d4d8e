"""Accuracies on the evaluation pairs, and paired tests of their differences."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from rankjudge.probe.plan import CONTROL, EASIEST, HARDEST, UNTUNED, Plan
from rankjudge.rating.arrays import Floats, Indices
from rankjudge.rating.estimates import paired, share
from rankjudge.rating.intervals import LEVEL

METRICS = {"joint": "correct", "type": "correct_type"}


def summarise(plan: Plan, matches: Mapping[str, pa.Table]) -> dict[str, Any]:
    """`matches` has a table for each arm. Only pairs on which all of them were scored count."""
    pair_ids = [pair.item_id for pair in plan.split.evaluation]
    bands = list(dict.fromkeys(arm.band for arm in plan.arms))

    def credit(band: str, column: str) -> Floats:
        """Seeds by pairs."""
        tables = [matches[arm.name] for arm in plan.arms if arm.band == band]
        rows = [
            dict(zip(t["pair_id"].to_pylist(), t[column].to_pylist(), strict=True)) for t in tables
        ]
        return np.array([[row.get(pair_id) for pair_id in pair_ids] for row in rows], dtype=float)

    scored = ~np.isnan(np.vstack([credit(band, "correct") for band in bands])).any(axis=0)
    summary = {"complete": bool(scored.all()), "scored": int(scored.sum())}
    if not scored.any():
        conclusion = "No evaluation pair was scored for every model."
        return summary | {"results": [], "comparisons": [], "conclusion": conclusion}
    earned = {
        band: {metric: credit(band, column)[:, scored] for metric, column in METRICS.items()}
        for band in bands
    }
    documents = np.array([plan.split.documents[pair_id] for pair_id in pair_ids])[scored]
    contrasts = [(EASIEST, HARDEST), *((band, UNTUNED) for band in plan.bands)]
    if CONTROL in bands:
        contrasts.append((EASIEST, CONTROL))
    # The conclusion rests on the planned tests alone. The others share one 5% among them.
    planned = {(HARDEST, "joint"), (CONTROL, "joint")}
    others = sum((other, metric) not in planned for _, other in contrasts for metric in METRICS)
    comparisons = [
        {"band": band, "against": other, "metric": metric}
        | compare(
            earned[band][metric],
            earned[other][metric],
            documents,
            1 if (other, metric) in planned else others,
        )
        for band, other in contrasts
        for metric in METRICS
    ]
    results = [
        {"band": band} | {metric: _accuracy(earned[band][metric], documents) for metric in METRICS}
        for band in bands
    ]
    return summary | {
        "results": results,
        "comparisons": comparisons,
        "significant": comparisons[0]["significant"],
        "conclusion": _conclusion(comparisons),
    }


def _accuracy(earned: Floats, documents: Indices) -> dict[str, Any]:
    """Further seeds answer the same pairs again, so they do not narrow the interval."""
    found, by_seed = share(earned.mean(axis=0), documents), earned.mean(axis=1).tolist()
    return {"accuracy": found.value, "low": found.low, "high": found.high, "by_seed": by_seed}


def compare(first: Floats, second: Floats, documents: Indices, claims: int = 1) -> dict[str, Any]:
    """A paired test of credit laid out as seeds by pairs, as one of so many `claims`.

    It treats the adapters as given, so a significant difference must also hold in every seed.
    """
    gains = first - second
    p_value = paired(gains.mean(axis=0), documents, claims=claims).p_value
    seeds_agree = bool((np.sign(gains.sum(axis=1)) == np.sign(gains.sum())).all())
    return {
        "difference": float(gains.mean()),
        "p_value": p_value,
        "seeds_agree": seeds_agree,
        "significant": p_value < LEVEL and seeds_agree,
    }


def _conclusion(comparisons: list[dict[str, Any]]) -> str:
    def finding(row: dict[str, Any]) -> str:
        verdict = "significant" if row["significant"] else "not significant"
        if row["p_value"] < LEVEL and not row["seeds_agree"]:
            verdict += ", as the seeds disagree"
        return f"{100 * row['difference']:+.1f} points, p = {row['p_value']:.2g}: {verdict}."

    text = f"Joint accuracy, easiest band minus hardest: {finding(comparisons[0])}"
    for row in comparisons:
        if (row["against"], row["metric"]) == (CONTROL, "joint"):
            text += f" Easiest band minus its corrupted copy: {finding(row)}"
            if not (row["significant"] and row["difference"] > 0):
                text += " The probe did not detect planted noise, so it cannot rule noise out."
    return text
