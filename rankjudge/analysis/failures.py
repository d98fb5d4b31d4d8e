"""Where judges go wrong, over all scored pairs."""

import numpy as np
import pyarrow as pa

from rankjudge.analysis.study import Codes, Study, Unavailable, sums_by, table_of
from rankjudge.rating.estimates import share

_UNTYPED = "(no type)"
_NO_TYPES = "No scored match here has both a true and a predicted failure type."


def accuracy_by_type(study: Study) -> pa.Table:
    types, of_pair = study.of_pair("label_type")
    earned = sums_by(of_pair, len(types), np.nan_to_num(study.credit))
    scored = sums_by(of_pair, len(types), ~np.isnan(study.credit))
    rows = [
        {"judge": judge, "failure_type": name, "accuracy": right / count, "scored": int(count)}
        for judge, column in study.ranked.items()
        for name, right, count in zip(types, earned[:, column], scored[:, column], strict=True)
        if count
    ]
    return table_of(rows, "No scored match here has a failure type.")


def weakest_types(study: Study, judge: str) -> pa.Table:
    """One judge's accuracy on each failure type, weakest first, beside the panel's."""
    types, of_pair = study.of_pair("label_type")
    column = study.column_of(judge)
    own, rows = study.credit[:, column], []
    panel = study.once(
        ("panel", study.ratings.criterion, study.domain),
        lambda: np.ma.masked_invalid(study.credit).mean(axis=1).filled(0),
    )
    for index, name in enumerate(types):
        if (pairs := (of_pair == index) & ~np.isnan(own)).any():
            found = share(own[pairs], study.clusters[pairs])
            rows.append(
                {"failure_type": name, "accuracy": found.value, "scored": int(pairs.sum())}
                | {"low": found.low, "high": found.high, "panel_accuracy": panel[pairs].mean()}
            )
    return table_of(rows, f"{judge} has no scored match with a failure type.").sort_by("accuracy")


def class_bias(study: Study) -> pa.Table:
    """Predicted minus true share of each type, in points, where the judge named a type."""
    types, true, named = _types(study)
    rows = []
    for judge, column in study.ranked.items():
        counts = _confusion(true, named[:, column], len(types))
        if total := counts.sum():
            shares = zip(types, counts.sum(axis=0) / total, counts.sum(axis=1) / total, strict=True)
            rows += [
                {"judge": judge, "failure_type": name, "bias_points": 100 * (said - actual)}
                | {"predicted_share": said, "true_share": actual}
                for name, said, actual in shares
            ]
    return table_of(rows, _NO_TYPES)


def confusion(study: Study, judge: str) -> pa.Table:
    """For each true type, the share of one judge's answers that named each type."""
    column = study.column_of(judge)
    types, true, named = _types(study)
    counts = _confusion(true, named[:, column], len(types))
    rows = [
        {"true_type": name, "predicted_type": said, "count": int(n), "share": n / row.sum()}
        for name, row in zip(types, counts, strict=True)
        if row.sum()
        for said, n in zip(types, row, strict=True)
    ]
    return table_of(rows, f"{judge} named no failure type.")


def head_to_head(study: Study, judge: str, other: str) -> pa.Table:
    """On the pairs that both were scored on, the credit that each earned and the other did not."""
    first, second = (study.credit[:, study.column_of(name)] for name in (judge, other))
    if judge == other:
        raise Unavailable("A head to head takes two different judges.")
    both = np.minimum(first, second)
    parts = np.column_stack([first - both, second - both, both, 1 - np.maximum(first, second)])
    by = "label_type" if study.results.knows("label_type") else "domain"
    names, of_pair = study.of_pair(by) if study.results.knows(by) else (["all"], np.int32(0))
    names, of_pair = [*names, _UNTYPED], np.where(of_pair < 0, len(names), of_pair)
    totals = sums_by(np.where(np.isnan(both), -1, of_pair), len(names), parts)
    rows = [
        {"group": name, "judge": judge, "other": other, "pairs": round(total.sum())}
        | {"by": by if study.results.knows(by) and name != _UNTYPED else None}
        | dict(zip(("only_judge", "only_other", "both", "neither"), total, strict=True))
        for name, total in zip(names, totals, strict=True)
        if total.sum()
    ]
    return table_of(rows, f"{judge} and {other} share no scored pair.")


def _types(study: Study) -> tuple[list[str], Codes, Codes]:
    """Types that no pair has are pooled, so that a judge's inventions cannot flood a chart."""
    study.require("label_type", "failure_type")
    types, true = study.of_pair("label_type")
    said, (named,) = study.codes("failure_type")
    position = [types.index(name) if name in types else len(types) for name in said]
    named = np.array([*position, -1], np.int32)[named]
    return [*types, *(["(other)"] if len(types) in position else [])], true, named


def _confusion(true: Codes, named: Codes, size: int) -> np.ndarray:
    known = (true >= 0) & (named >= 0)
    return np.bincount(true[known] * size + named[known], minlength=size**2).reshape(size, size)
