"""Rating the judges in a matches table, and placing new judges on a panel's scale."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from rankjudge.core.errors import InputError
from rankjudge.core.parts import Part
from rankjudge.core.records import CREDIT_COLUMNS, Criterion
from rankjudge.leaderboard.ratings import Ratings
from rankjudge.leaderboard.results import Results
from rankjudge.rating.arrays import Flags
from rankjudge.rating.curation import fates, hardest
from rankjudge.rating.fit import fit
from rankjudge.rating.likelihood import Method
from rankjudge.readers.audit_labels import EXCLUDED, chosen_labels
from rankjudge.readers.matches import read_matches

DEFAULT_TRIM = 0.05


def rate(
    matches: Any,
    *,
    method: Method = "calibrated",
    trim: float | None = None,
    criterion: Criterion | None = None,
    labels: Any = None,
    columns: Mapping[str, str] | None = None,
    part: Part | None = None,
) -> Ratings:
    """Rank judges by Bradley-Terry Elo, with 95% intervals.

    `matches` is a DataFrame, a Dataset, an Arrow table, a list of dicts, a source or a list of
    sources. `trim` is the share of hardest pairs to leave out. It defaults to a release's own
    setting, to 0 for a source that is already cut, and otherwise to 0.05. Pairs that are audited
    as ambiguous or noise leave before that cut; `labels` replaces the sources' own audit labels.
    The default `criterion` is the strictest that all the judges answer. `columns` maps our
    names for columns to the table's own. `part` picks a fixed half of the documents.

    Time and memory grow with the matches, and the intervals invert a judges by judges matrix;
    `credit` and the analyses hold all pairs by judges. While a fit runs, BLAS is limited to one
    thread, because its threads stall when a core is busy.
    """
    if method not in get_args(Method):
        raise InputError(f"method must be one of {', '.join(get_args(Method))}, not {method!r}.")
    results = matches
    if not isinstance(results, Results):
        results = Results.of(read_matches(matches, columns, replies=False), part)
    source = results.matches
    if trim is None:
        trim = source.rating.get("trim", 0 if source.already_cut else DEFAULT_TRIM)
    check_trim(trim)
    criterion = results.criterion(criterion)
    credit = results.credit_sheet(CREDIT_COLUMNS[criterion])
    audit, notes = chosen_labels(labels, source.labels, results.pair_ids)
    audited = _audited_out(audit, results.pair_ids)
    remaining = credit
    for pairs in audited.values():
        remaining = remaining.only(~pairs)
    trimmed, strength = hardest(remaining, results.pair_ids, trim, method)
    fate = fates(credit, trimmed, **audited)
    rated = fit(credit.only(fate["kept"]), method, start=strength, clusters=results.clusters)
    asked = results.asked_sheet(CREDIT_COLUMNS[criterion]) or credit
    notes = [*source.notes, *notes, *results.caveats()]
    return Ratings(
        method, float(trim), criterion, tuple(notes), results, credit, asked, fate, rated, audit
    )


def place(
    newcomers: Any,
    panel: Any,
    *,
    method: Method = "calibrated",
    trim: float | None = None,
    criterion: Criterion | None = None,
    labels: Any = None,
) -> Ratings:
    """Rate new judges together with a panel, on the scale that the panel has by itself.

    The pairs that the panel's curation trimmed or its audit rejected stay out, and the panel
    keeps its mean Elo.
    """
    members, source = read_matches(panel), read_matches(newcomers)
    if clash := set(members.judges.names) & set(source.judges.names):
        raise InputError(f"The panel already has judges named: {', '.join(sorted(clash))}.")
    results = Results.of(read_matches([members, source]))
    criterion = results.criterion(criterion)
    before = rate(members, method=method, trim=trim, criterion=criterion, labels=labels)
    credit = results.credit_sheet(CREDIT_COLUMNS[criterion])
    cut = {before.results.pair_ids[pair] for pair in np.flatnonzero(before.fates["trimmed"])}
    audited = _audited_out(before.labels, results.pair_ids)
    fate = fates(credit, np.array([pair_id in cut for pair_id in results.pair_ids]), **audited)
    positions = np.array([results.judges.index(judge) for judge in before.results.judges])
    # A member's results under a new name are no new evidence: they get that member's rating.
    records = [(pairs.tobytes(), earned.tobytes()) for pairs, earned in credit.columns]
    member = {records[judge]: judge for judge in positions}
    stands_for = np.array([member.get(record, n) for n, record in enumerate(records)])
    stands_for[positions] = positions
    distinct, stands_for = np.unique(stands_for, return_inverse=True)
    scale = [(stands_for[positions[judges]], mean) for judges, mean in before.fit.scale]
    rated = fit(credit.among(distinct).only(fate["kept"]), method, scale, None, results.clusters)
    rated = rated.repeated(stands_for)
    # The fit holds only the panel's largest tier in place, and newcomers move the tiers apart.
    elo = rated.elo.copy()
    for group in rated.groups:
        if old := [judges for judges in before.fit.groups if positions[judges[0]] in group]:
            elo[group] += before.fit.elo[old[0]].mean() - elo[positions[old[0]]].mean()
    scale = [(judges, float(elo[judges].mean())) for judges, _ in rated.scale]
    return replace(
        before,
        notes=before.notes + source.notes,
        results=results,
        sheet=credit,
        asked=results.asked_sheet(CREDIT_COLUMNS[criterion]) or credit,
        fates=fate,
        fit=replace(rated, elo=elo, scale=scale),
    )


def _audited_out(labels: dict[str, str], pair_ids: list[str]) -> dict[str, Flags]:
    return {
        label: np.array([labels.get(pair_id) == label for pair_id in pair_ids])
        for label in (EXCLUDED if labels else ())
    }


def check_trim(trim: object) -> None:
    if not isinstance(trim, int | float) or not 0 <= trim < 1:
        raise InputError(f"trim must be a share from 0 to below 1, such as 0.05, not {trim!r}.")
