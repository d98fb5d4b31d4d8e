"""Results drawn from the Bradley-Terry model, for power planning and for checking the methods."""

import numpy as np
from numpy.typing import ArrayLike

from rankjudge.rating.arrays import ELO_PER_LOGIT, Floats, sigmoid


def simulate(
    judge_elo: ArrayLike,
    pairs: int,
    *,
    difficulty: tuple[float, float] = (1290, 260),
    missing: float = 0.0,
    orders: int = 1,
    documents: int = 1,
    luck: float = 0.0,
    seed: int = 0,
) -> Floats:
    """Credit for pairs whose Elo is normal with the mean and deviation in `difficulty`.

    A share `missing` of the matches is not scored. Each match is the mean of `orders` independent
    tries, so 2 gives the half credit of judging in both orders. Pair n is about document
    n modulo `documents`, on which each judge has luck of its own: normal, of `luck` logits.
    """
    random = np.random.default_rng(seed)
    pair_elo = random.normal(*difficulty, size=(pairs, 1))
    logits = (np.asarray(judge_elo, dtype=float) - pair_elo) / ELO_PER_LOGIT
    if luck:
        logits += random.normal(0, luck, (documents, logits.shape[1]))[np.arange(pairs) % documents]
    credit = random.binomial(orders, sigmoid(logits)) / orders
    credit[random.random(credit.shape) < missing] = np.nan
    return credit
