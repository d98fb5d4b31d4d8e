import json

import numpy as np
import pytest

from rankjudge.core.errors import InputError
from rankjudge.leaderboard import place, rate
from rankjudge.rating.simulate import simulate
from tests.support.frames import frame

PANEL = [1800, 1650, 1500, 1400, 1200]
both_methods = pytest.mark.parametrize("method", ["calibrated", "paper"])


def elos(ratings):
    return np.array([ratings[f"j{index}"].elo for index in range(len(PANEL))])


@both_methods
@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("member", [1, 5])
def test_a_copy_of_a_panel_member_ties_with_it(method, missing, member):
    credit = np.c_[simulate(PANEL, 200, missing=missing, orders=2), np.zeros(200)]
    panel = frame(credit)
    before = rate(panel, method=method)
    after = place(frame(credit[:, [member]], ["copy"]), panel, method=method)
    copy, original = after["copy"], after[f"j{member}"]
    assert (copy.elo, copy.rank, copy.accuracy) == (original.elo, original.rank, original.accuracy)
    assert after.compare("copy", f"j{member}").p_value == 1
    assert elos(after).mean() == pytest.approx(elos(before).mean())
    assert (after.fates["trimmed"] == before.fates["trimmed"]).all()


@both_methods
@pytest.mark.parametrize(("credit", "flag", "rank"), [(1, "unbeaten", 1), (0, "winless", 6)])
def test_an_extreme_newcomer_leaves_the_panel_in_place(method, credit, flag, rank):
    panel = frame(simulate(PANEL, 200))
    after = place(frame(np.full((200, 1), credit), ["new"]), panel, method=method)
    assert (after["new"].flags, after["new"].rank) == ((flag,), rank)
    before = rate(panel, method=method)
    assert after.compare("j0", "j4").ci95 == pytest.approx(
        before.compare("j0", "j4").ci95, rel=0.02
    )
    for row in before.judges:
        assert after[row.judge].elo == pytest.approx(row.elo, abs=row.ci95 / 10)
        if method == "calibrated":  # the paper's own intervals have another origin
            assert after[row.judge].ci95 == pytest.approx(row.ci95, rel=0.02)


@pytest.mark.parametrize("pairs", [1, 3, 10])
def test_few_pairs_give_a_wide_interval_and_leave_the_panel_alone(pairs):
    credit = simulate([*PANEL, 1500], 200)
    panel = frame(credit[:, :5])
    after = place(frame(credit[:pairs, 5:], ["new"]), panel)
    json.dumps(after.to_dict(), allow_nan=False)
    assert after["new"].reason if after["new"].elo is None else after["new"].ci95 > 200
    assert elos(after) == pytest.approx(elos(rate(panel)), abs=10)


def test_placement_recovers_a_newcomers_elo():
    errors, widths = [], []
    for seed in range(60):
        credit = simulate([*PANEL, 1700], 400, seed=seed)
        new = place(frame(credit[:, 5:], ["new"]), frame(credit[:, :5]))["new"]
        errors.append(new.elo - 1500 - (1700 - np.mean(PANEL)))
        widths.append(new.ci95)
    assert abs(np.mean(errors)) < 12
    assert 1.96 * np.std(errors) == pytest.approx(np.mean(widths), rel=0.2)


def test_newcomers_on_other_pairs_are_not_placed():
    panel = frame(simulate(PANEL, 50))
    assert place(frame([[1], [0]], ["new"], "q"), panel)["new"].elo is None
    pair_of_judges = frame([[1, 0], [0, 1]] * 3, ["x", "y"], "q")
    assert place(pair_of_judges, panel)["x"].flags[0] == "disconnected"


def test_a_name_in_use_is_refused():
    with pytest.raises(InputError, match="j1"):
        place(frame([[1]], ["j1"]), frame([[1, 0]]))
