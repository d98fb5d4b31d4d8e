"""Reading grades and votes: judgment files of either kind, and Arena-style vote tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.errors import InputError
from rankjudge.core.text import counted, encodable
from rankjudge.mtbench.folder import Bench, bench_around, turns_hash
from rankjudge.rating.arrays import Floats, Indices
from rankjudge.readers.fastchat import question_keys
from rankjudge.readers.tables import read_table

_COLUMNS = ["model_a", "model_b", "winner", "model", "score", "question_id", "turn", "judge"]
_COLUMNS += ["category", "length_a", "length_b"]
_SCORES = {"model_a": 1.0, "model_1": 1.0, "a": 1.0, "model_b": 0.0, "model_2": 0.0, "b": 0.0}
_SCORES |= {"both_bad": 0.5, "draw": 0.5, "error": np.nan}


@dataclass(frozen=True)
class Battles:
    models: list[str]
    first: Indices
    second: Indices
    score: Floats  # of the first model: 1, 0.5 or 0; NaN where there is no verdict

    def take(self, rows: Indices | slice) -> "Battles":
        return Battles(self.models, self.first[rows], self.second[rows], self.score[rows])


class VoteTable:
    """Grades, pairwise judgments or votes. `bench` holds the answers, where that is known."""

    def __init__(
        self,
        source: Any,
        bench: Bench | None = None,
        name: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        self.table = table = read_table(source, _COLUMNS, name=name, columns=columns)
        self.name, self.bench = table.name, bench or bench_around(source)
        if not table.first_of("winner", "g1_winner", "score"):
            raise InputError(
                f"{table.name} holds neither votes (model_a, model_b, winner) nor judgments. "
                + table.listing()
            )
        self.holds_grades = not table.first_of("winner", "g1_winner")
        self.holds_judgments = self.holds_grades or "g1_winner" in table
        pair = ("model_1", "model_2") if "model_1" in table else ("model_a", "model_b")
        self._sides = ("model",) if self.holds_grades else pair
        table.require(*self._sides, *["question_id"] * self.holds_judgments)

    @cached_property
    def keys(self) -> list[str]:
        return question_keys(self.table)

    @cached_property
    def turns(self) -> Indices:
        return np.asarray(self.table.integers("turn").fill_null(1), np.intp)

    @cached_property
    def voters(self) -> list[str]:
        """Empty where the table does not say. A judgment's `judge` is a model and a prompt."""
        cells = self.table.values("judge")
        named = (cell[0] if isinstance(cell, list) and cell else cell for cell in cells)
        return ["" if name is None else str(name).strip() for name in named]

    @cached_property
    def lineups(self) -> list[tuple[str, ...]]:
        """The model, or the two models, of each row."""
        sides = (self.table.names(side, required=True).to_pylist() for side in self._sides)
        return list(zip(*sides, strict=True))

    @cached_property
    def grades(self) -> Floats:
        """NaN for a failure, which is any score outside 1 to 10."""
        score = self.table.decimals("score")
        return np.where((score >= 1) & (score <= 10), score, np.nan)

    @cached_property
    def battles(self) -> Battles:
        """Two games that disagree are a tie."""
        sides = [self.table.coded(side, required=True) for side in self._sides]
        models = sorted({*sides[0].names, *sides[1].names})
        index = {model: position for position, model in enumerate(models)}
        first, second = (np.array([index[n] for n in s.names], np.intp)[s.codes] for s in sides)
        if not self.holds_judgments:
            if {"a", "b"} & {model.casefold() for model in models}:
                self._refuse_sides_named_like_models()
            return Battles(models, first, second, self._scores("winner"))
        self.table.require("g2_winner")
        one, two = self._scores("g1_winner"), self._scores("g2_winner")
        score = np.where(np.isnan(one + two), np.nan, np.where(one == two, one, 0.5))
        return Battles(models, first, second, score)

    @cached_property
    def questions(self) -> Indices | None:
        """Questions numbered from 0. A row without one is its own."""
        if "question_id" not in self.table:
            return None
        column = self.table.arrow("question_id")
        if column.type in (pa.string(), pa.large_string()):  # Arena has as many ids as rows
            encoded = column.combine_chunks().dictionary_encode()
            trimmed = pc.utf8_trim_whitespace(encoded.dictionary)
            ids = pc.if_else(pc.equal(trimmed, ""), None, trimmed).dictionary_encode()
            codes = ids.indices.take(encoded.indices).fill_null(-1)
        else:
            codes = self.table.coded("question_id").codes
        numbers = np.array(codes, np.intp)
        empty = np.flatnonzero(numbers < 0)
        numbers[empty] = numbers.max(initial=-1) + 1 + np.arange(len(empty))
        return numbers

    def counting(self) -> tuple[Indices, list[str]]:
        """The rows that count, and notes.

        Every vote does. Of a match's judgments, the last usable one of the present answers does.
        """
        if not self.holds_judgments:
            return np.arange(len(self.table)), []
        failed = np.isnan(self.grades if self.holds_grades else self.battles.score)
        stale = np.array(self._stale(self.bench) if self.bench else [False] * len(failed), bool)
        models = map(frozenset, self.lineups)
        matches = list(zip(self.voters, self.keys, self.turns.tolist(), models, strict=True))
        last = {matches[row]: row for row in np.lexsort((~failed, ~stale)).tolist()}
        rows, notes = np.array(sorted(last.values()), np.intp), []
        if repeats := len(matches) - len(rows):
            notes.append(f"Left out: {counted(repeats, 'judgment')} that another row repeats.")
        if outdated := int(stale[rows].sum()):
            notes.append(
                f"Left out: {counted(outdated, 'judgment')} of failed answers, or of answers or "
                "questions that have since changed; `rankjudge mtbench judge` judges the present "
                "ones."
            )
        return rows[~stale[rows]], notes

    def are_mixed(self, rows: Indices) -> bool:
        """Whether `rows` are known to differ in their judge's settings, prompts or references."""
        if "setup" not in self.table:
            return False
        setups, hashes, judges = map(self.table.values, ("setup", "reference_hash", "judge"))
        guided = {(self.keys[row], self.turns[row], hashes[row]) for row in rows if hashes[row]}
        return (
            len({setups[row] for row in rows} - {None}) > 1
            or len({"-rankjudge" in str(judges[row]) for row in rows}) > 1
            or len({(key, turn) for key, turn, _ in guided}) < len(guided)
        )

    def _stale(self, bench: Bench) -> list[bool]:
        questions = {question.key: question.turns for question in bench.questions}
        hashes = self.table.values("turns_hash")
        prompts = self.table.values(self.table.first_of("user_prompt") or "g1_user_prompt")

        def is_stale(key: str, turn: int, models: tuple[str, ...], seen: Any, prompt: Any) -> bool:
            if not all(key in bench.answers(model) for model in models):
                return False  # its answers are kept somewhere else
            answers = [bench.answers(model)[key] for model in models]
            if key not in questions or not all(0 < turn <= len(side) for side in answers):
                return True
            if seen:
                return bool(seen != turns_hash([questions[key], *answers], turn))
            # FastChat records no hash, but its prompt quotes the answers.
            shown = encodable(str(prompt or ""))
            return bool(shown) and any(side[turn - 1].strip() not in shown for side in answers)

        return list(map(is_stale, self.keys, self.turns.tolist(), self.lineups, hashes, prompts))

    def _refuse_sides_named_like_models(self) -> None:
        for row, winner in enumerate(self.table.names("winner").to_pylist()):
            first, second = map(str.casefold, self.lineups[row])
            if (winner or "").casefold() in {first} & {"b"} | {second} & {"a"}:
                raise self.table.error(
                    row, f"winner {winner!r} may be a side or a model; write model_a or model_b"
                )

    def _scores(self, column: str) -> Floats:
        found = self.table.coded(column)
        scores = []
        for code, name in enumerate(found.names):
            spelling = name.casefold().replace(" ", "_")
            if spelling not in _SCORES and "tie" not in spelling:
                cause = f"{column} {name!r:.60} is not model_a, model_b or a tie"
                raise self.table.error(int(np.argmax(found.codes == code)), cause)
            scores.append(_SCORES.get(spelling, 0.5))
        return np.array([*scores, np.nan]).take(found.codes)
