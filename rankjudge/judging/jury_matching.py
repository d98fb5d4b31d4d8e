"""A jury on one pair: its members' matches, and the one match that they add up to."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rankjudge.core.errors import InputError
from rankjudge.core.records import DIAGNOSIS, UNSCORED, VERDICT_ONLY, Item
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.core.text import digest
from rankjudge.judging.jury import Jury, prevailing, support
from rankjudge.judging.matching import Matcher, Shared, pair_labels
from rankjudge.judging.roster import Judge
from rankjudge.models.blocking import all_finished
from rankjudge.models.caller import Caller
from rankjudge.models.names import model_key
from rankjudge.models.totals import total_of_rows

Row = dict[str, Any]


class JuryMatcher:
    """With a reward model among its members, a jury votes on the verdict alone."""

    def __init__(self, jury: Jury[Judge], taxonomy: Taxonomy, shared: Shared) -> None:
        self.judge = jury
        self._members = [Matcher(member, taxonomy, shared) for member in jury.members]
        verdict_only = any(member.backend == "reward" for member in jury.members)
        self._parts = DIAGNOSIS[:1] if verdict_only else DIAGNOSIS
        prompts = sorted({member.settings()["prompt_hash"] for member in self._members} - {None})
        self._identity = {
            "judge": jury.label,
            "model": jury.public_model,
            "protocol": VERDICT_ONLY if verdict_only else "pairwise",
            "prompt_hash": digest(prompts)[:16] if prompts[1:] else next(iter(prompts), None),
        }

    def settings(self) -> Row:
        members = [[member.settings(), member.judge.family] for member in self._members]
        return {
            "model": self.judge.public_model,
            "exclude_own_family": self.judge.exclude_own_family,
            "members_hash": digest(members)[:16],
        }

    def check(self, pair: Item) -> None:
        if not self.judge.seated([pair.generator]):
            raise InputError(
                f"Every member of {self.judge.label} is of the family of {pair.generator}, so "
                "none may judge its pairs. Add a member of another family."
            )
        for member in self._members:
            member.check(pair)

    async def match(self, pair: Item, caller: Caller) -> Row:
        seated = self.judge.seated([pair.generator])
        asked = [member for member in self._members if member.judge in seated]
        rows = await all_finished(member.match(pair, caller) for member in asked)
        match = self._identity | pair_labels(pair) | total_of_rows(rows)
        if failed := next((row for row in rows if row["status"] in UNSCORED), None):
            reason = f"{model_key(failed['judge'])}: {failed['error']}"
            return match | {"status": failed["status"], "error": reason}
        match |= self._vote(rows, "")
        ordered = [row for row in rows if row["protocol"] == "pairwise"]
        if ordered and all("status_swapped" in row for row in ordered):
            match |= self._vote(rows, "_swapped")
        return match

    def _vote(self, rows: Sequence[Row], order: str) -> Row:
        """A member that sees each conversation alone casts the same ballot in both orders."""
        cast = [
            {
                name: row.get(name + order if "status_swapped" in row else name)
                for name in ("status", *self._parts)
            }
            for row in rows
        ]
        said = np.array([[str(ballot.get(part)) for ballot in cast] for part in DIAGNOSIS])
        codes = np.unique(said, return_inverse=True)[1].reshape(said.shape)
        codes[0, ~np.isin(said[0], ("A", "B"))] = -1
        seat = prevailing(support(codes[..., None], len(cast)), np.arange(len(cast))[None]).item()
        record = "\n".join(
            f"{model_key(row['judge'])}: "
            + (", ".join(str(ballot[p]) for p in self._parts if ballot[p]) or "no usable answer")
            for row, ballot in zip(rows, cast, strict=True)
        )
        return {name + order: value for name, value in (cast[seat] | {"reply": record}).items()}


AnyMatcher = Matcher | JuryMatcher


def matchers_for(
    judges: Sequence[Judge | Jury[Judge]], taxonomy: Taxonomy, pairs: Sequence[Item]
) -> list[AnyMatcher]:
    """Checked against `pairs`, so that a fault shows before any judge is paid."""
    shared = Shared()
    matchers = [
        JuryMatcher(judge, taxonomy, shared)
        if isinstance(judge, Jury)
        else Matcher(judge, taxonomy, shared)
        for judge in judges
    ]
    for pair in {pair.generator: pair for pair in pairs}.values():
        for matcher in matchers:
            matcher.check(pair)
    return matchers
