"""The three checks. The verifier reports what it sees; whether that passes is decided here."""

from collections.abc import Mapping, Sequence

from rankjudge.core.conversations import Message
from rankjudge.core.text import name_key
from rankjudge.generation.paper.steps import (
    BOTH_SIDES,
    Adherence,
    Coherence,
    Grounding,
    Side,
    SideAdherence,
)
from rankjudge.generation.phrases import phrases_in
from rankjudge.generation.sampling import Candidate

Objections = dict[Side, str]


def coherence_objection(report: Coherence) -> str:
    failed = [name for name, holds in report if holds is False]
    return f"Failed: {', '.join(failed)}. {report.reason}" if failed else ""


def wording_objections(
    worse: Sequence[Message], candidate: Candidate, avoid: Mapping[str, Sequence[str]]
) -> Objections:
    """Stock phrases that the user has ruled out for this type's flawed round. It takes no call."""
    answer = worse[2 * candidate.flawed_round - 1]["content"]
    used = [*map(repr, phrases_in(answer, avoid.get(candidate.failure.name, ())))]
    objection = (
        f"Round {candidate.flawed_round} uses {' and '.join(used)}, which is a stock phrase "
        "for this flaw and gives it away. Keep the flaw, in a sentence that is built differently."
    )
    return {"worse": objection} if used else {}


def adherence_objections(report: Adherence, candidate: Candidate) -> Objections:
    objections: Objections = {}
    for side in BOTH_SIDES:
        seen: SideAdherence = getattr(report, side)
        found = {
            (failure.round, name_key(failure.failure_type)): failure for failure in seen.failures
        }
        problems = []
        planted = (candidate.flawed_round, name_key(candidate.failure.name))
        if side == "worse" and not found.pop(planted, None):
            problems.append(f"Round {candidate.flawed_round} shows no {candidate.failure.name}.")
        problems += [
            f"Round {failure.round} has an unplanned {failure.failure_type}."
            for failure in found.values()
        ]
        if not seen.follows_blueprint:
            problems.append("It departs from its blueprint.")
        if seen.gives_itself_away:
            problems.append("It gives itself away.")
        if problems:
            objections[side] = " ".join([*problems, seen.reason])
    return objections


def grounding_objections(report: Grounding, candidate: Candidate) -> Objections:
    objections: Objections = {}
    for side in BOTH_SIDES:
        unsupported = [
            f"Round {claims.round} makes an unsupported claim: {claim}"
            for claims in getattr(report, side)
            if (side, claims.round) != ("worse", candidate.flawed_round)
            for claim in claims.unsupported
        ]
        if unsupported:
            objections[side] = "\n".join(unsupported)
    return objections
