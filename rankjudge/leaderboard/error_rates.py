"""A judge as a gate: the flawed conversations that it misses, and the sound ones that it flags."""

from typing import Any

import numpy as np
import pyarrow as pa

from rankjudge.leaderboard.decisions import Decisions
from rankjudge.rating.arrays import Floats
from rankjudge.rating.detection import auc, balanced_accuracy, error_curve
from rankjudge.rating.estimates import Estimate, share
from rankjudge.readers.cells import coded

Row = dict[str, Any]

ONE_ANSWER = 0.9  # an error rate from which a judge is taken to answer alike whatever it sees
ONE_ANSWER_FLAGS = ("flags_everything", "flags_nothing")
_NO_GATE = "so it is useless as a gate and never ranks first."
REASONS = {
    "flags_everything": f"It flags nine in ten sound conversations or more, {_NO_GATE}",
    "flags_nothing": f"It misses nine in ten flawed conversations or more, {_NO_GATE}",
    "wrong_way": (
        "It rates flawed conversations above sound ones, and is scored as it answered. "
        "If its high score or true means a flaw, give it as '{model: MODEL, higher: worse}'. If "
        "it is your label that is true for a flaw, read it with --column passed=NAME==false."
    ),
    "held_out_threshold": (
        "It states no threshold, so each conversation is decided by the threshold that did best "
        "on other documents."
    ),
    "no_threshold": (
        "It states no threshold, and choosing one takes flawed and sound conversations from two "
        "documents or more each. Set `threshold`."
    ),
}
THIRDS = ("early", "middle", "late")
_CURVE_POINTS = 200


def error_rates(decisions: Decisions) -> Row:
    """The figures that its labels allow, under the names of `Standing`'s fields, and `flags`."""
    figures = _rates(decisions)
    if (ranked := decisions.ranked()).has_both_labels and np.isfinite(ranked.score).any():
        figures |= with_interval("auc", auc(ranked.score, ranked.flawed, ranked.document))
    if decisions.stated is not None:
        figures["threshold"] = decisions.stated
    elif decisions.suggested:
        figures |= with_interval("threshold", decisions.suggested)
    return figures | {"flags": gate_flags(decisions)}


def breakdown(decisions: Decisions, table: pa.Table) -> Row:
    """What does not fit in a row of the board."""
    return {
        "suggested": suggestion(decisions),
        "curve": curve(decisions),
        "misses_by_type": misses_by_type(decisions, table),
        "misses_by_position": misses_by_position(decisions, table),
    }


def with_interval(name: str, estimate: Estimate) -> Row:
    return {name: estimate.value, f"{name}_interval": (estimate.low, estimate.high)}


def suggestion(decisions: Decisions) -> Row | None:
    """The best threshold, with the rates that choosing one gives on documents that had no say."""
    tried = decisions if decisions.held_out else decisions.with_suggested_threshold()
    if tried is None or tried.suggested is None:
        return None
    return with_interval("threshold", tried.suggested) | _rates(tried)


def curve(decisions: Decisions) -> list[Row]:
    """Misses against false alarms as the threshold moves. Unreadable replies stay wrong."""
    labelled = decisions.ranked()
    known = labelled.only(~labelled.unreadable)
    if not known.has_both_labels:
        return []
    thresholds, *rates = error_curve(known.score, known.flawed)
    misses, alarms = (
        rate + (1 - rate) * labelled.unreadable[part].mean()
        for rate, part in zip(rates, (labelled.flawed, ~labelled.flawed), strict=True)
    )
    shown = np.unique(np.linspace(0, len(thresholds) - 1, _CURVE_POINTS).astype(int))
    points = np.column_stack([thresholds * decisions.direction, misses, alarms])[shown]
    names = ("threshold", "miss_rate", "false_alarm_rate")
    return [dict(zip(names, point, strict=True)) for point in points.tolist()]


def misses_by_type(decisions: Decisions, table: pa.Table) -> list[Row]:
    """Most missed first."""
    flaws = decisions.scored.only(decisions.scored.flawed)
    types = coded(table["label_type"].take(flaws.row))
    rows = _misses_by(flaws, "failure_type", types.names, types.codes)
    return sorted(rows, key=lambda row: -row["miss_rate"])


def misses_by_position(decisions: Decisions, table: pa.Table) -> list[Row]:
    flaws = decisions.scored.only(decisions.scored.flawed)
    at, rounds = (np.asarray(table[n].take(flaws.row), float) for n in ("label_round", "n_rounds"))
    return _misses_by(flaws, "position", THIRDS, third_of(at, rounds))


def third_of(flawed_round: Floats, rounds: Floats) -> Floats:
    """The third of the conversation in which the middle of the flawed round lies."""
    return np.asarray(
        np.floor(len(THIRDS) * (flawed_round - 0.5) / np.maximum(rounds, flawed_round))
    )


def _rates(decisions: Decisions) -> Row:
    figures = _rates_as_decided(decisions)
    if decisions.suggested:
        # The folds' thresholds scatter around the suggested one, whose own rates flatter it.
        # Either interval alone covers too seldom, and the one midway between them does not.
        at_it = decisions.deciding_at(decisions.suggested.value * decisions.direction)
        for name, ends in _rates_as_decided(at_it).items():
            if name.endswith("_interval"):
                low, high = np.mean([figures[name], ends], axis=0).tolist()
                value = figures[name.removesuffix("_interval")]
                figures[name] = min(low, value), max(high, value)
    return figures


def _rates_as_decided(decisions: Decisions) -> Row:
    scored = decisions.scored
    figures: Row = {}
    if np.isnan(decisions.flagged).all() and not np.isnan(decisions.score).all():
        return {}  # scores that no threshold decides
    wrong, flawed = scored.wrong, scored.flawed
    for name, part in (("miss_rate", flawed), ("false_alarm_rate", ~flawed)):
        if part.any():
            figures |= with_interval(name, share(wrong[part], scored.document[part]))
    if scored.has_both_labels:
        found = balanced_accuracy(wrong, flawed, scored.document)
        figures |= with_interval("balanced_accuracy", found)
    return figures


def gate_flags(decisions: Decisions) -> tuple[str, ...]:
    """Unreadable replies are left out here: they are wrong, but they are not an answer."""
    labelled = decisions.only(~np.isnan(decisions.label) & ~decisions.unreadable)
    answered = labelled.scored
    ranked = labelled.ranked()
    if ranked.has_both_labels:
        backwards = auc(ranked.score, ranked.flawed, ranked.document).high < 0.5
    else:
        backwards = answered.has_both_labels and (
            balanced_accuracy(answered.wrong, answered.flawed, answered.document).high < 0.5
        )
    flags = ["wrong_way"] if backwards else []
    parts = zip(ONE_ANSWER_FLAGS, (~answered.flawed, answered.flawed), strict=True)
    alike = [
        flag for flag, part in parts if part.any() and answered.wrong[part].mean() >= ONE_ANSWER
    ]
    # A threshold of our choosing says nothing against how a judge compares the sides of a pair.
    if len(alike) == 1 and not (decisions.held_out and answered.side.all()):
        flags += alike
    if decisions.held_out:
        flags.append("held_out_threshold")
    elif len(ranked.row) and not len(answered.row) and not ranked.side.all():
        flags.append("no_threshold")
    return tuple(flags)


def _misses_by(flaws: Decisions, key: str, names: Any, codes: Any) -> list[Row]:
    wrong = flaws.wrong
    return [
        {key: name, "flawed": int(part.sum())}
        | with_interval("miss_rate", share(wrong[part], flaws.document[part]))
        for code, name in enumerate(names)
        if (part := codes == code).any()
    ]
