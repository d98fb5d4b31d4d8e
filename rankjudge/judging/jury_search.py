"""The best jury among recorded judges: chosen on half of the pairs, and scored on the others."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rankjudge.core.errors import InputError
from rankjudge.core.records import CREDIT_COLUMNS, Criterion
from rankjudge.core.text import digest
from rankjudge.judging.judges import JURY
from rankjudge.judging.jury_replay import Court, recorded_ballots
from rankjudge.leaderboard.results import Results
from rankjudge.rating.arrays import Flags, Floats, Indices, one_thread
from rankjudge.rating.detection import balanced_accuracy, balanced_difference
from rankjudge.rating.estimates import Estimate, few_documents, paired, share
from rankjudge.readers.audit_labels import EXCLUDED
from rankjudge.readers.matches import read_matches

LEAST_COVERAGE = 0.9
_MOST_CANDIDATES = 72  # every jury of up to three of these is tried
_BEAM = 5  # the best juries of each size, from which larger ones grow
_FREE = ("baseline:", "local:", "reward:")


@dataclass(frozen=True)
class Choice:
    members: tuple[str, ...]  # in the order in which a roster should list them
    cost_per_pair_usd: float | None
    choosing_accuracy: float  # optimistic, since it was chosen for this
    accuracy: Estimate  # on the held-out pairs


@dataclass(frozen=True)
class JuryResult:
    jury: Choice
    single: Choice  # the best single judge under the same limit, chosen on the same pairs
    gain: Estimate  # the jury minus that judge, paired on the held-out pairs
    criterion: Criterion
    balanced: bool  # on singles, each accuracy is balanced accuracy
    choosing_pairs: int
    held_out_pairs: int
    split_by: str
    candidates: int
    juries_tried: int
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `jury --json` prints."""
        return asdict(self)


@one_thread()
def best_jury(
    matches: Any,
    *,
    max_cost_per_pair: float | None = None,
    max_size: int = 5,
    criterion: Criterion | None = None,
    seed: int = 0,
    columns: Mapping[str, str] | None = None,
) -> JuryResult:
    """Search `matches` (anything that `rate` accepts) for the most accurate jury within the limits.

    No model is called. Of equally accurate juries the smallest, and then the cheapest, wins.
    """
    if max_size < 1 or not (max_cost_per_pair or 0) >= 0:
        raise InputError("--max-size must be at least 1, and --max-cost-per-pair 0 or more.")
    results = Results.of(read_matches(matches, columns, replies=False))
    results.check_labelled("Choosing a jury")
    if not results.knows("verdict") and not results.knows("passed"):
        raise InputError(
            "A jury needs each judge's verdict, or its pass or fail, and these matches do not "
            "record it. A score passes or fails once its judge has a `threshold`."
        )
    column = CREDIT_COLUMNS[criterion := results.criterion(criterion)]

    scored, audit = ~np.isnan(results.credit(column)), results.matches.labels()
    sound = np.array([audit.get(pair) not in EXCLUDED for pair in results.pair_ids])
    usable = sound & scored.any(axis=1)
    named = results.of_pair("document_id")
    first = np.unique(results.documents, return_index=True)[1]
    names = [named.names[code] if code >= 0 else None for code in named.codes[first]]
    keys = [name or results.pair_ids[pair] for name, pair in zip(names, first, strict=True)]
    groups = np.array([digest([seed, key]) for key in keys])[results.documents]
    choosing = usable & np.isin(groups, _half(groups[usable]))
    held_out = usable & ~choosing

    passes = results.passes if criterion == "verdict" else None
    if passes is not None and any(len(set(passes[half])) < 2 for half in (choosing, held_out)):
        raise InputError(
            "Each half needs flawed and sound conversations. Label more, or try another --seed."
        )

    def weights(half: Flags) -> Floats:
        """On singles each label weighs a half, so that one answer for everything earns 50%."""
        kind = np.zeros(half.sum(), np.intp) if passes is None else passes[half].astype(np.intp)
        sizes = np.bincount(kind)
        return np.asarray(1 / (len(sizes) * sizes[kind]))

    cost, limit = _costs(results), max_cost_per_pair
    notes = list(results.matches.notes)
    if limit is not None and not results.knows("cost_usd"):
        limit = None
        notes.append(f"The matches record no costs, so the only limit is {max_size} members.")
    judges, left_out = _candidates(results, scored[usable].mean(axis=0), cost, limit)
    if not len(judges):
        raise InputError(" ".join(["No judge is left to choose from.", *left_out]))

    ballots = recorded_ballots(results, column)
    alone = ballots.credit[judges][..., choosing].mean(axis=1) @ weights(choosing)
    # Best first, which is the order that settles ties.
    judges = judges[np.lexsort((cost[judges], -alone.round(9)))][:_MOST_CANDIDATES]
    seats = min(max_size, len(judges))
    chooser, examiner = (
        Court(ballots.of(judges, part), seats, weights(part)) for part in (choosing, held_out)
    )
    jury, tried = _search(chooser, cost[judges], limit, seats)
    single = np.zeros(1, np.intp)

    # A failed call counts against the judge or jury that made it, and in favour of no other.
    failed = results.grid(pa.chunked_array([results.has_status("error")])) == 1
    asked, clusters = (scored | failed)[held_out], groups[held_out]

    def examined(members: Indices) -> Floats:
        met = asked[:, judges[members]].all(axis=1)
        return np.where(met, examiner.credit(members[None])[0], np.nan)

    def flawed(met: Flags) -> Flags | None:
        if passes is None or len(set(passes[held_out][met])) < 2:
            return None
        return np.asarray(~passes[held_out][met])

    def choice(members: Indices) -> Choice:
        spend, earned = float(cost[judges[members]].sum()), examined(members)
        met = ~np.isnan(earned)
        return Choice(
            tuple(results.judges[judge] for judge in judges[members]),
            None if np.isnan(spend) else spend,
            float(chooser.accuracy(members[None])[0]),
            share(earned[met], clusters[met])
            if (bad := flawed(met)) is None
            else balanced_accuracy(1 - earned[met], bad, clusters[met]),
        )

    lead = examined(jury) - examined(single)
    fair = ~np.isnan(lead) & scored[held_out, judges[0]]
    if not fair.any():
        raise InputError("The judges that were chosen share no held-out pair; judge more pairs.")
    gain = Estimate(0, 0, 0)
    if len(jury) > 1 and (bad := flawed(fair)) is not None:
        gain = balanced_difference(lead[fair], bad, clusters[fair])
    elif len(jury) > 1:
        gain = paired(lead[fair], clusters[fair])
    if any(names) and (caveat := few_documents(len(set(clusters)))):
        notes.append(f"Held out: {caveat[0].lower()}{caveat[1:]}")
    return JuryResult(
        choice(jury),
        choice(single),
        gain,
        criterion,
        passes is not None,
        int(choosing.sum()),
        int(held_out.sum()),
        "document" if any(names) else "pair",
        len(judges),
        tried,
        (*notes, *left_out),
    )


def _half(groups: NDArray[np.str_]) -> NDArray[np.str_]:
    """The first groups by name, which is a hash, that hold about half of the pairs."""
    names, sizes = np.unique(groups, return_counts=True)
    if len(names) < 2:
        raise InputError("Choosing and scoring a jury takes pairs from at least two documents.")
    return names[: 1 + np.abs(sizes.cumsum()[:-1] - len(groups) / 2).argmin()]


def _costs(results: Results) -> Floats:
    """Each judge's mean for a pair; NaN where it is unknown."""
    spent = results.grid(results.table["cost_usd"])
    known = (~np.isnan(spent)).sum(axis=0)
    free = np.any([_is_a(results, prefix) for prefix in _FREE], axis=0)
    return np.where(known, np.nansum(spent, axis=0) / known.clip(1), np.where(free, 0, np.nan))


def _is_a(results: Results, prefix: str) -> Flags:
    models = pc.coalesce(results.table["model"], results.table["judge"])
    return np.asarray((results.grid(pc.starts_with(models, prefix)) == 1).any(axis=0))


def _candidates(
    results: Results, coverage: Floats, cost: Floats, limit: float | None
) -> tuple[Indices, list[str]]:
    bars = {
        "already a jury": _is_a(results, JURY),
        f"scored on under {LEAST_COVERAGE:.0%} of the pairs": coverage < LEAST_COVERAGE,
    }
    if results.knows("label_passed"):
        scores, passed = (results.grid(results.table[name]) for name in ("score", "passed"))
        undecided = ~np.isnan(scores).all(axis=0) & np.isnan(passed).all(axis=0)
        bars["a score with no `threshold`, which casts no vote"] = np.asarray(undecided)
    if limit is not None:
        bars |= {"no recorded cost": np.isnan(cost), "over the limit alone": _over(cost, limit)}
    names, notes, out = np.array(results.judges), [], np.zeros(len(cost), bool)
    for reason, barred in bars.items():
        if (barred & ~out).any():
            notes.append(f"Left out, {reason}: {', '.join(names[barred & ~out])}.")
        out |= barred
    return np.flatnonzero(~out), notes


def _over(cost: Floats, limit: float) -> Flags:
    return cost > limit * (1 + 1e-9)


def _search(court: Court, cost: Floats, limit: float | None, seats: int) -> tuple[Indices, int]:
    """The best jury found, and how many were tried."""
    leaders: dict[int, list[list[int]]] = {}
    best, best_accuracy, tried = np.zeros(1, np.intp), -1.0, 0
    for size in range(1, seats + 1):
        # One more member seldom turns a vote, so juries also grow by two.
        seeds = [[]] if size <= 3 else leaders.get(size - 1, []) + leaders.get(size - 2, [])
        grown = {
            tuple(sorted([*members, *added]))
            for members in seeds
            for added in combinations(set(range(len(cost))) - set(members), size - len(members))
        }
        juries = np.array(sorted(grown), np.intp).reshape(-1, size)
        if limit is not None:
            juries = juries[~_over(cost[juries].sum(axis=1), limit)]
        if not len(juries):
            continue
        accuracy, tried = court.accuracy(juries).round(9), tried + len(juries)
        ranked = np.lexsort((juries.sum(axis=1), cost[juries].sum(axis=1), -accuracy))
        leaders[size] = juries[ranked[:_BEAM]].tolist()
        if accuracy[ranked[0]] > best_accuracy:
            best, best_accuracy = juries[ranked[0]], accuracy[ranked[0]]
    return best, tried
