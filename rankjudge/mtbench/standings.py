"""`results`: each model's mean grade, or its win rate and Elo."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rankjudge.core.errors import InputError
from rankjudge.core.text import counted
from rankjudge.mtbench.folder import DEFAULT_BASELINE, DEFAULT_FOLDER, Bench, Mode
from rankjudge.mtbench.names import find_name, listed
from rankjudge.mtbench.votes import Battles, VoteTable
from rankjudge.rating.arrays import Floats, Indices
from rankjudge.rating.battles import fit_battles, length_advantage
from rankjudge.rating.estimates import cluster_codes, clustered_variance
from rankjudge.rating.intervals import t95
from rankjudge.readers.table_files import local_path

Standing = dict[str, Any]
_WORST_GRADE = 1


@dataclass(frozen=True)
class Results:
    kind: Literal["single", "pairwise"]
    source: str
    models: list[Standing]  # best first
    notes: list[str]
    baseline: str | None = None
    length_elo: float | None = None  # what an answer gains by being twice as long as the other

    def to_dict(self) -> dict[str, Any]:
        """What `mtbench results --json` prints."""
        return asdict(self)

    def labels(self, split: str) -> list[str]:
        """The "turns" or "categories" on which some model has a result."""
        return list(dict.fromkeys(label for model in self.models for label in model[split]))

    def write_chart(self, path: str | Path) -> None:
        """Save the results as one HTML file that needs no network."""
        from rankjudge.mtbench.chart import write_chart

        splits = {split: self.labels(split) for split in ("categories", "turns")}
        write_chart(self.models, splits, local_path(path))


def results(
    folder: str | Path | None = None,
    *,
    input_file: Any = None,
    judge_model: str | None = None,
    mode: Mode | None = None,
    baseline_model: str | None = None,
    model_list: Iterable[str] = (),
    length_control: bool = False,
    columns: Mapping[str, str] | None = None,
) -> Results:
    """Sum up `folder`'s judgments, or `input_file`: a file or table of judgments or of votes.

    `model_list` chooses whose rows are shown, and changes no figure.
    """
    if mode in ("single", "pairwise-all"):  # scripts pass one set of flags to every mode
        baseline_model = None
    wants_pairs = bool(mode not in (None, "single") or baseline_model or length_control)
    if input_file is None and folder and local_path(folder).is_file():
        folder, input_file = None, folder
    if input_file is None:
        kinds = ["single"] if mode == "single" else ["pair"] + ["single"] * (not wants_pairs)
        input_file = _judgment_file(Bench(folder or DEFAULT_FOLDER), judge_model, kinds)
        folder = judge_model = None
    votes = VoteTable(input_file, Bench(folder) if folder else None, columns=columns)
    rows, notes = votes.counting()
    notes = [*votes.table.notes, *notes]
    if judge_model:
        judge = find_name(judge_model, set(votes.voters), "judgments")
        rows = rows[np.array(votes.voters)[rows] == judge]
    elif votes.holds_judgments and len(judges := sorted(set(votes.voters))) > 1:
        raise InputError(f"Choose a judge with --judge-model: {', '.join(judges)}.")

    wanted = listed(model_list)
    if votes.holds_grades:
        if wants_pairs:
            raise InputError(f"{votes.name} holds grades, and these options need pairwise votes.")
        failures = _failed_answers(votes, rows)
        if wanted:  # so that no note is about other models
            models = votes.table.coded("model")
            places = [models.names.index(find_name(n, models.names, "results")) for n in wanted]
            rows = rows[np.isin(models.codes[rows], places)]
        summed = _from_grades(votes, rows, Counter(model for model, _, _ in failures), notes)
    elif mode == "single":
        raise InputError(f"{votes.name} holds pairwise votes, and --mode single needs grades.")
    else:
        if mode == "pairwise-baseline" and not baseline_model:
            opponents = votes.table.coded("model_2").names
            baseline_model = opponents[0] if len(opponents) == 1 else DEFAULT_BASELINE
        summed = _from_battles(votes, rows, notes, baseline_model, length_control)
    if votes.are_mixed(rows):
        notes.append("These judgments mix prompts, references or settings; judge again.")
    known = [standing["model"] for standing in summed.models]
    if shown := {find_name(name, known, "results") for name in wanted}:
        summed.models[:] = [standing for standing in summed.models if standing["model"] in shown]
    return summed


def _judgment_file(bench: Bench, judge: str | None, kinds: list[str]) -> Path:
    """Of a judge's files, that of the last of `kinds`."""
    files = bench.files("model_judgment").items()
    by_judge = {
        name.removesuffix(f"_{kind}"): path
        for kind in kinds
        for name, path in files
        if name.endswith(f"_{kind}")
    }
    if not by_judge:
        raise InputError(
            f"{bench.path / 'model_judgment'} holds no {' or '.join(kinds[::-1])} judgments. "
            "Run `rankjudge mtbench judge`, or give --input-file."
        )
    if not judge and len(by_judge) > 1 and "gpt-4" not in by_judge:
        raise InputError(f"Choose a judge with --judge-model: {', '.join(by_judge)}.")
    judge = judge or ("gpt-4" if "gpt-4" in by_judge else next(iter(by_judge)))
    return by_judge[find_name(judge, by_judge, "judgments")]


def _failed_answers(votes: VoteTable, rows: Indices) -> list[tuple[str, str, int]]:
    """Each model, question and turn where the model's answer failed, and others were judged."""
    if not (bench := votes.bench) or not votes.holds_judgments:
        return []
    judged = {(votes.keys[row], int(votes.turns[row])) for row in rows}
    models = sorted({model for row in rows for model in votes.lineups[row]})
    return [(m, *turn) for m in models for turn in sorted(bench.failed_turns(m) & judged)]


def _from_grades(
    votes: VoteTable, rows: Indices, unanswered: Counter[str], notes: list[str]
) -> Results:
    if not len(rows):
        raise InputError(" ".join([f"{votes.name} holds no grade that counts.", *notes]))
    names, grades = votes.table.coded("model"), votes.grades
    model, graded = names.codes.astype(np.intp), rows[~np.isnan(grades[rows])]
    means = _breakdowns(votes, graded, [(model[graded], grades[graded])], len(names.names))
    standings, covered = [], set()
    for index in np.unique(model[rows]):
        name, own = names.names[index], graded[model[graded] == index]
        failed = int((model[rows] == index).sum()) - len(own)
        lost = failed + unanswered[name]
        score, width = None, 0.0
        if len(own):
            covered.add(frozenset((votes.keys[row], votes.turns[row]) for row in own))
            score = float(grades[own].mean())
            clusters = cluster_codes([votes.keys[row] for row in own], len(own))
            if clusters.any():
                variance, freedom = clustered_variance((grades[own] - score) / len(own), clusters)
                width = t95(freedom) * variance**0.5
        floor = float(grades[own].sum() + _WORST_GRADE * lost) / (len(own) + lost)
        standing = {"model": name, "score": score, "floor": floor, **_interval(width)}
        standings.append(standing | {"judged": len(own), "failed": failed} | means[index])
    if failed := len(rows) - len(graded):
        notes.append(f"Left out: {counted(failed, 'judgment')} without a score from 1 to 10.")
    if len(covered) > 1:
        notes.append("The models were graded on different questions or turns; compare with care.")
    return Results("single", votes.name, _ranked(standings, "score", notes), notes)


def _from_battles(
    votes: VoteTable, rows: Indices, notes: list[str], baseline: str | None, length_control: bool
) -> Results:
    battles = votes.battles
    counts = np.zeros(len(battles.score), bool)
    counts[rows] = True
    if baseline:
        baseline = find_name(baseline, battles.models, "battles")
        index = battles.models.index(baseline)
        counts &= (battles.first == index) | (battles.second == index)
    faults = {
        "without a verdict": np.isnan(battles.score),
        "of a model against itself": battles.first == battles.second,
    }
    for fault, faulty in faults.items():
        if number := np.count_nonzero(counts & faulty):
            notes.append(f"Left out: {counted(int(number), 'battle')} {fault}.")
            counts &= ~faulty
    if not counts.any():
        raise InputError(" ".join([f"{votes.name} holds no battle that counts.", *notes]))
    kept = slice(None) if counts.all() else np.flatnonzero(counts)
    battles = _among_present(battles.take(kept))
    first, second, score = battles.first, battles.second, battles.score
    advantage = _length_advantages(votes, np.flatnonzero(counts)) if length_control else None
    questions = None if votes.questions is None else votes.questions[kept]
    fit = fit_battles(first, second, score, questions, advantage)
    floors = _elo_with_forfeits(votes, rows, battles, advantage)
    rates = _breakdowns(votes, kept, [(first, score), (second, 1 - score)], len(fit.elo))
    standings = []
    for index, name in enumerate(battles.models):
        wins, losses, ties = (int(tally[index]) for tally in (fit.wins, fit.losses, fit.ties))
        one_sided = "unbeaten" if not losses + ties else "winless" if not wins + ties else None
        flags = ["disconnected"] * bool(fit.group.any())
        flags += [one_sided or "unbounded"] * bool(fit.unbounded[index])
        standings.append(
            {"model": name, "elo": float(fit.elo[index])}
            | {"floor": float((fit.elo if floors is None else floors)[index])}
            | _interval(fit.ci95[index])
            | {"win_rate": (wins + ties / 2) / (wins + losses + ties)}
            | {"wins": wins, "losses": losses, "ties": ties}
            | {"group": int(fit.group[index]) + 1, "flags": flags}
            | rates[index]
        )
    if fit.group.any():
        notes.append("No battle connects the groups, so compare Elo only within a group.")
    if fit.unbounded.any():
        notes.append(
            "Some models won or lost every battle against the others. Such a gap has no finite "
            "estimate, and rests on one added draw."
        )
    twice_as_long = None if fit.advantage_elo is None else fit.advantage_elo / 3
    ranked = _ranked(standings, "elo", notes)
    return Results("pairwise", votes.name, ranked, notes, baseline, twice_as_long)


def _among_present(battles: Battles) -> Battles:
    present = np.zeros(len(battles.models), bool)
    present[battles.first] = present[battles.second] = True
    if present.all():
        return battles
    models, place = [battles.models[n] for n in np.flatnonzero(present)], np.cumsum(present) - 1
    return Battles(models, place[battles.first], place[battles.second], battles.score)


def _elo_with_forfeits(
    votes: VoteTable, rows: Indices, battles: Battles, advantage: Floats | None
) -> Floats | None:
    """Elo if a failed answer loses to each of the model's opponents that answered."""
    if not (failed := set(_failed_answers(votes, rows))):
        return None
    met = set(zip(battles.first.tolist(), battles.second.tolist(), strict=True))
    forfeits = [
        (loser, winner)
        for loser, winner in sorted(met | {two[::-1] for two in met})
        for model, key, turn in failed
        if model == battles.models[loser] and (battles.models[winner], key, turn) not in failed
    ]
    losers, winners = np.array(forfeits, np.intp).reshape(-1, 2).T
    first, second = np.append(battles.first, losers), np.append(battles.second, winners)
    zeros = np.zeros(len(forfeits))
    advantage = None if advantage is None else np.append(advantage, zeros)
    return fit_battles(first, second, np.append(battles.score, zeros), None, advantage).elo


def _ranked(standings: list[Standing], figure: str, notes: list[str]) -> list[Standing]:
    """By their floors, so that failing on the hard questions lifts nobody."""
    by_figure = sorted(standings, key=lambda one: (one.get("group"), -(one[figure] or 0)))
    by_floor = sorted(by_figure, key=lambda one: (one.get("group"), -round(one["floor"], 9)))
    if by_floor != by_figure:
        worst = f"graded {_WORST_GRADE}" if figure == "score" else "lost"
        notes.append(f"The models are in the order that holds if what failed counts as {worst}.")
    return by_floor


def _length_advantages(votes: VoteTable, rows: Indices) -> Floats:
    """From the table's own lengths, or else from the characters of the folder's answers."""
    table, bench = votes.table, votes.bench
    if "length_a" in table and "length_b" in table:
        lengths = np.array([table.decimals(column)[rows] for column in ("length_a", "length_b")])
        if not (known := (lengths >= 0).all(axis=0)).all():
            raise table.error(int(rows[known.argmin()]), "a length is empty or negative")
        return length_advantage(*lengths)
    if not bench or "question_id" not in table:
        raise InputError(
            "--length-control needs the columns length_a and length_b, or question_id and the "
            "folder that holds the answers."
        )

    def length(row: int, model: str) -> int:
        answers = bench.answers(model).get(votes.keys[row], ())
        if not 0 < votes.turns[row] <= len(answers):
            raise table.error(row, f"--length-control finds no answer of {model} in {bench.path}")
        return len(answers[int(votes.turns[row]) - 1])

    measured = [[length(row, model) for model in votes.lineups[row]] for row in rows]
    return length_advantage(*np.array(measured, float).T)


def _interval(width: float) -> Standing:
    if width > 1e-9:
        return {"ci95": float(width), "reason": None}
    return {
        "ci95": None,
        "reason": "an interval needs two or more questions with different results",
    }


def _breakdowns(
    votes: VoteTable, rows: Indices | slice, sides: Sequence[tuple[Indices, Floats]], models: int
) -> dict[int, Standing]:
    """Each model's mean by turn and by category, as far as those are known."""
    table = votes.table
    splits: dict[str, tuple[list[str], Indices]] = {}  # labels, and each row's; -1 for none
    if "turn" in table:
        turns, codes = np.unique(votes.turns, return_inverse=True)
        splits["turns"] = list(map(str, turns)), codes
    if "category" in table:
        found = table.coded("category")
        splits["categories"] = found.names, found.codes.astype(np.intp)
    elif votes.bench and "question_id" in table:
        known = {q.key: q.category for q in votes.bench.questions if q.category}
        labels, ids = list(dict.fromkeys(known.values())), table.coded("question_id")
        places = [labels.index(known[key]) if key in known else -1 for key in ids.names]
        splits["categories"] = labels, np.array([*places, -1]).take(ids.codes)
    means: dict[int, Standing] = defaultdict(lambda: {"turns": {}, "categories": {}})
    for split, (labels, codes) in splits.items():
        width = len(labels) + 1
        totals, counts = np.zeros((2, models * width))
        for model, values in sides:
            cells = model * width + codes[rows] + 1
            totals += np.bincount(cells, values, models * width)
            counts += np.bincount(cells, minlength=models * width)
        for cell in np.flatnonzero(counts).tolist():
            if label := cell % width:
                means[cell // width][split][labels[label - 1]] = float(totals[cell] / counts[cell])
    return means
