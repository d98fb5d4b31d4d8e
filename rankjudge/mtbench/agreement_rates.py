"""`agreement`: how often two kinds of voter choose the same winner."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.errors import InputError
from rankjudge.core.text import name_key
from rankjudge.mtbench.ballots import EXPERTS, HUMAN, read_ballots
from rankjudge.mtbench.names import listed
from rankjudge.rating.arrays import Indices

MOST_KINDS = 200  # every two are compared
_GAP_BINS = 5
_LOSS, _TIE, _WIN, _NO_VERDICT = range(4)


@dataclass(frozen=True)
class Agreement:
    comparisons: list[dict[str, Any]]  # one for each two kinds of voter
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `mtbench agreement --json` prints."""
        return dict(vars(self))


def agreement(
    votefiles: Any,
    *,
    judges: Sequence[str] = (),
    humans: Sequence[str] = EXPERTS,
    columns: Mapping[str, str] | None = None,
) -> Agreement:
    """Compare the voters of one or more files or tables, of votes or of judgments.

    Voters whose names match a pattern in `humans` are one kind, "human". `judges` keeps only
    those kinds. A judgment without a verdict agrees with nobody.
    """
    ballots, notes = read_ballots(votefiles, listed(humans), columns)
    known = sorted(ballots["kind"].unique().to_pylist(), key=lambda kind: (kind == HUMAN, kind))
    kinds = _chosen(known, listed(judges))
    ballots = ballots.filter(pc.field("kind").isin(pa.array(kinds, pa.string())))
    if not (comparisons := list(_compare(ballots, kinds))):
        raise InputError(
            "No two votes share a question, turn and pair of models. "
            f"The voters are: {', '.join(known) or 'none':.400}."
        )

    def humans_first(comparison: dict[str, Any]) -> tuple[bool, bool, str, str]:
        one, other = comparison["voters"]
        return other != HUMAN, one == other, one, other

    return Agreement(sorted(comparisons, key=humans_first), notes)


def _chosen(known: list[str], judges: Sequence[str]) -> list[str]:
    spelled = {name_key(kind): kind for kind in known}  # FastChat says gpt4-pair for gpt-4_pair
    wanted = {name if name in known else spelled.get(name_key(name)) for name in judges}
    if None in wanted:
        raise InputError(f"--judges must be among: {', '.join(known):.400}.")
    kinds = [kind for kind in known if kind in wanted or not wanted]
    if len(kinds) > MOST_KINDS:
        raise InputError(
            f"{len(kinds):,} kinds of voter, such as {kinds[0]}, are over the limit of "
            f"{MOST_KINDS}. Make people one kind with --humans PATTERN, or choose with --judges."
        )
    return kinds


def _compare(ballots: pa.Table, kinds: list[str]) -> Iterator[dict[str, Any]]:
    """Votes are first counted by item and kind, so a crowd costs no more than its votes."""
    first, second, question = (
        pc.index_in(ballots[name], ballots[name].unique()).to_numpy()
        for name in ("first", "second", "question")
    )
    kind = pc.index_in(ballots["kind"], pa.array(kinds, pa.string())).to_numpy()
    turn, models = ballots["turn"].to_numpy(), _groups(first, second)[0]
    item = _groups(models, turn, question)[0]
    cell, example = _groups(item, kind)
    outcome = np.nan_to_num(2 * ballots["score"].to_numpy(), nan=_NO_VERDICT).astype(np.intp)
    counts = np.bincount(4 * cell + outcome, minlength=4 * len(example)).reshape(-1, 4)
    item, kind, turn, models = (column[example] for column in (item, kind, turn, models))

    rivalry = _groups(models, kind)[0]
    lost, _, won, _ = _sums(counts, rivalry)[rivalry].T
    band = np.minimum(abs(won - lost) * _GAP_BINS // np.maximum(won + lost, 1), _GAP_BINS - 1)

    one, other, confusions = _confusions(item, counts)
    voters = kind[one] * len(kinds) + kind[other]
    turns: dict[int, dict[str, Indices]] = defaultdict(dict)
    group, example = _groups(voters, turn[one])
    for at, confusion in zip(example, _sums(confusions, group), strict=True):
        turns[voters[at]][str(turn[one[at]])] = confusion
    bands: dict[int, dict[int, list[Indices]]] = defaultdict(lambda: defaultdict(list))
    group, example = _groups(voters, models[one])
    for at, confusion in zip(example, _sums(confusions, group), strict=True):
        if won[other[at]] or lost[other[at]]:
            bands[voters[at]][int(band[other[at]])].append(confusion)

    for two, by_turn in turns.items():
        names = [kinds[place] for place in divmod(two, len(kinds))]
        times = 2 if names[0] == names[1] else 1
        yield {
            "voters": names,
            **_measures(list(by_turn.values()), times),
            "turns": {label: _measures([found], times) for label, found in by_turn.items()},
            "by_gap": [
                {
                    "gap": [place / _GAP_BINS, (place + 1) / _GAP_BINS],
                    "model_pairs": len(found),
                    **_measures(found, times),
                }
                for place, found in sorted(bands[two].items())
            ],
        }


def _confusions(item: Indices, counts: Indices) -> tuple[Indices, Indices, Indices]:
    """Every two rows of one item, and how many pairs of their votes had each two outcomes.

    A row also meets itself. There, each two of its votes count in both orders.
    """
    rows = np.arange(len(item))
    reach = np.searchsorted(item, item, side="right") - rows
    one = np.repeat(rows, reach)
    other = one + np.arange(len(one)) - np.repeat(np.cumsum(reach) - reach, reach)
    confusions = counts[one, :, None] * counts[other, None, :]
    confusions[one == other] -= counts[:, :, None] * np.eye(4, dtype=np.intp)
    met = confusions.any(axis=(1, 2))
    return one[met], other[met], confusions[met]


def _groups(*columns: Indices) -> tuple[Indices, Indices]:
    """Each row's place among the distinct rows, in sorted order, and one row of each."""
    order = np.lexsort(columns[::-1])
    starts = np.arange(len(order)) == 0
    for column in columns:
        starts[1:] |= np.diff(column[order]) != 0
    group = np.empty(len(order), np.intp)
    group[order] = np.cumsum(starts) - 1
    return group, order[starts]


def _sums(values: Indices, group: Indices) -> Indices:
    sums = np.zeros((group.max(initial=-1) + 1, *values.shape[1:]), np.intp)
    np.add.at(sums, group, values)
    return sums


def _measures(confusions: Sequence[Indices], times: int) -> dict[str, Any]:
    """`times` is how often each comparison was counted."""
    total = np.sum(confusions, axis=0)
    decisive = total.copy()
    decisive[_TIE] = decisive[:, _TIE] = 0
    return {"with_ties": _measure(total, times), "without_ties": _measure(decisive, times)}


def _measure(confusion: Indices, times: int) -> dict[str, Any]:
    total, agreed = int(confusion.sum()), int(confusion[:_NO_VERDICT].trace())
    rate = kappa = None
    if total:
        # Cohen's kappa over both orders of the two models, so that their names cannot matter.
        one, other = confusion.sum(axis=1).tolist(), confusion.sum(axis=0).tolist()
        decisive = (one[_LOSS] + one[_WIN]) * (other[_LOSS] + other[_WIN])
        rate, chance = agreed / total, (one[_TIE] * other[_TIE] + decisive / 2) / total**2
        kappa = (rate - chance) / (1 - chance) if chance < 1 else None
    return {"agreed": agreed // times, "total": total // times, "rate": rate, "kappa": kappa}
