"""From the failures that fit no type to a few distinct proposals."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rankjudge.core.taxonomy import FailureType, Taxonomy
from rankjudge.core.text import name_key
from rankjudge.generation.calls import Asker, Shape, Text, prompt, reply_schema
from rankjudge.generation.screening import Finding
from rankjudge.judging.parsing import UnusableReply
from rankjudge.models.blocking import all_finished
from rankjudge.models.chat import Request
from rankjudge.models.spec import Model

PROPOSALS_PER_CALL = 100


class NewType(Shape):
    proposals: list[int]
    name: Text
    description: Text
    good: str
    planting: str
    earliest_round: int


class Merger(Shape):
    new_types: list[NewType]
    covered: list[int]
    single_turn: list[int]


@dataclass(frozen=True)
class Proposal:
    failure: FailureType
    evidence: list[Finding]

    @property
    def dialogues(self) -> int:
        return len({finding.dialogue for finding in self.evidence})


@dataclass
class Sorted:
    proposals: list[Proposal] = field(default_factory=list)
    covered: list[Finding] = field(default_factory=list)
    single_turn: list[Finding] = field(default_factory=list)


async def merge_findings(
    findings: Sequence[Finding], taxonomy: Taxonomy, model: Model, asker: Asker, tools: bool
) -> Sorted:
    """Merge in groups that fit one call, then merge the groups' results, until one call has all."""

    async def merge(proposals: Sequence[Proposal]) -> Sorted:
        def check(merger: Merger) -> None:
            merged = [number for new in merger.new_types for number in new.proposals]
            numbers = sorted(merged + merger.covered + merger.single_turn)
            if numbers != list(range(1, len(proposals) + 1)):
                raise UnusableReply("it does not account for every proposal exactly once")

        def evidence(numbers: Sequence[int]) -> list[Finding]:
            return [finding for number in numbers for finding in proposals[number - 1].evidence]

        types = taxonomy.failure_types
        messages = prompt("merge").messages(failure_types=types, proposals=proposals, tools=tools)
        request = Request(messages, reply_schema(Merger), stage="merge")
        merger = await asker.ask(model, request, Merger, check)
        result = Sorted([], evidence(merger.covered), evidence(merger.single_turn))
        for new in merger.new_types:
            described = new.model_dump(exclude={"proposals"})
            failure = FailureType(**described | {"earliest_round": max(new.earliest_round, 1)})
            result.proposals.append(Proposal(failure, evidence(new.proposals)))
        return result

    result = Sorted()
    for finding in sorted(findings, key=lambda finding: name_key(finding.proposed_name)):
        name = finding.proposed_name or "unnamed"
        failure = FailureType(name=name, description=finding.what_went_wrong)
        result.proposals.append(Proposal(failure, [finding]))
    while before := result.proposals:
        starts = range(0, len(before), PROPOSALS_PER_CALL)
        parts = await all_finished(merge(before[n : n + PROPOSALS_PER_CALL]) for n in starts)
        known = {name_key(name) for name in taxonomy.type_names}
        merged: dict[str, Proposal] = {}
        for part in parts:
            result.covered += part.covered
            result.single_turn += part.single_turn
            for proposal in part.proposals:
                if (key := name_key(proposal.failure.name)) in known:
                    result.covered += proposal.evidence
                else:
                    same = merged.setdefault(key, Proposal(proposal.failure, []))
                    same.evidence.extend(proposal.evidence)
        result.proposals = [merged[key] for key in sorted(merged)]
        if len(parts) == 1 or len(merged) >= len(before):
            break
    result.proposals.sort(key=lambda proposal: -proposal.dialogues)
    return result
