"""Matches of scripted judges whose mistakes are known."""

import numpy as np
import pyarrow as pa

from rankjudge.core.records import MATCH_SCHEMA, matches_table
from rankjudge.core.scoring import award_credit


def table(rows, **columns):
    """A scored matches table from columns, or single values for whole columns. NaN is null."""
    columns = {"pair_id": [f"c{n:04}" for n in range(rows)], "status": "ok"} | columns

    def cells(name, values):
        kind = MATCH_SCHEMA.field(name).type
        if np.ndim(values) == 0:
            return pa.repeat(pa.scalar(values, kind), rows)
        return pa.array(values, from_pandas=True).cast(kind)

    return award_credit(matches_table({name: cells(name, v) for name, v in columns.items()}))


def singles(judge, sound, **columns):
    return table(len(sound), judge=judge, label_passed=sound, protocol="pass-fail", **columns)


def labels(flawed, sound):
    return np.arange(flawed + sound) >= flawed


def erring(judge, flawed, sound, misses=0, false_alarms=0, **columns):
    """The flawed conversations come first, and the first of each kind are the mistakes."""
    passed = np.append(np.arange(flawed) < misses, np.arange(sound) >= false_alarms)
    return singles(judge, labels(flawed, sound), passed=passed, **columns)


def with_status(judge, status, rows, flawed, sound, **mistakes):
    """As `erring`, with no answer in these rows."""
    passed = np.asarray(erring(judge, flawed, sound, **mistakes)["passed"]).copy()
    passed[rows] = np.nan
    statuses = np.where(np.isnan(passed), status, "ok")
    return singles(judge, labels(flawed, sound), passed=passed, status=statuses)


def planted(judge, good_score, bad_score, good_passed=None, bad_passed=None, **columns):
    """Planted pairs judged one conversation at a time, with the right round and type."""
    rows = len(good_score)
    a_is_good = np.arange(rows) % 2 == 0
    sides = {}
    for name, good, bad in (("score", good_score, bad_score), ("passed", good_passed, bad_passed)):
        if good is not None:
            sides[f"{name}_a"] = np.where(a_is_good, good, bad)
            sides[f"{name}_b"] = np.where(a_is_good, bad, good)
    lead = np.sign(sides["score_a"] - sides["score_b"]).astype(int)
    diagnosis = {"flawed_round": 2, "failure_type": "evasion", "protocol": "pointwise"}
    label = {"label_round": 2, "label_type": "evasion", "n_rounds": 3}
    return table(
        rows,
        judge=judge,
        verdict=np.array(["tie", "A", "B"])[lead],
        label_verdict=np.where(a_is_good, "A", "B"),
        **sides | diagnosis | label | columns,
    )


def together(*tables):
    return pa.concat_tables(tables)
