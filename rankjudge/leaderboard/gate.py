"""Whether a new version of a judge is worse than the one it replaces."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rankjudge.core.errors import InputError
from rankjudge.core.parts import Part
from rankjudge.core.records import CREDIT_COLUMNS, UNDIAGNOSED, Criterion
from rankjudge.core.text import counted
from rankjudge.leaderboard.decisions import Decisions
from rankjudge.leaderboard.error_rates import ONE_ANSWER_FLAGS, REASONS, gate_flags
from rankjudge.leaderboard.gate_credit import Credit, on_conversations
from rankjudge.leaderboard.gate_result import GateResult
from rankjudge.leaderboard.gate_trades import shifted, traded, traded_in_use
from rankjudge.leaderboard.overlap import Overlap, overlap
from rankjudge.leaderboard.requirements import Requirement, check_requirements
from rankjudge.leaderboard.results import Results, check_criterion
from rankjudge.rating.arrays import Indices
from rankjudge.rating.estimates import few_documents
from rankjudge.readers.matchset import MatchSet

FEWEST_ITEMS = 6  # with fewer, not even breaking them all is significant
LEAST_OVERLAP = 0.5


def compare(
    source: Any,
    other: Any = None,
    *,
    base: str | None = None,
    new: str | None = None,
    margin: float | None = None,
    require: str | Sequence[str] = (),
    criterion: Criterion | None = None,
    part: Part | None = None,
    columns: dict[str, str] | None = None,
) -> GateResult:
    """Test a new judge against a base judge on the labelled items that both were asked.

    Each source is anything that `rate` accepts; with two, the first has the base. The result's
    `passed` is False on a significant regression, on a broken requirement such as
    "miss_rate<=0.1", or unless the new judge is shown to be within `margin` of the base. Judges
    that pass or fail conversations are compared by balanced accuracy, unless `criterion` is given.
    """
    if margin is not None and not (isinstance(margin, int | float) and 0 <= margin < 1):
        raise InputError(f"margin must be a share from 0 to below 1, such as 0.02, not {margin!r}.")
    if criterion is not None:
        check_criterion(criterion)
    required = [Requirement.parse(r) for r in ([require] if isinstance(require, str) else require)]
    runs = overlap([source] if other is None else [source, other], (base, new), part, columns)

    names = [judge.judges.names[0] for judge in runs.judged]
    shared = [Results.of(judge) for judge in runs.shared]
    decisions = [own.decisions.get(name) for own, name in zip(shared, names, strict=True)]
    # Where only one run names the documents, that one says which items are related.
    documents = min((own.independent for own in shared), key=lambda codes: len(np.unique(codes)))
    by_conversation = on_conversations(decisions[0], decisions[1], documents)
    by_item, shared_criterion = _on_items(shared, documents, criterion)
    tested = [by_item, *([by_conversation] if by_conversation else [])]
    if by_conversation and not criterion and _are_gates(runs, decisions, by_conversation):
        tested = [by_conversation]
    main = tested[0]

    outcome, ids = main.outcome(margin), runs.shared[0].pairs.names
    changes = [measure.change() for measure in tested]
    if by_conversation and by_conversation.balanced:
        changes += [by_conversation.error_rate(flawed) for flawed in (True, False)]
    lost = (len(view.moved(-1)) for view in (main, main.assuming(new=0)))
    checked = check_requirements(required, runs.judged[1], shared_criterion, list(lost))
    drift = shifted(decisions[0], decisions[1], documents) if main is by_conversation else []
    failures = [
        *_not_comparable(runs, main),
        *filter(None, [_regression(main, margin), *(_regression(m, None) for m in tested[1:])]),
        *_no_gate(decisions[1], by_conversation),
        *drift,
        *(_unmet(row) for row in checked if not row["met"]),
    ]
    notes, bounded = _notes(runs, main, decisions), {one.figure for one in required}
    if not any(own and own.held_out for own in decisions):
        failures += traded(changes, bounded) if outcome in ("unclear", "same") else []
    elif main is by_conversation and outcome != "worse" and not drift:
        failures += (trades := traded_in_use(decisions[0], decisions[1], documents, bounded))
        if not trades and outcome != "better" and traded(changes, bounded):
            notes.append(
                "The rise in one error rate may be the luck of a suggested threshold, and does not "
                "fail the gate. State each judge's `threshold` for a stricter test."
            )
    fixed, broken = main.moved(1), main.moved(-1)
    places = runs.judged[0].places() | runs.judged[1].places()
    listed = [*(ids[item] for item in fixed + broken), *runs.changed]
    return GateResult(
        base=names[0],
        new=names[1],
        outcome=outcome,
        changes=tuple(changes),
        items=main.items,
        fixed=[ids[item] for item in fixed],
        broken=[ids[item] for item in broken],
        changed=runs.changed,
        places={name: places[name] for name in listed if name in places},
        margin=margin,
        more_items=main.more_items(margin) if outcome == "unclear" else None,
        requirements=checked,
        failures=tuple(failures),
        notes=tuple(notes),
        source_notes=runs.notes,
    )


def _on_items(
    shared: list[Results], documents: Indices, criterion: Criterion | None
) -> tuple[Credit, Criterion]:
    """Under the criterion that is asked for, or else the strictest that both judges answer."""
    tables = [own.table for own in shared]
    scored = [table for table in tables if _earned(table, "joint", "verdict")]
    usable = [name for name in CREDIT_COLUMNS if all(_earned(table, name) for table in scored)]
    if criterion and criterion not in usable:
        raise InputError(
            f"These judges are not both scored under '{criterion}'. They can be compared by: "
            f"{', '.join(usable) or 'nothing'}."
        )
    diagnosed = "joint" in usable and not all(own.verdicts_alone for own in shared)
    chosen: Criterion = criterion or ("joint" if diagnosed else "verdict")
    base, new = (np.asarray(table[CREDIT_COLUMNS[chosen]]) for table in tables)
    measure = f"{chosen.replace('-', '_')}_accuracy"
    return Credit(measure, base, new, np.arange(len(base)), documents), chosen


def _earned(table: Any, *criteria: Criterion) -> bool:
    return any(table[CREDIT_COLUMNS[name]].null_count < len(table) for name in criteria)


def _are_gates(runs: Overlap, decisions: list[Decisions | None], seen: Credit) -> bool:
    """Whether passing and failing conversations is what these judges do on every shared item."""
    if len(np.unique(seen.item)) < len(runs.shared[0].table):
        return False
    if not any(own.side.any() for own in decisions if own):
        return True
    # On pairs, a reward model is used to choose a side, and a diagnosis says more than a flag.
    chooses = any(own.held_out for own in decisions if own)
    return not chooses and not all(map(_diagnoses, runs.shared))


def _diagnoses(judge: MatchSet) -> bool:
    protocols = set(judge.table["protocol"].unique().to_pylist())
    return _earned(judge.table, "joint") and not protocols & set(UNDIAGNOSED)


def _not_comparable(runs: Overlap, main: Credit) -> list[str]:
    if runs.relabelled:
        return [
            f"The label of {counted(runs.relabelled, 'item')} has changed, and the base's matches "
            "do not hold enough to score them anew. Judge the base again, on today's labels."
        ]
    most = max(len(judge.table) for judge in runs.judged)
    if main.items < LEAST_OVERLAP * most:
        return [
            f"Both judges answered only {main.items:,} of the {most:,} items, which is under half. "
            "Judge the same items with both, and again where calls failed."
        ]
    if main.items < FEWEST_ITEMS:
        return [
            f"No regression can show on {counted(main.items, 'item')}; it takes {FEWEST_ITEMS}."
        ]
    return []


def _regression(credit: Credit, margin: float | None) -> str | None:
    """Why this measure fails the gate: as it stands, or with every failed call against it."""
    views = {"": credit}
    if not credit.answered.all():
        views["If the failed calls all went against the new judge, "] = credit.assuming(1, 0)
    for proviso, view in views.items():
        change = view.change()
        if (found := change.difference) is None:
            continue
        if found.sign < 0:
            finding = f"{change.name} is significantly lower: {found.points()}."
        elif margin is not None and found.low <= -margin:
            within = f"within {100 * margin:g} points"
            finding = f"{change.name} is not shown to be {within}: {found.points()}."
            if found.value >= 0 and not proviso:
                finding += ' Add items, or on a small set use --require "broken<=2" instead.'
        else:
            continue
        advice = " Run `rankjudge judge` again to repeat them." if proviso else ""
        return (proviso + finding.lower() if proviso else finding) + advice
    return None


def _no_gate(new: Decisions | None, seen: Credit | None) -> list[str]:
    """A judge that gives one answer fails however few the items are, and however weak the base."""
    flags = gate_flags(new) if new else ()
    reasons = [f"The new judge{REASONS[flag][2:]}" for flag in flags if flag in ONE_ANSWER_FLAGS]
    if seen and not seen.balanced:
        base, new_credit = seen.base[seen.answered], seen.new[seen.answered]
        if new_credit.min() == 1 > base.min():
            reasons.append(
                "The new judge gives one answer throughout, and with one label it cannot be told "
                "from a judge that always does. Add conversations with the other label."
            )
    return reasons


def _unmet(row: dict[str, Any]) -> str:
    if row["value"] is None:
        return f"{row['requirement']} cannot be met: these matches do not measure that figure."
    proviso = " with failed calls counted as wrong" if row["counts_failed_calls"] else ""
    return f"{row['requirement']} is not met: it is {row['value']:.4g}{proviso}."


def _notes(runs: Overlap, main: Credit, decisions: list[Decisions | None]) -> list[str]:
    notes, shared = [], len(runs.shared[0].table) + len(runs.changed)
    if runs.changed:
        notes.append(f"Left out: {counted(len(runs.changed), 'item')} whose text or label changed.")
    sides = zip(("base", "new"), runs.judged, (main.base, main.new), decisions, strict=True)
    for role, judged, earned, own in sides:
        flags = gate_flags(own) if own else ()
        if alone := len(judged.table) - shared:
            notes.append(
                f"Left out: {counted(alone, 'item')} that only the {role} judge was asked."
            )
        if "no_threshold" not in flags and (failed := len(np.unique(main.item[np.isnan(earned)]))):
            notes.append(
                f"Left out: {counted(failed, 'item')} on which the {role} judge's call failed."
            )
        told = [flag for flag in flags if role == "base" or flag not in ONE_ANSWER_FLAGS]
        notes += [f"The {role} judge{REASONS[flag][2:]}" for flag in told]
    if main.flawed is not None and not main.balanced:
        notes.append(
            "All conversations that both judges answered have one label, so only one kind of "
            "mistake can show."
        )
    documents = len(np.unique(main.document))
    if documents < main.items and (caution := few_documents(documents)):
        notes.append(caution)
    return notes
