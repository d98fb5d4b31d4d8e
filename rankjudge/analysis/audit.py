"""The pairs most likely to be mislabelled, with the answer that strong judges prefer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from rankjudge.analysis.noise import MOST_NOISE, Votes, fit_mixture
from rankjudge.analysis.study import Codes, Study
from rankjudge.core.columns import nullable
from rankjudge.core.records import LABEL_COLUMNS, WRONG
from rankjudge.rating.arrays import Flags, Floats, one_thread, sigmoid
from rankjudge.readers.spreadsheets import csv_bytes

_FEW_JUDGES = 5
_STRONG = 0.6  # the share of the way from guessing to perfect that the best judge should reach


@dataclass(frozen=True)
class Audit:
    """`suspects` has every pair, most suspect first; `score` is the chance of a wrong label.

    `preferred_*` is the rival answer if it has more support than the label or the score is over a
    half, and otherwise the label. A judge's vote weighs the log odds of its accuracy over guessing.
    """

    suspects: pa.Table
    basis: str  # "diagnoses", "verdicts" or "correctness"
    noise_rate: float
    warnings: tuple[str, ...]

    explanation = (
        "The score estimates the chance that the label is wrong. Support is the share of the "
        "judges' vote, in which strong judges weigh most and look-alikes count as one."
    )

    @property
    def finding(self) -> str:
        likely = int((self.suspects["score"].to_numpy() > 0.5).sum())
        if not likely:
            return "No label is more likely wrong than right."
        if self.noise_rate >= MOST_NOISE:
            return f"Labels that the judges contradict: {likely:,} of {len(self.suspects):,}."
        return f"Labels more likely wrong than right: {likely:,} of {len(self.suspects):,}."

    def to_dict(self) -> dict[str, Any]:
        """What `rankjudge audit --json` prints."""
        rest = {"basis": self.basis, "noise_rate": self.noise_rate, "warnings": list(self.warnings)}
        return {"suspects": self.suspects.to_pylist()} | rest

    def sheet(self) -> bytes:
        """A CSV file whose `label` and `note` columns are there to be filled in."""
        rows = [
            row
            | {"label": row["audit_label"], "score": round(row["score"], 4)}
            | {side: describe(row, side) for side in ("planted", "preferred")}
            for row in self.suspects.to_pylist()
        ]
        return csv_bytes(
            ("pair_id", "label", "note", "score", "domain", "planted", "preferred"), rows
        )


def describe(suspect: dict[str, Any], side: str) -> str:
    """A suspect's `planted` or `preferred` answer, such as `B, round 3, evasion`."""
    verdict, number, failure_type = (suspect[f"{side}_{field}"] for field in LABEL_COLUMNS)
    return ", ".join(filter(None, [verdict, number and f"round {number}", failure_type]))


def listing(found: Audit, top: int, places: dict[str, str] | None = None) -> dict[str, list[str]]:
    """The first suspects as columns of text, without the columns that would be empty."""
    rows, places = found.suspects.slice(0, top).to_pylist(), places or {}

    def supported(row: dict[str, Any], side: str) -> str:
        answer, support = describe(row, side), row[f"{side}_support"]
        if support is None:
            return answer
        return f"{answer} ({support:.0%})" if answer else f"{support:.0%}"

    def dissent(row: dict[str, Any]) -> str:
        agreed = describe(row, "preferred") in ("", describe(row, "planted"))
        return "" if agreed else supported(row, "preferred")

    label = "Support" if found.basis == "correctness" else "Label (support)"
    columns = {
        "Pair": [row["pair_id"] for row in rows],
        "Where": [places.get(row["pair_id"], "") for row in rows],
        "Score": [f"{row['score']:.3f}" for row in rows],
        label: [supported(row, "planted") for row in rows],
        "Judges prefer (support)": list(map(dissent, rows)),
        "Audited": [row["audit_label"] or "" for row in rows],
    }
    return {name: cells for name, cells in columns.items() if any(cells)}


@one_thread()
def audit(study: Study) -> Audit:
    """Score the pairs of every domain together, whatever the study's filters and audit labels."""
    study = study.view(domain=None)
    if study.results.knows("label_passed"):
        study = Study(study.results.singles_as_verdicts(), labels=study.labels)
    table, knows = study.results.table, study.results.knows
    # Where most judges give a verdict alone, verdicts are the evidence that there is.
    joint, bare = (len(table) - table[name].null_count for name in ("correct", "correct_verdict"))
    diagnosed = 2 * joint >= bare and not knows("label_passed")
    credit = study.results.credit("correct" if diagnosed or not bare else "correct_verdict")
    fields = [
        answer
        for answer, label in LABEL_COLUMNS.items()
        if knows(answer)
        and (knows(label) or not knows("label_verdict"))
        and (diagnosed or answer == "verdict")
    ]
    names, label, orders = _answers(study, fields, credit)
    answered = np.any([order >= 0 for order in orders], axis=0)
    # A judge or pair with no recorded answer at all votes by its credit instead.
    blind = ~np.isnan(credit) & ~(answered.any(axis=0) & answered.any(axis=1)[:, None])
    if knows("status"):
        statuses, (status,) = study.codes("status")
        blind &= ~np.isin(status, [n for n, name in enumerate(statuses) if name in WRONG])
    # The two orders of one match are far from independent, so together they are one vote.
    share = 1 / np.maximum(np.sum([order >= 0 for order in orders], axis=0), 1)

    def votes_for(answer: Codes) -> Floats:
        return np.asarray(sum(share * ((o == answer[:, None]) & (o >= 0)) for o in orders))

    options = max(len(np.unique([*np.unique(orders), *label, -1])) - 1, 2) if answered.any() else 0
    voted = answered | blind
    for_label = votes_for(label) + np.where(blind, credit, 0)
    accuracy = (for_label.sum(axis=0) + 1) / (voted.sum(axis=0) + 2)
    novelty = _novelty(for_label, voted)
    weight = novelty * _weight(accuracy, options)
    rival = _rival(label, orders, share * weight)
    for_rival = votes_for(rival)
    other = np.where(answered, 1 - for_label - for_rival, 0)
    votes = for_label, for_rival, other, np.where(blind, 1 - credit, 0)
    mixture = fit_mixture(Votes(*(novelty * part for part in votes)), options)
    weight = novelty * _weight(mixture.accuracy, options)
    total = voted @ weight
    support = [part @ weight / np.where(total > 0, total, np.nan) for part in votes[:2]]
    overruled = (rival >= 0) & ((mixture.log_odds > 0) | (support[1] > support[0]))
    preferred = np.where(overruled, rival, np.where(support[0] > 0, label, -1))
    backing = np.where(overruled, support[1], support[0])
    domain = np.empty(len(label), object)
    for name, pairs in study.results.domains.items():
        domain[pairs] = name
    columns = {
        "pair_id": study.pair_ids,
        "score": sigmoid(mixture.log_odds),
        "log_odds": mixture.log_odds,
        "domain": domain,
        **_spelled("planted", label, names),
        **_spelled("preferred", preferred, names),
        "planted_support": nullable(support[0]),
        "preferred_support": nullable(np.where(preferred >= 0, backing, np.nan)),
        "judges": voted.sum(axis=1),
        "audit_label": pa.array(map(study.labels.get, study.pair_ids), pa.string()),
    }
    suspects = pa.table(columns).take(np.argsort(-mixture.log_odds, kind="stable"))
    basis = "correctness" if not options else "verdicts" if fields == ["verdict"] else "diagnoses"
    voters = voted.any(axis=0)
    warnings = _warnings(columns["judges"], mixture.accuracy[voters], options, mixture.noise_rate)
    return Audit(suspects, basis, mixture.noise_rate, warnings)


def _answers(
    study: Study, fields: list[str], credit: Floats
) -> tuple[dict[str, list[str]], Codes, list[Codes]]:
    """Each whole answer as one number: the labels, and the judges' answers in each order."""
    implied = not study.results.knows("label_verdict")
    suffixes = ["", "_swapped"] if study.results.knows("verdict_swapped") else [""]
    shape = len(study.pair_ids), len(study.results.judges)
    whole, names = np.full((1 + len(suffixes), *shape), 0 if fields else -1), {}
    for field in fields:
        names[field], parts = study.codes(LABEL_COLUMNS[field], *(field + end for end in suffixes))
        codes = np.array(parts)
        if implied:  # a judge that was right gave the label
            codes[0] = np.where(credit == 1, codes[1], -1)
        codes[0] = codes[0].max(axis=1, keepdims=True)
        if field == "verdict" and "tie" in names[field]:
            codes[codes == names[field].index("tie")] = -1
        # The digit 0 stands for a field that this pair's label lacks.
        lacks = (codes[0] < 0) & (field != "verdict") & (not implied)
        digit = np.where(lacks, 0, np.where(codes < 0, -1, codes + 1))
        whole = np.where((whole < 0) | (digit < 0), -1, whole * (len(names[field]) + 1) + digit)
    label, orders = whole[0, :, 0], whole[1:]
    if implied and fields:
        wrong = (credit == 0) & (orders == orders[0]).all(axis=0) & (orders[0] >= 0)
        if (wrong & (orders[0] == label[:, None])).sum() > 0.01 * wrong.sum():
            return _answers(study, [], credit)  # `correct` asks for more than these answers show
        # Where no judge was right the label is the other side, or a diagnosis that nobody gave.
        unsaid = np.where(wrong.any(axis=1), 0, -1)
        if fields == ["verdict"] and {"A", "B"} <= set(names["verdict"]):
            unsaid = np.where(unsaid < 0, -1, 3 - np.where(wrong, orders[0], 0).max(axis=1))
        label = np.where(label < 0, unsaid, label)
    return names, label, list(np.where(label[:, None] < 0, -1, orders))


def _spelled(side: str, answers: Codes, names: dict[str, list[str]]) -> dict[str, pa.Array]:
    columns, rest = {}, np.maximum(answers, 0)
    for field in reversed(LABEL_COLUMNS):
        values = pa.array([None, *names.get(field, [])], pa.string())
        rest, digit = np.divmod(rest, len(values))
        kind = pa.int32() if field == "flawed_round" else pa.string()
        columns[f"{side}_{field}"] = values.cast(kind).take(digit)
    return dict(reversed(columns.items()))


def _weight(accuracy: Floats, options: int) -> Floats:
    return np.maximum(np.log(accuracy / (1 - accuracy) * max(options - 1, 1)), 0.01)


def _novelty(right: Floats, seen: Flags) -> Floats:
    """How much of a vote each judge gets. Judges that err together, as copies do, share one."""
    residual = np.ma.array(right, mask=~seen, copy=True)
    residual -= residual.mean(axis=0)
    # Take out what a pair's difficulty explains.
    ease = residual.mean(axis=1)[:, None].filled(0) * seen
    own = residual.filled(0)
    own -= ease * (own * ease).sum(axis=0) / ((ease**2).sum(axis=0) + 1e-9)
    own /= np.linalg.norm(own, axis=0) + 1e-9
    alike = np.maximum(own.T @ own, 0) ** 2
    return np.asarray(1 / np.maximum(alike.sum(axis=1), 1))


def _rival(label: Codes, orders: list[Codes], weight: Floats) -> Codes:
    """For each pair, the answer other than its label that has the most weight, or -1."""
    answers = np.array(orders)
    differs = (answers >= 0) & (answers != label[:, None])
    span = max(int(answers.max()), 0) + 1
    keys, index = np.unique(np.nonzero(differs)[1] * span + answers[differs], return_inverse=True)
    totals = np.bincount(index, np.broadcast_to(weight, answers.shape)[differs])
    pair, answer = np.divmod(keys[np.argsort(-totals, kind="stable")], span)
    pairs, heaviest = np.unique(pair, return_index=True)
    rival = np.full_like(label, -1)
    rival[pairs] = answer[heaviest]
    return rival


def _warnings(judges: Codes, accuracy: Floats, options: int, noise: float) -> tuple[str, ...]:
    guess = 1 / (options or 2)
    found = {
        "The judges contradict too many labels to tell who is wrong, so the scores are no chances. "
        "Either the judges share a fault, or the labels are read wrongly.": noise >= MOST_NOISE,
        f"Most pairs have answers from fewer than {_FEW_JUDGES} judges, too few to tell a wrong "
        "label from a hard pair: take the order as a hint.": np.median(judges) < _FEW_JUDGES,
        "Even the best judge is often wrong, so its disagreement is weak evidence: add a stronger "
        "judge.": accuracy.max(initial=0) < guess + _STRONG * (1 - guess),
        "The matches say only right or wrong, so the answer that judges prefer is unknown, and "
        "hard pairs look more like mislabelled ones.": not options,
    }
    return tuple(warning for warning, holds in found.items() if holds)
