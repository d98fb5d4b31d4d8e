"""The scoring rule: what a diagnosis earns against an item's label."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rankjudge.core.columns import is_among, is_true, nullable, with_column
from rankjudge.core.records import UNDIAGNOSED, WRONG


def award_credit(matches: pa.Table) -> pa.Table:
    """Fill the credit columns of a matches table from its diagnoses and labels.

    An invalid or cut reply earns nothing, and a failed call is not scored. A tie earns half
    of what the right verdict would. A match judged in both orders earns the mean of the two.
    Where the label is a verdict alone, so is joint correctness. A judge that gives only verdicts
    is scored on nothing else. On a single, the verdict is pass or fail.
    """
    credit = _credit_in_one_order(matches, "")
    if matches["status_swapped"].null_count < matches.num_rows:
        both = is_true(pc.is_valid(matches["status_swapped"]))
        swapped = _credit_in_one_order(matches, "_swapped")
        credit = {
            name: np.where(both, (earned + swapped[name]) / 2, earned)
            for name, earned in credit.items()
        }
    for name, earned in credit.items():
        matches = with_column(matches, name, nullable(earned))
    return matches


def _credit_in_one_order(matches: pa.Table, suffix: str) -> dict[str, NDArray[np.float64]]:
    status = matches["status" + suffix]
    unless_ok = np.where(is_among(status, WRONG), 0.0, np.nan)
    weight = np.where(is_true(pc.equal(status, "ok")), 1.0, unless_ok)

    undiagnosed = is_among(matches["protocol"], UNDIAGNOSED)
    diagnosed = np.where(undiagnosed & locates_flaws(matches), np.nan, 1.0)

    def agreement(answer: str, label: str) -> NDArray[np.float64]:
        right = is_true(pc.equal(matches[answer + suffix], matches[label]))
        return np.where(is_true(pc.is_valid(matches[label])), right, np.nan)

    tie = is_true(pc.equal(matches["verdict" + suffix], "tie"))
    verdict = weight * (agreement("verdict", "label_verdict") + 0.5 * tie)
    if matches["label_passed"].null_count < len(matches):
        passed, label = (np.asarray(matches[n].cast("float64")) for n in ("passed", "label_passed"))
        # A score that has no threshold neither passes nor fails.
        right = 1 - abs(np.where(weight == 0, 0, passed) - label)
        verdict = np.where(np.isnan(label), verdict, weight * right)
    flawed_round = diagnosed * agreement("flawed_round", "label_round")
    failure_type = diagnosed * agreement("failure_type", "label_type")
    return {
        "correct": diagnosed * verdict * (flawed_round != 0) * (failure_type != 0),
        "correct_verdict_round": verdict * flawed_round,
        "correct_verdict": verdict,
        "correct_round": weight * flawed_round,
        "correct_type": weight * failure_type,
    }


def locates_flaws(matches: pa.Table) -> bool:
    """Whether any label has a round or a type."""
    return any(matches[name].null_count < len(matches) for name in ("label_round", "label_type"))
