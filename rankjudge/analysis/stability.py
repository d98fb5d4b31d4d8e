"""Whether the ranking survives other ways of making it."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from rankjudge.analysis.study import Study, Unavailable, table_of
from rankjudge.core.records import CREDIT_COLUMNS
from rankjudge.rating.arrays import Flags, Floats, Indices
from rankjudge.rating.connectivity import informative
from rankjudge.rating.eip import eip
from rankjudge.rating.fit import sample_orders
from rankjudge.readers.audit_labels import EXCLUDED

SHARES = (0.1, 0.2, 0.5, 0.8)
_TOO_FEW = "Rank correlation takes at least three judges with an Elo."


def rank_agreement(study: Study) -> pa.Table:
    """Spearman's and Kendall's correlation between this ranking and each variant of it."""
    rows = [
        {"comparison": name} | correlation
        for name, first, second in _variants(study)
        if (correlation := _correlation(first, second))
    ]
    return table_of(rows, _TOO_FEW)


def subsample_stability(study: Study, draws: int = 20, seed: int = 0) -> pa.Table:
    """Correlation with the full ranking on random shares of the rated pairs.

    Documents are drawn whole, except under the paper's method.
    `low` and `high` span nine draws in ten.
    """
    random, full, rows = np.random.default_rng(seed), _scores(study), []
    rated = _rated(study)
    credit = study.cautious_credit[rated]
    groups = study.results.twins[study.rows] if study.method == "paper" else study.clusters
    _, group, sizes = np.unique(groups[rated], return_inverse=True, return_counts=True)
    if not (shares := [share for share in SHARES if round(share * len(credit))]):
        raise Unavailable(_TOO_FEW)
    samples = np.array([_drawn(sizes, s, random)[group] for s in shares for _ in range(draws)])
    orders = np.split(sample_orders(credit, samples, study.method, full), len(shares))
    counts = samples.sum(axis=1).reshape(len(shares), draws)
    for share, size, refits in zip(shares, map(round, counts.mean(axis=1)), orders, strict=True):
        found = [c for scores in refits if (c := _correlation(full, scores))]
        for statistic in ("spearman", "kendall") if found else ():
            values = [correlation[statistic] for correlation in found]
            low, high = np.percentile(values, [5, 95])
            rows.append(
                {"share": share, "pairs": size, "statistic": statistic, "draws": len(found)}
                | {"mean": np.mean(values), "low": low, "high": high}
            )
    return table_of(rows, _TOO_FEW)


def _drawn(sizes: Indices, share: float, random: np.random.Generator) -> Flags:
    """Random groups that come as near as they can to this share of the pairs."""
    order, drawn = random.permutation(len(sizes)), np.zeros(len(sizes), bool)
    drawn[order[: abs(sizes[order].cumsum() - share * sizes.sum()).argmin() + 1]] = True
    return drawn


def _rated(study: Study) -> Flags:
    """The pairs that the ranking rests on, with those that only a failed call makes informative."""
    fates = study.ratings.fates
    unrated = np.any([fates[name] for name in ("trimmed", *EXCLUDED) if name in fates], axis=0)
    return np.asarray(informative(study.cautious_credit) & ~unrated[study.rows])


def _variants(study: Study) -> Iterator[tuple[str, Floats, Floats]]:
    ours, credit, kept = _scores(study), study.cautious_credit, _rated(study)
    table = study.results.table
    for criterion, column in CREDIT_COLUMNS.items():
        same = table[column].equals(table[CREDIT_COLUMNS[study.ratings.criterion]])
        if study.results.knows(column) and not same:
            yield f"Criterion: {criterion}", ours, _scores(study.view(criterion=criterion))
    method = "paper" if study.method == "calibrated" else "calibrated"
    yield f"Method: {method}", ours, _scores(study.view(method=method))

    rated = ~np.isnan(ours)
    complete = kept & ~np.isnan(credit[:, rated]).any(axis=1)
    if rated.any() and complete.any():
        scores = ours.copy()
        scores[rated] = eip(credit[np.ix_(complete, rated)])[0]
        yield "EIP in place of Elo", ours, scores
    yield "Pairwise against pointwise", *_by_protocol(study, ours)

    pool = kept | study.ratings.fates["trimmed"][study.rows]
    samples = {"Without the cut": (kept, pool)} if (pool != kept).any() else {}
    if study.results.knows("generator"):
        generators, of_pair = study.of_pair("generator")
        # Against the others' pairs, since a part agrees with the whole that contains it.
        for index, name in enumerate(generators[: 1 if len(generators) == 2 else None]):
            own, rest = (kept & part for part in (of_pair == index, of_pair != index))
            if own.any() and rest.any():
                samples[f"Pairs by {name} against the rest"] = own, rest
    if samples:
        chosen = np.concatenate(list(samples.values()))[:, pool]
        orders = sample_orders(credit[pool], chosen, study.method, ours)
        yield from zip(samples, orders[::2], orders[1::2], strict=True)


def _by_protocol(study: Study, elo: Floats) -> tuple[Floats, Floats]:
    """For each model that judged both ways, the mean Elo of its judges under each protocol."""
    models, protocols = (np.array(study.of_judge(name)) for name in ("model", "protocol"))
    means = []
    for model in dict.fromkeys(filter(None, models)):
        own = (models == model) & ~np.isnan(elo)
        both = [elo[own & (protocols == protocol)] for protocol in ("pairwise", "pointwise")]
        if all(map(len, both)):
            means.append([ratings.mean() for ratings in both])
    pairwise, pointwise = np.reshape(means, (-1, 2)).T
    return pairwise, pointwise


def _scores(study: Study) -> Floats:
    """Elo in the first group only, as other groups are on other scales."""
    rated = study.here.cautious_fit
    first = np.isin(np.arange(len(rated.elo)), rated.groups[:1])
    return np.where(first, rated.elo, np.nan)


def _correlation(first: Floats, second: Floats) -> dict[str, float] | None:
    """Spearman's rho and Kendall's tau-b, both from the signs of the judges' differences."""
    both = ~np.isnan(first + second)
    x, y = (np.sign(np.subtract.outer(scores[both], scores[both])) for scores in (first, second))
    if both.sum() < 3 or not x.any() or not y.any():
        return None

    def cosine(u: Floats, v: Floats) -> float:
        return float(np.vdot(u, v) / np.sqrt(np.vdot(u, u) * np.vdot(v, v)))

    spearman = cosine(x.sum(axis=1), y.sum(axis=1))
    return {"spearman": spearman, "kendall": cosine(x, y), "judges": int(both.sum())}
