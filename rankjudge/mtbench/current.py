"""Which rows of a judgment file still count, and whether they were made alike."""

from collections.abc import Callable, Sequence

import numpy as np

from rankjudge.core.text import counted, encodable
from rankjudge.mtbench.folder import Bench, question_keys, turns_hash
from rankjudge.mtbench.votes import (
    holds_grades,
    model_columns,
    read_grades,
    read_votes,
    turn_numbers,
    voter_names,
)
from rankjudge.readers.tables import Table


def current_judgments(table: Table, bench: Bench | None) -> tuple[list[int], list[str]]:
    """Each match's last judgment of the answers now in `bench`, a usable one first; and notes."""
    table.require("question_id", *model_columns(table))
    sides = (table.names(column, required=True).to_pylist() for column in model_columns(table))
    lineups = list(zip(*sides, strict=True))
    keys, turns = question_keys(table), turn_numbers(table).tolist()
    failed = np.isnan(read_grades(table) if holds_grades(table) else read_votes(table).score)
    stale = [False] * len(table)
    if bench:
        stale = list(map(_staleness(table, bench), range(len(table)), keys, turns, lineups))
    matches = list(zip(voter_names(table), keys, turns, map(frozenset, lineups), strict=True))
    best_last = np.lexsort((~failed, np.logical_not(stale))).tolist()
    rows = sorted({matches[row]: row for row in best_last}.values())
    notes = []
    if repeats := len(table) - len(rows):
        notes.append(f"Left out: {counted(repeats, 'judgment')} that another row repeats.")
    current = [row for row in rows if not stale[row]]
    if outdated := len(rows) - len(current):
        notes.append(
            f"Left out: {counted(outdated, 'judgment')} of failed answers, or of answers or "
            "questions that have since changed; `rankjudge mtbench judge` judges the present ones."
        )
    return current, notes


def _staleness(table: Table, bench: Bench) -> Callable[[int, str, int, Sequence[str]], bool]:
    questions = {question.key: question.turns for question in bench.questions}
    hashes = table.values("turns_hash")
    prompts = table.values(table.first_of("user_prompt") or "g1_user_prompt")

    def is_stale(row: int, key: str, turn: int, models: Sequence[str]) -> bool:
        if not all(key in bench.answers(model) for model in models):
            return False  # its answers are kept somewhere else
        answers = [bench.answers(model)[key] for model in models]
        if key not in questions or not all(0 < turn <= len(side) for side in answers):
            return True
        if hashes[row]:
            return bool(hashes[row] != turns_hash([questions[key], *answers], turn))
        # FastChat records no hash, but its prompt quotes the answers.
        shown = encodable(str(prompts[row] or ""))
        return bool(shown) and any(side[turn - 1].strip() not in shown for side in answers)

    return is_stale


def are_mixed(table: Table, rows: Sequence[int]) -> bool:
    """Whether `rows` are known to differ in their judge's settings, prompts or references."""
    setups, references = (table.text(name).to_pylist() for name in ("setup", "reference_hash"))
    keys, turns, judges = question_keys(table), turn_numbers(table).tolist(), table.values("judge")
    guided = {(keys[row], turns[row], references[row]) for row in rows if references[row]}
    return (
        len({setups[row] for row in rows} - {None}) > 1
        or len({"-rankjudge" in str(judges[row]) for row in rows}) > 1
        or len({(key, turn) for key, turn, _ in guided}) < len(guided)
    )
