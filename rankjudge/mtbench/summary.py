"""`results`: the standings from a judgment file or a table of votes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rankjudge.core.errors import InputError
from rankjudge.core.text import counted
from rankjudge.mtbench.current import are_mixed, current_judgments
from rankjudge.mtbench.folder import (
    DEFAULT_BASELINE,
    DEFAULT_FOLDER,
    Bench,
    Mode,
    bench_around,
    question_keys,
)
from rankjudge.mtbench.naming import find_name
from rankjudge.mtbench.standings import (
    Standing,
    grade_standings,
    length_advantages,
    splits_of,
    vote_standings,
)
from rankjudge.mtbench.votes import (
    holds_grades,
    open_table,
    read_grades,
    read_votes,
    turn_numbers,
    voter_names,
)
from rankjudge.rating.arrays import Indices
from rankjudge.readers.table_files import local_path
from rankjudge.readers.tables import Table

_FLAG_NOTES = {
    "disconnected": "No battle connects the groups, so compare Elo only within a group.",
    "unbounded": "Some models won or lost every battle against the others. Such a gap has no "
    "finite estimate, and rests on one added draw.",
}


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

        write_chart(self, local_path(path))


def results(
    folder: str | Path | None = None,
    *,
    input_file: Any = None,
    judge_model: str | None = None,
    mode: Mode | None = None,
    baseline_model: str | None = None,
    model_list: Iterable[str] = (),
    length_control: bool = False,
) -> Results:
    """Sum up `folder`'s judgments, or `input_file`: a file or table of judgments or of votes.

    `model_list` chooses whose rows are shown, and changes no figure.
    """
    if mode in ("single", "pairwise-all"):  # scripts pass one set of flags to every mode
        baseline_model = None
    if input_file is None and folder and local_path(folder).is_file():
        folder, input_file = None, folder
    bench = Bench(folder) if folder and input_file is not None else None
    if input_file is None:
        wants_pairs = mode != "single" and bool(mode or baseline_model or length_control)
        kinds = ["pair"] if wants_pairs else ["single"] if mode else ["single", "pair"]
        input_file = _judgment_file(Bench(folder or DEFAULT_FOLDER), judge_model, kinds)
        judge_model = None
    table = open_table(input_file)
    bench = bench or bench_around(input_file)
    rows, notes = _rows(table, bench, judge_model)
    wanted = [model_list] if isinstance(model_list, str) else list(model_list)
    if holds_grades(table):
        if mode not in (None, "single") or baseline_model or length_control:
            raise InputError(f"{table.name} holds grades, and these options need pairwise votes.")
        if wanted:  # so that no note is about other models
            models = table.coded("model")
            places = [models.names.index(find_name(n, models.names, "results")) for n in wanted]
            rows = rows[np.isin(models.codes[rows], places)]
        summed = _from_grades(table, rows, bench, notes)
    elif mode == "single":
        raise InputError(f"{table.name} holds pairwise votes, and --mode single needs grades.")
    else:
        if mode == "pairwise-baseline":
            baseline_model = baseline_model or _baseline(table)
        summed = _from_votes(table, rows, bench, notes, baseline_model, length_control)
    if "setup" in table and are_mixed(table, rows.tolist()):
        summed.notes.append("These judgments mix prompts, references or settings; judge again.")
    known = [standing["model"] for standing in summed.models]
    if shown := {find_name(name, known, "results") for name in wanted}:
        summed.models[:] = [standing for standing in summed.models if standing["model"] in shown]
    return summed


def _judgment_file(bench: Bench, judge: str | None, kinds: list[str]) -> Path:
    by_judge: dict[str, Path] = {}
    for kind in reversed(kinds):
        for name, path in bench.files("model_judgment").items():
            if name.endswith(f"_{kind}"):
                by_judge[name.removesuffix(f"_{kind}")] = path
    if not by_judge:
        raise InputError(
            f"{bench.path / 'model_judgment'} holds no {' or '.join(kinds)} judgments. "
            "Run `rankjudge mtbench judge`, or give --input-file."
        )
    if not judge and len(by_judge) > 1 and "gpt-4" not in by_judge:
        raise InputError(f"Choose a judge with --judge-model: {', '.join(by_judge)}.")
    judge = judge or ("gpt-4" if "gpt-4" in by_judge else next(iter(by_judge)))
    return by_judge[find_name(judge, by_judge, "judgments")]


def _rows(table: Table, bench: Bench | None, judge: str | None) -> tuple[Indices, list[str]]:
    """Every vote counts, but only a match's current judgment, and by one judge."""
    are_votes = "winner" in table and "g1_winner" not in table
    if are_votes and not judge:
        return np.arange(len(table)), [*table.notes]
    rows, notes = ([*range(len(table))], []) if are_votes else current_judgments(table, bench)
    voters = voter_names(table)
    if judge:
        judge = find_name(judge, set(voters), "judgments")
        rows = [row for row in rows if voters[row] == judge]
    elif len(set(voters)) > 1:
        raise InputError(f"Choose a judge with --judge-model: {', '.join(sorted(set(voters)))}.")
    return np.array(rows, np.intp), [*table.notes, *notes]


def _from_grades(table: Table, rows: Indices, bench: Bench | None, notes: list[str]) -> Results:
    grades = read_grades(table)
    if not len(rows):
        raise InputError(" ".join([f"{table.name} holds no grade that counts.", *notes]))
    standings = grade_standings(table, grades, rows, splits_of(table, bench))
    if failed := sum(standing["failed"] for standing in standings):
        notes.append(f"Left out: {counted(failed, 'judgment')} without a score from 1 to 10.")
    graded = defaultdict(set)
    keys, turns = question_keys(table), turn_numbers(table).tolist()
    models = table.names("model").to_pylist()
    for row in rows[~np.isnan(grades[rows])]:
        graded[models[row]].add((keys[row], turns[row]))
    if len(set(map(frozenset, graded.values()))) > 1:
        notes.append("The models were graded on different questions or turns; compare with care.")
    return Results("single", table.name, standings, notes)


def _baseline(table: Table) -> str:
    opponents = table.coded("model_2").names
    return opponents[0] if len(opponents) == 1 else DEFAULT_BASELINE


def _from_votes(
    table: Table,
    rows: Indices,
    bench: Bench | None,
    notes: list[str],
    baseline: str | None,
    length_control: bool,
) -> Results:
    votes = read_votes(table)
    counts = np.zeros(len(table), bool)
    counts[rows] = True
    if baseline:
        baseline = find_name(baseline, votes.models, "battles")
        index = votes.models.index(baseline)
        counts &= (votes.first == index) | (votes.second == index)
    faults = {
        "without a verdict": np.isnan(votes.score),
        "of a model against itself": votes.first == votes.second,
    }
    for fault, faulty in faults.items():
        if number := np.count_nonzero(counts & faulty):
            notes.append(f"Left out: {counted(int(number), 'battle')} {fault}.")
            counts &= ~faulty
    if not counts.any():
        raise InputError(" ".join([f"{table.name} holds no battle that counts.", *notes]))
    kept = slice(None) if counts.all() else np.flatnonzero(counts)
    advantage = length_advantages(table, votes, kept, bench) if length_control else None
    standings, fit = vote_standings(table, votes, kept, splits_of(table, bench), advantage)
    flagged = {"disconnected": fit.group.any(), "unbounded": fit.unbounded.any()}
    notes += [note for flag, note in _FLAG_NOTES.items() if flagged[flag]]
    twice_as_long = None if fit.advantage_elo is None else fit.advantage_elo / 3
    return Results("pairwise", table.name, standings, notes, baseline, twice_as_long)
