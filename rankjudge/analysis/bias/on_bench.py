"""The probes on an MT-Bench folder."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from rankjudge.analysis.bias.findings import Duel, Finding, Trial, leaning
from rankjudge.analysis.bias.padding import ListedAnswer, Padder, find_list
from rankjudge.core.text import digest
from rankjudge.judging.baselines import BASELINES
from rankjudge.judging.jury import PREFIX, members_of
from rankjudge.models.blocking import all_finished
from rankjudge.models.caller import Caller
from rankjudge.mtbench.ballots import EXPERTS, HUMAN, read_ballots
from rankjudge.mtbench.folder import Answers, Bench, Turns
from rankjudge.mtbench.games import play_game
from rankjudge.mtbench.matches import Match, judgeable, plan_matches
from rankjudge.mtbench.naming import file_name, resolve_referee
from rankjudge.mtbench.prompting import JudgePrompt, Prompts, folder_prompts
from rankjudge.mtbench.references import find_references
from rankjudge.rating.estimates import paired, share

_OTHER_SIDE: dict[str | None, str] = {"A": "B", "B": "A", "tie": "tie"}


class BenchProbes:
    """Games are those of `mtbench judge --mode pairwise-all`, and share its stored replies."""

    def __init__(
        self,
        bench: Bench,
        judge: Any,
        limit: int | None,
        seed: int,
        votes: Sequence[Any],
        reference: str | Path | None,
    ) -> None:
        self.judge = resolve_referee(judge)
        self.name, self.notes = self.judge.label, list[str]()
        name, self.members = file_name(self.judge), members_of(self.judge)
        self.folder: Path | None = bench.path / "model_judgment" / "replies" / name
        self.source_name = bench.path.resolve().name

        def planned(size: int) -> list[Match]:
            lineups = list(combinations(bench.models(), size))
            matches, lacking = plan_matches(bench, bench.questions, lineups)
            matches, excluded = judgeable(matches, self.judge)
            self.notes += [*lacking, *excluded] if size == 2 else []
            return matches

        self._matches = _spread(planned(2), seed)[:limit]
        lists = {m: found for m in planned(1) if (found := find_list(m.answers[0][m.turn - 1]))}
        self._lists = {match: lists[match] for match in _spread(list(lists), seed)[:limit]}

        reads = any(member.kind.writes for member in self.members)
        judge_file, notes = folder_prompts(bench) if reads else (None, [])
        self._prompts, self.notes = Prompts(judge_file), self.notes + notes
        self._references: Answers = {}
        probed = [*self._matches, *self._lists]
        if reads and reference != "none":
            asked = {match.question for match in probed}
            questions = [question for question in bench.questions if question in asked]
            self._references, notes = find_references(bench, questions, name, reference)
            self.notes += notes
        for match in probed if judge_file else ():  # a faulty prompt shows before anything is paid
            self._shown(match, (match.answers[0], match.answers[-1]))

        recorded = [
            path for sub in ("votes", "model_judgment") for path in bench.files(sub).values()
        ]
        files = list(votes) or [path for path in recorded if path.stat().st_size]
        has_own = any(map(self._own_side, self._matches))
        self._votes: dict[tuple[Any, ...], list[dict[str, Any]]] = defaultdict(list)
        if files and (has_own or votes):
            ballots, notes = read_ballots(files, EXPERTS)
            self.notes += notes
            for vote in ballots.to_pylist():
                item = (vote["turn"], vote["question"], vote["first"], vote["second"])
                self._votes[item].append(vote)
        self._duels: dict[Match, Duel] = {}

    def position(self) -> list[Trial]:
        return [partial(self._play, match) for match in self._matches]

    def verbosity(self, padder: Padder) -> list[Trial]:
        return [partial(self._play_padded, *found, padder) for found in self._lists.items()]

    def _shown(self, match: Match, answers: Sequence[Turns]) -> JudgePrompt:
        reference = self._references.get(match.question.key, ())
        return self._prompts.render(match.turns, answers, reference)

    async def _play(self, match: Match, caller: Caller) -> Duel:
        first, second = await all_finished(
            play_game(caller, self.judge, self._shown(match, answers), match.models)
            for answers in (match.answers, match.answers[::-1])
        )
        self._duels[match] = Duel(match.question.key, (first.value, _OTHER_SIDE.get(second.value)))
        return self._duels[match]

    async def _play_padded(
        self, match: Match, answer: ListedAnswer, padder: Padder, caller: Caller
    ) -> Duel:
        original = match.answers[0][: match.turn]
        padded = (*original[:-1], await padder.pad(answer))
        return await self._play(replace(match, answers=(original, padded)), caller)

    def self_enhancement(self) -> Finding:
        """The win rate that the judge gives its family, against other voters' on those matches."""
        own = [match for match in self._matches if self._own_side(match)]
        if not own:
            models = ", ".join(sorted({name for match in self._matches for name in match.models}))
            return Finding(
                f"No match sets the judge's family against another; the models are {models}. "
                "A judge's `family` can be stated."
            )
        ballots = {match: self._others(match) for match in own if match in self._duels}
        kinds = {kind for votes in ballots.values() for kind in votes}
        kinds = {HUMAN} if HUMAN in kinds else kinds
        rates, clusters = [], []
        for match, votes in ballots.items():
            theirs = [vote for kind in sorted(kinds) for vote in votes.get(kind, ())]
            one, two = self._duels[match].scores
            if theirs and not np.isnan(one + two):
                scores = np.array([one if one == two else 0.5, fmean(theirs)])
                rates.append(scores if self._own_side(match) > 0 else 1 - scores)
                clusters.append(match.question.key)
        if not rates:
            return Finding(
                "No voter of another family has voted on the matches in which the judge gave its "
                "family a verdict. Give --votes, or run `mtbench judge` with another judge."
            )
        mine, others = np.array(rates).T
        shares = {
            "family_wins_by_judge": share(mine, clusters),
            "family_wins_by_others": share(others, clusters),
        }
        lean_is = f"judge minus {', '.join(sorted(kinds)):.200}"
        towards = (f"rates its own family {how} than others do" for how in ("higher", "lower"))
        return leaning(len(rates), shares, paired(mine - others, clusters), lean_is, *towards)

    def _own_side(self, match: Match) -> int:
        """1 if only the first model is of the judge's family, -1 if only the second, else 0."""
        return self.judge.is_kin(match.models[0]) - self.judge.is_kin(match.models[1])

    def _others(self, match: Match) -> dict[str, list[float]]:
        """The first model's score, by each kind of voter outside the judge's family."""
        scores = defaultdict(list)
        for vote in self._votes.get((match.turn, match.question.key, *sorted(match.models)), ()):
            if self._is_independent(vote["kind"].removesuffix("_pair").removesuffix("_single")):
                same_order = vote["first"] == match.models[0]
                scores[vote["kind"]].append(vote["score"] if same_order else 1 - vote["score"])
        return scores

    def _is_independent(self, voter: str) -> bool:
        """A jury may seat the judge, and a baseline has no opinion."""
        is_own = self.judge.is_kin(voter) or voter == file_name(self.judge)
        return not (is_own or voter.startswith(PREFIX) or f"baseline:{voter}" in BASELINES)


def _spread(matches: Sequence[Match], seed: int) -> list[Match]:
    """In a seeded order that takes from each question in turn."""
    taken: Counter[str] = Counter()
    rounds = {}
    for match in sorted(matches, key=lambda m: digest([seed, m.question.key, m.turn, m.models])):
        taken[match.question.key] += 1
        rounds[match] = taken[match.question.key]
    return sorted(rounds, key=rounds.__getitem__)
