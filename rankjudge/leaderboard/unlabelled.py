"""What can be said of items with no label: how often judges flag them, how far judges agree, and
the true failure rate of a log of which a random part is labelled."""

from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import is_true
from rankjudge.leaderboard.decisions import Decisions
from rankjudge.leaderboard.error_rates import Row, with_interval
from rankjudge.leaderboard.results import Results
from rankjudge.leaderboard.subsets import unlabelled_rows
from rankjudge.rating.arrays import Flags, Floats
from rankjudge.rating.estimates import share
from rankjudge.rating.prevalence import failure_rate
from rankjudge.readers.matchset import MatchSet

RANDOM_SAMPLE = (
    "The true failure rate joins the labels with the judge's answers. It holds only if the "
    "labelled conversations are a random sample of the log."
)
_FEWEST_LABELS = 10


def describe_unlabelled(log: Results) -> Row:
    matches, table, decisions, documents = log.matches, log.table, log.decisions, log.independent
    rows, flips = unlabelled_rows(matches), np.asarray(table["flip_rate"])
    bare = np.unique(matches.pairs.codes[rows])
    place = np.searchsorted(bare, matches.pairs.codes)
    prefers_a = (
        np.asarray(pc.index_in(table["verdict"], pa.array(["B", "tie", "A"])).cast("float64")) / 2
    )
    answered = is_true(pc.equal(table["status"].fill_null("ok"), "ok"))
    in_log = _from_the_log(matches, rows)
    judges, answers, scores = [], {}, {}
    for code, judge in enumerate(matches.judges.names):
        if not (own := rows & (matches.judges.codes == code)).any():
            continue
        figures = dict.fromkeys(_FIGURES) | {"judge": judge, "answered": int(answered[own].sum())}
        answers[judge], scores[judge] = np.full((2, len(bare)), np.nan)
        answers[judge][place[own]] = prefers_a[own]
        if (voted := own & ~np.isnan(prefers_a)).any():
            clusters = documents[matches.pairs.codes[voted]]
            figures |= with_interval("prefers_a", share(prefers_a[voted], clusters))
        if not np.isnan(flips[own]).all():
            figures["flip_rate"] = float(np.nanmean(flips[own]))
        if judge in decisions:
            seen = decisions[judge].only(rows[decisions[judge].row])
            singles = seen.only(seen.side == 0)
            answers[judge][place[singles.row]] = singles.flagged
            scores[judge][place[singles.row]] = singles.score
            figures |= _flagging(seen) | _failure_rate(decisions[judge], in_log)
        judges.append(figures)
    agreement = [
        {"judge": one, "other": other} | figures
        for one, other in combinations(answers, 2)
        if (figures := _agreement(answers[one], answers[other], scores[one], scores[other]))
    ]
    note = RANDOM_SAMPLE if any(row["labelled"] for row in judges) else None
    return {"items": len(bare), "judges": judges, "agreement": agreement, "note": note}


_FIGURES = (
    *("judge", "answered", "flag_rate", "flag_rate_interval", "mean_score", "flip_rate"),
    *("prefers_a", "prefers_a_interval", "labelled", "failure_rate", "failure_rate_interval"),
)


def _flagging(seen: Decisions) -> Row:
    figures: Row = {}
    if (decided := ~np.isnan(seen.flagged)).any():
        figures |= with_interval("flag_rate", share(seen.flagged[decided], seen.document[decided]))
    if not np.isnan(seen.score).all():
        figures["mean_score"] = float(np.nanmean(seen.score)) * seen.direction
    return figures


def _from_the_log(matches: MatchSet, unlabelled: Flags) -> Flags:
    """Without what `build` made: a planted flaw says nothing of how often real ones occur."""
    table = matches.table
    writers = pc.unique(table["generator"].filter(unlabelled))
    written = is_true(table["generator"].is_valid()) & ~is_true(
        pc.is_in(table["generator"], writers)
    )
    return unlabelled | ~(written | is_true(table["twin_id"].is_valid()))


def _failure_rate(decisions: Decisions, in_log: Flags) -> Row:
    log = decisions.only((decisions.side == 0) & in_log[decisions.row])
    labelled = int((~np.isnan(log.label)).sum())
    if not _FEWEST_LABELS <= labelled < len(log.label):
        return {}
    # Any stand-in for a missing answer keeps the estimate unbiased, if both parts get the same.
    found = failure_rate(np.nan_to_num(log.flagged, nan=0.5), log.label, log.document)
    return {"labelled": labelled} | with_interval("failure_rate", found)


def _agreement(one: Floats, other: Floats, scores: Floats, other_scores: Floats) -> Row:
    """Cohen's kappa is the agreement beyond what the judges' habits would give by chance."""
    figures: Row = dict.fromkeys(("items", "agreement", "kappa", "score_correlation"))
    if (both := ~np.isnan(scores + other_scores)).any():
        from scipy.stats import spearmanr

        figures["items"] = int(both.sum())
        if np.ptp(scores[both]) and np.ptp(other_scores[both]):
            figures["score_correlation"] = float(spearmanr(scores[both], other_scores[both])[0])
    if (both := ~np.isnan(one + other)).any():
        # A tie, or repeats that split evenly, is an answer of its own.
        first, second = (np.sign(said[both] - 0.5).astype(int) + 1 for said in (one, other))
        same = float(np.mean(first == second))
        by_chance = np.bincount(first, None, 3) @ np.bincount(second, None, 3) / both.sum() ** 2
        kappa = float((same - by_chance) / (1 - by_chance)) if by_chance < 1 else None
        figures |= {"items": int(both.sum()), "agreement": same, "kappa": kappa}
    return figures if figures["items"] else {}
