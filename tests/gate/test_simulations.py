"""Short, seeded runs of benchmarks/gate.py."""

import numpy as np
import pytest

from benchmarks.gate import WORLDS, simulate


@pytest.fixture(scope="module")
def shares():
    results = [simulate(world, runs=40) for world in WORLDS]
    return {name: np.mean([result[name] for result in results]) for name in results[0]}


def test_intervals_cover_and_an_unchanged_judge_passes(shares):
    assert shares.pop("an unchanged judge fails") <= 0.05
    assert shares.pop("the same, with no threshold") <= 0.05
    # 160 runs measure a coverage to about 4 points.
    assert {name: share for name, share in shares.items() if not 0.89 <= share < 1} == {}
