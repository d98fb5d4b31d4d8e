"""The votes of several files, each on one item: a turn of a question, and two models."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rankjudge.core.text import counted
from rankjudge.mtbench.current import current_judgments
from rankjudge.mtbench.folder import bench_around, question_keys
from rankjudge.mtbench.votes import (
    Votes,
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

HUMAN = "human"
EXPERTS = ("expert_*",)
_CROWDS = ("author", "arena_user")  # voters named KIND_N, who count as one kind


def read_ballots(sources: Any, humans: Sequence[str]) -> tuple[pa.Table, list[str]]:
    """A row for each usable vote, and notes.

    `first` and `second` are the models in alphabetical order, and `score` is the first one's.
    """
    if not isinstance(sources, list | tuple) or all(isinstance(row, dict) for row in sources):
        sources = [sources]
    distinct = {
        local_path(source).resolve() if isinstance(source, str | Path) else id(source): source
        for source in sources
    }
    parts, notes = [], []
    for number, source in enumerate(distinct.values(), 1):
        table = open_table(source, None if isinstance(source, str | Path) else f"Table {number}")
        table.require("question_id")
        current: Sequence[int] = range(len(table))
        if holds_grades(table) or "g1_winner" in table:
            current, found = current_judgments(table, bench_around(source))
            notes += [f"{table.name}: {note}" for note in found]
        rows, votes = (_graded if holds_grades(table) else _voted)(table, current)
        usable = ~np.isnan(votes.score) & (votes.first != votes.second)
        if unusable := len(rows) - int(usable.sum()):
            notes.append(f"{table.name}: {counted(unusable, 'vote')} without a verdict left out.")
        models = pa.array(votes.models, pa.string())
        columns = {
            "kind": pa.array(_kinds(table, humans), pa.string()).take(rows),
            "turn": turn_numbers(table)[rows],
            "question": table.names("question_id", required=True).cast(pa.string()).take(rows),
            "first": models.take(np.minimum(votes.first, votes.second)),
            "second": models.take(np.maximum(votes.first, votes.second)),
            "score": np.where(votes.first < votes.second, votes.score, 1 - votes.score),
        }
        parts.append(pa.table(columns).filter(usable))
    return pa.concat_tables(parts), notes


def _kinds(table: Table, humans: Sequence[str]) -> list[str]:
    """A model's votes by grading and by comparing are two voters. Unnamed ones take the file's."""
    method = "single" if holds_grades(table) else "pair"
    voters = [
        f"{name}_{method}" if isinstance(cell, list) else name or table.name
        for name, cell in zip(voter_names(table), table.values("judge"), strict=True)
    ]
    kinds = {voter: _kind(voter, humans) for voter in set(voters)}
    return [kinds[voter] for voter in voters]


def _kind(voter: str, humans: Sequence[str]) -> str:
    if any(fnmatchcase(voter, pattern) for pattern in humans):
        return HUMAN
    return next((crowd for crowd in _CROWDS if voter.startswith(f"{crowd}_")), voter)


def _voted(table: Table, current: Sequence[int]) -> tuple[Indices, Votes]:
    rows, votes = np.array(current, np.intp), read_votes(table)
    return rows, Votes(votes.models, votes.first[rows], votes.second[rows], votes.score[rows])


def _graded(table: Table, current: Sequence[int]) -> tuple[Indices, Votes]:
    """Of two models, the one with the higher grade gets the vote."""
    voters, keys, turns = voter_names(table), question_keys(table), turn_numbers(table).tolist()
    sheets = defaultdict(list)
    for row in current:
        sheets[voters[row], turns[row], keys[row]].append(row)
    rivals = [two for sheet in sheets.values() for two in combinations(sheet, 2)]
    one, other = np.array(rivals, np.intp).reshape(-1, 2).T
    grades, models = read_grades(table), table.coded("model")
    score = (np.sign(grades[one] - grades[other]) + 1) / 2
    codes = models.codes.astype(np.intp)
    return one, Votes(models.names, codes[one], codes[other], score)
