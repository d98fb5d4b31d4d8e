"""The votes of several files, each on a turn of a question and two models."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rankjudge.core.text import counted
from rankjudge.mtbench.votes import Battles, VoteTable
from rankjudge.rating.arrays import Indices
from rankjudge.readers.table_files import local_path

HUMAN = "human"
EXPERTS = ("expert_*",)
_CROWDS = ("author", "arena_user")  # voters named KIND_N, who count as one kind


def read_ballots(
    sources: Any, humans: Sequence[str], columns: Mapping[str, str] | None = None
) -> tuple[pa.Table, list[str]]:
    """A row for each vote, and notes.

    `first` and `second` are the models in alphabetical order. `score` is the first one's, and NaN
    where a judge gave no usable verdict.
    """
    if not isinstance(sources, list | tuple) or all(isinstance(row, dict) for row in sources):
        sources = [sources]
    distinct = {local_path(s).resolve() if isinstance(s, str | Path) else id(s): s for s in sources}
    parts, notes = [], []
    for number, source in enumerate(distinct.values(), 1):
        name = None if isinstance(source, str | Path) else f"Table {number}"
        votes = VoteTable(source, name=name, columns=columns)
        votes.table.require("question_id")
        rows, found = votes.counting()
        rows, won = _graded(votes, rows) if votes.holds_grades else (rows, votes.battles.take(rows))
        cast = (votes.holds_judgments | ~np.isnan(won.score)) & (won.first != won.second)
        if blank := len(rows) - int(cast.sum()):
            found.append(f"{counted(blank, 'vote')} without a verdict left out.")
        notes += [f"{votes.name}: {note}" for note in found]
        models, keys = (
            pa.array(won.models, pa.string()),
            votes.table.names("question_id", required=True),
        )
        ballots = {
            "kind": pa.array(_kinds(votes, humans), pa.string()).take(rows),
            "turn": votes.turns[rows],
            "question": keys.cast(pa.string()).take(rows),
            "first": models.take(np.minimum(won.first, won.second)),
            "second": models.take(np.maximum(won.first, won.second)),
            "score": np.where(won.first < won.second, won.score, 1 - won.score),
        }
        parts.append(pa.table(ballots).filter(cast))
    return pa.concat_tables(parts), notes


def _kinds(votes: VoteTable, humans: Sequence[str]) -> list[str]:
    """A model's votes by grading and by comparing are two voters. Unnamed ones take the file's."""
    method = "single" if votes.holds_grades else "pair"
    voters = [
        f"{name}_{method}" if isinstance(cell, list) else name or votes.name
        for name, cell in zip(votes.voters, votes.table.values("judge"), strict=True)
    ]

    def kind(voter: str) -> str:
        if any(fnmatchcase(voter, pattern) for pattern in humans):
            return HUMAN
        return next((crowd for crowd in _CROWDS if voter.startswith(f"{crowd}_")), voter)

    kinds = {voter: kind(voter) for voter in set(voters)}
    return [kinds[voter] for voter in voters]


def _graded(votes: VoteTable, rows: Indices) -> tuple[Indices, Battles]:
    """Of two models, the one with the higher grade gets the vote."""
    sheets = defaultdict(list)
    for row in rows.tolist():
        sheets[votes.voters[row], votes.turns[row], votes.keys[row]].append(row)
    rivals = [two for sheet in sheets.values() for two in combinations(sheet, 2)]
    one, other = np.array(rivals, np.intp).reshape(-1, 2).T
    models = votes.table.coded("model")
    score = (np.sign(votes.grades[one] - votes.grades[other]) + 1) / 2
    codes = models.codes.astype(np.intp)
    return one, Battles(models.names, codes[one], codes[other], score)
