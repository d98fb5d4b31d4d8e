"""Preferences that have nothing to do with quality: for a position, or for one's own writing."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from rankjudge.analysis.study import Study, Unavailable, sums_by, table_of
from rankjudge.models.names import model_key
from rankjudge.rating.arrays import Flags, Floats
from rankjudge.rating.estimates import gap, paired
from rankjudge.rating.fit import fit
from rankjudge.rating.intervals import t_reach


def position_outcomes(lean: Floats, parsed: Flags) -> dict[str, Flags]:
    """Of matches played in both orders. `lean` is positive where what came first won more often."""
    return {
        "consistent": parsed & (lean == 0),
        "favours_first": parsed & (lean > 0),
        "favours_second": parsed & (lean < 0),
        "unparsed": ~parsed,
    }


def position_bias(study: Study) -> pa.Table:
    """`lean_points`: accuracy when the better conversation comes first, minus when it is second.

    This holds however the labels are split between the sides. A judge that saw both orders also
    gets its shares of consistent verdicts, of following the position, and of unparsed replies.
    `significant` holds over all the judges at 5%.
    """
    study.require("verdict", "label_verdict")
    names, (label, verdict, swapped) = study.codes("label_verdict", "verdict", "verdict_swapped")
    a, b = (names.index(side) if side in names else -2 for side in "AB")
    _, (status_swapped,) = study.codes("status_swapped")
    protocols, rows = study.of_judge("protocol"), []
    for judge, column in study.ranked.items():
        better, first, second = label[:, column], verdict[:, column], swapped[:, column]
        # +1 for choosing what was shown first, -1 for what was shown second.
        leans = (first == a) * 1.0 - (first == b), (second == b) * 1.0 - (second == a)
        both = (first >= 0) & (second >= 0)
        lean = (leans[0] + leans[1]) / 2 if both.any() else leans[0]
        used = both if both.any() else (first >= 0) & (better >= 0)
        comes_first, clusters = better[used] == a, study.clusters[used]
        fewest = used.sum() if both.any() else min(comes_first.sum(), (~comes_first).sum())
        if protocols[column] == "pointwise" or fewest < 2:
            continue
        right = np.where(comes_first, lean[used], -lean[used]) / 2
        found, strict = (
            paired(lean[used], clusters, claims=claims)
            if both.any()
            else gap(right, comes_first, clusters, claims)
            for claims in (1, len(study.ranked))
        )
        low, high = 100 * max(found.low, -1), 100 * min(found.high, 1)
        tried = (both | (status_swapped[:, column] >= 0)) & ~np.isnan(study.credit[:, column])
        outcomes = position_outcomes(lean, both)
        rows.append(
            {"judge": judge, "lean_points": 100 * found.value, "low": low, "high": high}
            | {"ci95": max(100 * found.value - low, high - 100 * found.value)}
            | {"significant": strict.sign != 0, "pairs": int(used.sum())}
            | {name: met[tried].mean() if tried.any() else None for name, met in outcomes.items()}
        )
    return table_of(rows, "No pairwise judge saw the better conversation in both positions.")


def self_preference(study: Study) -> pa.Table:
    """Each judge's Elo on one generator's pairs, minus its Elo on the other generators' pairs.

    Both fits are centred on the same judges, so easier pairs give nobody an advantage.
    `significant` holds at 5% over the rows of judges on their own model's pairs, or over the rest.
    """
    generators, of_pair = study.of_pair("generator")
    if np.count_nonzero(sums_by(of_pair, len(generators), study.kept)) < 2:
        raise Unavailable("Self-preference takes rated pairs from at least two generators.")
    models = study.of_judge("model")
    rows: list[dict[str, Any]] = []
    for index, generator in enumerate(generators):
        parts = study.kept & [of_pair == index, (of_pair != index) & (of_pair >= 0)]
        on, off = (fit(study.credit[p], study.method, clusters=study.clusters[p]) for p in parts)
        if not on.groups or not off.groups:
            continue
        shared = np.intersect1d(on.groups[0], off.groups[0])
        for judge, column in study.ranked.items():
            if column not in shared or len(shared) < 2:
                continue
            contrast = np.where(shared == column, 1, -1 / (len(shared) - 1))
            covariance = (on.covariance + off.covariance)[np.ix_(shared, shared)]
            aliases = {model_key(name) for name in (judge, models[column]) if name}
            rows.append(
                {"judge": judge, "generator": generator, "own": model_key(generator) in aliases}
                | {"elo_gain": contrast @ (on.elo - off.elo)[shared]}
                | {"error": math.sqrt(abs(float(contrast @ covariance @ contrast)))}
                | {"freedom": min(on.freedom[column], off.freedom[column], 1e6)}
                | {"rank_on": 1 + int((on.elo[shared] > on.elo[column]).sum())}
                | {"rank_elsewhere": 1 + int((off.elo[shared] > off.elo[column]).sum())}
            )
    family = Counter(row["own"] for row in rows)
    for row in rows:
        error, freedom = row.pop("error"), float(row.pop("freedom"))
        row["ci95"] = error * t_reach(freedom)
        row["significant"] = abs(row["elo_gain"]) > error * t_reach(freedom, family[row["own"]])
    return table_of(rows, "No two judges are rated on the pairs of two generators.")
