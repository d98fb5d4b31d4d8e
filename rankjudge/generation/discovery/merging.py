"""From the failures that fit no type to a few distinct proposals."""

from collections.abc import Sequence

from rankjudge.core.taxonomy import FailureType
from rankjudge.core.text import name_key
from rankjudge.generation.discovery.steps import Finding, Proposal, Sorted, Steps
from rankjudge.models.blocking import all_finished

PROPOSALS_PER_CALL = 100


async def merge_findings(findings: Sequence[Finding], steps: Steps) -> Sorted:
    """Merge in groups that fit one call, then merge the groups' results, until one call has all."""
    result = Sorted()
    for finding in sorted(findings, key=lambda finding: name_key(finding.proposed_name)):
        name = finding.proposed_name or "unnamed"
        failure = FailureType(name=name, description=finding.what_went_wrong)
        result.proposals.append(Proposal(failure, [finding]))
    while before := result.proposals:
        starts = range(0, len(before), PROPOSALS_PER_CALL)
        parts = await all_finished(steps.merge(before[n : n + PROPOSALS_PER_CALL]) for n in starts)
        known = {name_key(name) for name in steps.taxonomy.type_names}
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
