"""Items from real logs: flaws are planted in the sound ones, and real failures are set apart."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from rankjudge.core.conversations import Conversation, count_rounds, round_numbers, transcript
from rankjudge.core.records import Item, Label
from rankjudge.core.text import digest
from rankjudge.generation.cascade import VERIFICATION_SCHEMA, named
from rankjudge.generation.jobs import REPORT_TOKENS, Call, Settings
from rankjudge.generation.mirror import MirrorJob, Plant, twins
from rankjudge.generation.sampling import shuffled
from rankjudge.generation.screening import Finding, screen, uses_tools
from rankjudge.judging.parsing import UnusableReply
from rankjudge.models.tokens import estimate_tokens


class LogJob(MirrorJob):
    def __init__(self, settings: Settings, place: str, log: Item) -> None:
        super().__init__(settings, settings.pairs_per_base)
        self._place, self._log = place, log
        self.findings: list[Finding] = []
        mark = digest([log.context, log.conversations])
        self.generator = settings.generator(int(mark[:8], 16))
        self.base = Item(
            "",
            log.conversations,
            Label(passed=True),
            log.context,
            log.domain,
            generator=self.generator.label,
            document_id=log.document_id,
            base_id=f"log-{mark[:12]}",
            language=log.language,
        )

    async def run(self) -> None:
        settings, self.reached = self.settings, "screen"
        try:
            self.findings = await screen(
                self._place, self._log, settings.taxonomy, settings.verifier, self.asker
            )
        except UnusableReply as error:
            return self._reject("format", str(error))
        if not (sound := self._sound_part()):
            return self._reject("soundness", "Neither the log nor enough of its opening is sound.")
        self.base = replace(self.base, conversations=(sound,))
        # Each log offers the types in its own order, so that those with few occasions get theirs.
        failures = shuffled(f"{settings.seed} {self.base.base_id}", settings.taxonomy.failure_types)
        self.plants = [Plant(f, "A") for f in failures if f.earliest_round <= count_rounds(sound)]
        try:
            await self.plant(most=self.wanted)
        finally:
            first_rows = {row["candidate_id"]: row for row in reversed(self.checks)}
            self.checks[:0] = [_soundness(row) for row in reversed(first_rows.values())]
            for plant in self.plants:
                if plant.verified:
                    self.keep(self.planted(plant), self.candidate_id(plant))

    def calls_to_come(self) -> Iterator[Call]:
        reads = estimate_tokens(self.base.context + transcript(self.base.conversations[0]))
        if self.reached == "screen":
            yield "screen", self.settings.verifier, reads, REPORT_TOKENS
        unverified = sum(not plant.verified for plant in self.plants) or self.wanted
        yield from self.planting_calls(reads, min(unverified, self.wanted))

    def singles(self) -> list[Item]:
        """The sound log is kept only beside its edits, so that the two kinds look alike."""
        return [named(self.base), *self.items] if self.items else []

    def found(self) -> list[Item]:
        """The whole log, if it really fails. With several failures, none is named as the one."""
        if not self.findings:
            return []
        label = Label(passed=False)
        [(number, name), *more] = {(one.round, one.failure_type) for one in self.findings}
        if not more and name in self.settings.taxonomy.type_names:
            label = Label(None, number, name, passed=False)
        return [named(replace(self._log, label=label, labelled_by=self.settings.verifier.label))]

    def _sound_part(self) -> Conversation:
        [whole] = self._log.conversations
        if not self.findings:  # a failure that the team knows of, and screening missed, is anywhere
            return [] if self._log.label.passed is False else whole
        first = min(finding.round for finding in self.findings)
        opening = [m for n, m in zip(round_numbers(whole), whole, strict=True) if n < first]
        while opening and (opening[-1]["role"] != "assistant" or "tool_calls" in opening[-1]):
            opening.pop()
        enough = count_rounds(opening) > 1 and uses_tools(opening) == uses_tools(whole)
        return opening if enough else []

    def _reject(self, check: str, objection: str) -> None:
        base = self.base
        known = {"domain": base.domain, "document_id": base.document_id, "repairs": 0}
        self.record(check, objection, candidate_id=base.base_id, generator=base.generator, **known)


def _soundness(row: dict[str, object]) -> dict[str, object]:
    """Screening comes before the types are chosen, so its row is made from their first."""
    spent = dict.fromkeys(("prompt_tokens", "completion_tokens", "cost_usd", "blueprints"))
    return row | spent | {"check": "soundness", "passed": True, "reason": None, "calls": 0}


def log_pairs(jobs: Sequence[LogJob]) -> list[Item]:
    """Twins of two logs of like length on different tasks: each flawed beside the other sound.

    An edited policy is left out, since the other log's would show where the edit is.
    """
    groups: dict[tuple[str, str], list[tuple[Item, list[Item]]]] = defaultdict(list)
    for job in sorted(jobs, key=lambda job: len(transcript(job.base.conversations[0]))):
        flawed = [item for item in job.items if _evidence(item) == _evidence(job.base)]
        if flawed:
            flawed.sort(key=lambda item: item.label.failure_type or "")
            groups[job.base.domain, job.base.context].append((job.base, flawed))
    pairs = []
    for waiting in groups.values():
        while waiting:
            first, first_flawed = waiting.pop()
            partners = (one for one in reversed(waiting) if one[0].cluster != first.cluster)
            if partner := next(partners, None):
                waiting.remove(partner)
                second, second_flawed = partner
                for a, b in zip(first_flawed, second_flawed, strict=False):
                    pairs += twins(_pair(a, second), _pair(first, b))
    return pairs


def checks_of_pairs(
    checks: Sequence[dict[str, Any]], singles: Sequence[Item], pairs: Sequence[Item]
) -> pa.Table:
    """The verification table, with each flaw under the id of the pair that holds it, if any."""
    holder = {digest([pair.context, pair.worse]): pair.item_id for pair in pairs}
    ids = {one.item_id: holder.get(digest([one.context, one.conversations[0]])) for one in singles}
    rows = [row | {"pair_id": ids.get(row.get("pair_id") or "")} for row in checks]
    return pa.Table.from_pylist(rows, schema=VERIFICATION_SCHEMA)


def _evidence(item: Item) -> list[str]:
    """What two logs may have in common."""
    policy = (message for message in item.conversations[0] if message["role"] == "system")
    return [item.context, *(message["content"] for message in policy)]


def _pair(a: Item, b: Item) -> Item:
    flawed = b if a.label.passed else a
    base_id = f"{a.base_id}+{b.base_id}"
    return named(
        replace(
            flawed,
            conversations=a.conversations + b.conversations,
            label=replace(flawed.label, verdict="A" if a.label.passed else "B", passed=None),
            document_id=a.document_id or base_id,
            base_id=base_id,
        )
    )
