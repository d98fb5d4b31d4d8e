"""Each model's standing: from grades a mean score, and from votes a win rate and an Elo."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from rankjudge.core.errors import InputError
from rankjudge.mtbench.folder import Bench, question_keys
from rankjudge.mtbench.votes import Votes, question_numbers, turn_numbers
from rankjudge.rating.arrays import Floats, Indices
from rankjudge.rating.battles import BattleFit, fit_battles, length_advantage
from rankjudge.rating.intervals import half_width
from rankjudge.readers.tables import Table

Standing = dict[str, Any]
Split = tuple[list[Any], Indices]  # labels, and each row's index into them (-1 for none)


def splits_of(table: Table, bench: Bench | None) -> dict[str, Split]:
    """The turn and the category of each row, as far as they are known."""
    splits: dict[str, Split] = {"turns": ([], np.full(len(table), -1))}
    splits["categories"] = splits["turns"]
    if "turn" in table:
        turns, codes = np.unique(turn_numbers(table), return_inverse=True)
        splits["turns"] = list(map(str, turns)), codes
    if "category" in table:
        found = table.coded("category")
        splits["categories"] = found.names, found.codes.astype(np.intp)
    elif bench and "question_id" in table:
        known = {q.key: q.category for q in bench.questions if q.category}
        labels = list(dict.fromkeys(known.values()))
        ids = table.coded("question_id")
        places = [labels.index(known[key]) if key in known else -1 for key in ids.names]
        splits["categories"] = labels, np.array([*places, -1]).take(ids.codes)
    return splits


def grade_standings(
    table: Table, grades: Floats, rows: Indices, splits: dict[str, Split]
) -> list[Standing]:
    names, question = table.coded("model", required=True), question_numbers(table)
    assert question is not None
    model, count = names.codes.astype(np.intp), len(names.names)
    graded = rows[~np.isnan(grades[rows])]
    means = _breakdowns([(model[graded], grades[graded])], graded, splits, count)
    standings = []
    for index in np.unique(model[rows]):
        own = graded[model[graded] == index]
        score = float(grades[own].mean()) if len(own) else None
        questions, clusters = np.unique(question[own], return_inverse=True)
        residuals = np.bincount(clusters, grades[own] - (score or 0)) / max(len(own), 1)
        interval = half_width(np.array([residuals @ residuals]), np.array([len(questions)]))
        standings.append(
            {
                "model": names.names[index],
                "score": score,
                **_interval(interval[0]),
                "judged": len(own),
                "failed": int((model[rows] == index).sum()) - len(own),
                **means[index],
            }
        )
    return sorted(standings, key=lambda standing: -(standing["score"] or 0))


def vote_standings(
    table: Table,
    votes: Votes,
    rows: Indices | slice,
    splits: dict[str, Split],
    advantage: Floats | None,
) -> tuple[list[Standing], BattleFit]:
    first, second, score = votes.first[rows], votes.second[rows], votes.score[rows]
    present = np.zeros(len(votes.models), bool)
    present[first] = present[second] = True
    if not present.all():
        first, second = (np.cumsum(present)[side] - 1 for side in (first, second))
    question = question_numbers(table)
    fit = fit_battles(first, second, score, None if question is None else question[rows], advantage)
    rates = _breakdowns([(first, score), (second, 1 - score)], rows, splits, len(fit.elo))
    standings = []
    for index, place in enumerate(np.flatnonzero(present)):
        wins, losses, ties = (int(tally[index]) for tally in (fit.wins, fit.losses, fit.ties))
        flags = ["disconnected"] * bool(fit.group.any())
        if fit.unbounded[index]:
            one_sided = "unbeaten" if not losses + ties else "winless" if not wins + ties else None
            flags.append(one_sided or "unbounded")
        standings.append(
            {
                "model": votes.models[place],
                "elo": float(fit.elo[index]),
                **_interval(fit.ci95[index]),
                "win_rate": (wins + ties / 2) / (wins + losses + ties),
                "wins": wins,
                "losses": losses,
                "ties": ties,
                "group": int(fit.group[index]) + 1,
                "flags": flags,
                **rates[index],
            }
        )
    return sorted(standings, key=lambda standing: (standing["group"], -standing["elo"])), fit


def length_advantages(
    table: Table, votes: Votes, rows: Indices | slice, bench: Bench | None
) -> Floats:
    """From the table's own lengths, or else from the characters of the folder's answers."""
    numbers = np.arange(len(table))[rows]
    if "length_a" in table and "length_b" in table:
        lengths = np.array([table.decimals(column)[rows] for column in ("length_a", "length_b")])
        if not (known := (lengths >= 0).all(axis=0)).all():
            raise table.error(int(numbers[known.argmin()]), "a length is empty or negative")
        return length_advantage(*lengths)
    if not bench or "question_id" not in table:
        raise InputError(
            "--length-control needs the columns length_a and length_b, or question_id and the "
            "folder that holds the answers."
        )
    keys, turns = question_keys(table), turn_numbers(table)

    def length(row: int, model: str) -> int:
        answers = bench.answers(model).get(keys[row], ())
        if not 0 < turns[row] <= len(answers):
            raise table.error(row, f"--length-control finds no answer of {model} in {bench.path}")
        return len(answers[int(turns[row]) - 1])

    sides = (votes.first, votes.second)
    measured = [[length(row, votes.models[side[row]]) for row in numbers] for side in sides]
    return length_advantage(*np.array(measured, float))


def _interval(width: float) -> Standing:
    if not width > 1e-9:
        reason = "an interval needs two or more questions with different results"
        return {"ci95": None, "reason": reason}
    return {"ci95": float(width), "reason": None}


def _breakdowns(
    sides: Sequence[tuple[Indices, Floats]],
    rows: Indices | slice,
    splits: dict[str, Split],
    models: int,
) -> dict[int, dict[str, dict[str, float]]]:
    """Each model's mean under each label of each split."""
    means: dict[int, dict[str, dict[str, float]]] = defaultdict(lambda: {s: {} for s in splits})
    for split, (labels, codes) in splits.items():
        width = len(labels) + 1
        totals, counts = np.zeros((2, models * width))
        for model, values in sides if labels else ():
            cells = model * width + codes[rows] + 1
            totals += np.bincount(cells, values, models * width)
            counts += np.bincount(cells, minlength=models * width)
        for cell in np.flatnonzero(counts).tolist():
            if label := cell % width:
                means[cell // width][split][labels[label - 1]] = float(totals[cell] / counts[cell])
    return means
