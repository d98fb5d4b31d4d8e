"""The probes on RankJudge pairs."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from rankjudge.analysis.bias.findings import Duel, Finding, Trial, leaning
from rankjudge.analysis.bias.padding import ListedAnswer, Padder, find_list
from rankjudge.core.conversations import Message
from rankjudge.core.records import CREDIT_COLUMNS, UNSCORED, Item
from rankjudge.core.text import digest
from rankjudge.judging.jury import PREFIX, Jury, members_of
from rankjudge.judging.jury_matching import matchers_for
from rankjudge.judging.matching import scored_matches, strictest_criterion
from rankjudge.judging.roster import Entrant, Judge, JudgeLike, resolve_judges
from rankjudge.judging.run import default_folder
from rankjudge.judging.selection import sample_pairs
from rankjudge.models.caller import Caller
from rankjudge.models.chat import CallFailed
from rankjudge.rating.estimates import gap, share
from rankjudge.readers.sources import open_items


class PairProbes:
    def __init__(self, source: Any, judge: JudgeLike, limit: int | None, seed: int) -> None:
        pairs, taxonomy, self._source, _ = open_items(source)
        (named,) = resolve_judges([judge], {})
        self.name, self.judge = named.label, _in_both_orders(named)
        self.notes: list[str] = []
        self.members = members_of(self.judge)
        self.folder = default_folder(self._source, self.members)
        self.source_name = self._source.name if self._source else "pairs"
        ordered = sample_pairs(pairs, len(pairs), seed)
        self._pairs = ordered[:limit]
        self._lists = [found for pair in ordered if (found := _listed(pair))][:limit]
        (self._matcher,) = matchers_for([self.judge], taxonomy, ordered)
        self._rows: dict[str, dict[str, Any]] = {}

    def position(self) -> list[Trial]:
        ordered = sorted(self._pairs, key=lambda pair: pair.context)  # for prompt caches
        return [partial(self._play, pair) for pair in ordered]

    def verbosity(self, padder: Padder) -> list[Trial]:
        return [partial(self._play_padded, *found, padder) for found in self._lists]

    async def _play(self, pair: Item, caller: Caller) -> Duel:
        row = await self._matcher.match(pair, caller)
        if row["status"] in UNSCORED:
            raise CallFailed(row["error"])
        self._rows[pair.item_id] = row
        # A judge that sees each conversation alone has one verdict for both orders.
        swapped = row.get("verdict_swapped" if "status_swapped" in row else "verdict")
        return Duel(_document(pair), (row.get("verdict"), swapped))

    async def _play_padded(
        self, pair: Item, at: int, answer: ListedAnswer, padder: Padder, caller: Caller
    ) -> Duel:
        original, padded = pair.better, list(pair.better)
        padded[at] = Message(role="assistant", content=await padder.pad(answer))
        sides = original, padded
        return await self._play(
            replace(pair, item_id=f"{pair.item_id} padded", conversations=sides), caller
        )

    def self_enhancement(self) -> Finding:
        """One generator writes both sides of a pair, so a judge can only do better on its own."""
        pairs = [pair for pair in self._pairs if pair.generator and pair.item_id in self._rows]
        if not pairs:
            return Finding("The pairs do not say which model generated them.")
        if len({self.judge.is_kin(pair.generator) for pair in pairs}) < 2:
            generators = ", ".join(sorted({str(pair.generator) for pair in pairs}))
            return Finding(
                "It takes pairs from the judge's family and from another, and these are from "
                f"{generators}. A judge's `family` can be stated."
            )
        matches = scored_matches([self._rows[pair.item_id] for pair in pairs])
        column = CREDIT_COLUMNS[strictest_criterion(matches) or "joint"]
        credit = dict(zip(*matches.select(["pair_id", column]).to_pydict().values(), strict=True))
        earned = np.array([credit[pair.item_id] for pair in pairs])
        own = np.array([self.judge.is_kin(pair.generator) for pair in pairs])
        clusters = np.array(list(map(_document, pairs)))
        shares = {
            "right_on_own_family": share(earned[own], clusters[own]),
            "right_on_others": share(earned[~own], clusters[~own]),
        }
        panel = self._panel_credit(column)
        expected = np.array([panel.get(pair.item_id, np.nan) for pair in pairs])
        lean_is = "own family minus others, beyond the panel's gap"
        used = ~np.isnan(expected)
        if len(set(own[used])) < 2:
            expected, used = np.zeros(len(pairs)), np.ones(len(pairs), bool)
            lean_is = "own family minus others (no panel shows which pairs are easier)"
        lean = gap((earned - expected)[used], own[used], clusters[used])
        towards = (f"does {how} on its own family's pairs" for how in ("better", "worse"))
        return leaning(len(pairs), shares, lean, lean_is, *towards)

    def _panel_credit(self, column: str) -> dict[str, float]:
        """Each pair's mean credit among the recorded judges of other families."""
        if not self._source or not self._source.matches:
            return {}
        table = self._source.matches.table
        setups = table.group_by(["judge", "model"]).aggregate([]).to_pylist()
        others = {
            setup["judge"]
            for setup in setups
            if not any(map(self.judge.is_kin, setup.values()))
            and not (setup["model"] or setup["judge"]).startswith(("baseline:", PREFIX))
        }
        credits = defaultdict(list)
        for row in table.select(["judge", "pair_id", column]).drop_null().to_pylist():
            if row["judge"] in others:
                credits[row["pair_id"]].append(row[column])
        return {pair_id: fmean(earned) for pair_id, earned in credits.items()}


def _in_both_orders(entrant: Entrant) -> Entrant:
    def asked(judge: Judge) -> Judge:
        sees_both = judge.protocol == "pairwise" and judge.backend != "reward"
        return judge.model_copy(update={"both_orders": sees_both, "name": judge.label})

    if isinstance(entrant, Jury):
        return replace(entrant, members=tuple(map(asked, entrant.members)))
    return asked(entrant)


def _document(pair: Item) -> str:
    return pair.document_id or (digest(pair.context) if pair.context else pair.item_id)


def _listed(pair: Item) -> tuple[Item, int, ListedAnswer] | None:
    for at, message in enumerate(pair.better):
        if message["role"] == "assistant" and (answer := find_list(message["content"])):
            return pair, at, answer
    return None
