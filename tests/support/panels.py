"""A simulated panel whose matches have every column that the analyses read."""

import numpy as np
import pyarrow as pa

from rankjudge.core.records import matches_table
from rankjudge.core.scoring import award_credit
from tests.support.pairs import TYPES


def simulated_matches(judges=8, pairs=300, *, seed=0, mislabelled=0.0):
    """Judges get better and dearer in order. Pairs whose id ends in `!` have a wrong label."""
    random = np.random.default_rng(seed)
    names = judges if isinstance(judges, list) else [f"judge-{n:02}" for n in range(judges)]
    shape, sizes = (pairs, len(names)), (2, 5, len(TYPES))
    count = np.prod(sizes)
    truth = random.integers(count, size=(pairs, 1))
    wrong = random.random((pairs, 1)) < mislabelled
    label = np.where(wrong, (truth + random.integers(1, count, size=truth.shape)) % count, truth)
    logit = np.linspace(-1.5, 2.5, len(names)) - random.normal(0, 1.5, (pairs, 1))
    # Judges that fail often fail alike.
    decoy = (truth + random.integers(1, count, size=truth.shape)) % count
    guess = np.where(random.random(shape) < 0.4, decoy, random.integers(count, size=shape))
    answer = np.where(random.logistic(size=shape) < logit, truth, guess)
    pair, judge = np.indices(shape)

    def named(options, codes):
        return pa.array(options).take(np.broadcast_to(codes, shape).ravel() % len(options))

    def diagnosis(columns, codes):
        parts = codes % 2, codes // 2 % 5, codes // 10
        options = (["A", "B"], np.arange(1, 6, dtype=np.int32), TYPES)
        return dict(zip(columns, map(named, options, parts), strict=True))

    columns = {
        "judge": named(names, judge),
        "model": named([f"openai:{name}" for name in names], judge),
        "pair_id": named([f"p{n:05}{'!' * int(bad)}" for n, bad in enumerate(wrong[:, 0])], pair),
        "domain": named(["fin", "med", "ml"], pair),
        "user_behavior": named(["focused", "skeptical", "scattered", "misinformed"], pair // 2),
        "generator": named([f"openrouter:lab/{names[-1]}", "hf:lab/writer"], pair),
        "status": named(["ok"], pair),
        "cost_usd": named(
            1e-4 * 1.1 ** np.arange(len(names)) * random.uniform(1, 9, len(names)), judge
        ),
        "completion_tokens": named(random.integers(50, 4000, len(names)), judge),
        **diagnosis(("verdict", "flawed_round", "failure_type"), answer),
        **diagnosis(("label_verdict", "label_round", "label_type"), label),
    }
    return award_credit(matches_table(columns))
