"""A log's failure rate from a random labelled sample and a judge's answers on all of it."""

import numpy as np

from rankjudge.rating.arrays import Floats, Indices
from rankjudge.rating.estimates import Estimate, cluster_codes, clustered_variance
from rankjudge.rating.intervals import Z95, t95, wilson


def failure_rate(flagged: Floats, failed: Floats, clusters: Indices) -> Estimate:
    """Prediction-powered inference (Angelopoulos et al., PPI++). `failed` is NaN where unlabelled.

    The labels' mean is moved by how much more the judge flags outside the sample than inside it,
    weighted by how well the judge follows the labels. A useless judge gets no weight.
    """
    known = ~np.isnan(failed)
    labels, inside, outside = failed[known], flagged[known], flagged[~known]
    count, weight = len(labels), 0.0
    if inside.var() > 0:
        slope = np.mean((labels - labels.mean()) * inside) / inside.var()
        weight = float(np.clip(slope, 0, 1)) * len(outside) / len(flagged)
    value = float(np.clip(labels.mean() + weight * (outside.mean() - inside.mean()), 0, 1))

    residual = labels - weight * inside
    codes = cluster_codes(clusters, len(flagged))
    influence = np.empty(len(flagged))
    influence[known] = (residual - residual.mean()) / count
    influence[~known] = weight * (outside - outside.mean()) / len(outside)
    variance = clustered_variance(influence, codes)[0]
    freedom = clustered_variance(residual, cluster_codes(codes[known], count))[1]
    # As if the judge had erred once more, since a sample can miss its rare mistakes altogether.
    variance += (weight / count) ** 2
    worth = value * (1 - value) / variance if variance > 0 and 0 < value < 1 else count
    worth *= (Z95 / t95(max(freedom, 1))) ** 2
    return Estimate(value, *wilson(value * worth, worth))
