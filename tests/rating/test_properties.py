import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.calibration import calibration
from rankjudge.rating import connectivity, likelihood, sheet
from rankjudge.rating.cells import cells_by_count
from rankjudge.rating.connectivity import informative
from rankjudge.rating.curation import fates, hardest
from rankjudge.rating.fit import fit, pair_elo, sample_orders
from rankjudge.rating.sheet import Sheet
from rankjudge.rating.simulate import simulate

METHODS = st.sampled_from(["calibrated", "paper"])
PANEL = [1700, 1600, 1500, 1400, 1300]


def credits(*values):
    shapes = st.tuples(st.integers(1, 14), st.integers(1, 6))
    return arrays(float, shapes, elements=st.sampled_from(values))


def ids(credit):
    return [f"p{pair}" for pair in range(len(credit))]


def cut_of(credit, pair_ids, trim, method):
    return hardest(Sheet.of(credit), pair_ids, trim, method)[0]


@settings(max_examples=150)
@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(credits(0, 1, 1, 0.5, 0.01, np.nan, np.nan), METHODS)
def test_any_results_give_finite_ratings_or_none(credit, method):
    fate = fates(Sheet.of(credit), cut_of(credit, ids(credit), 0.05, method))
    assert (sum(fate.values()) == 1).all()
    rated = fit(credit[fate["kept"]], method)
    has_elo = ~np.isnan(credit[fate["kept"]]).all(axis=0)
    assert (np.isfinite(rated.elo) == has_elo).all() and (np.isfinite(rated.ci95) == has_elo).all()
    assert np.isfinite(pair_elo(Sheet.of(credit), rated)[fate["kept"]]).all()


@settings(max_examples=150)
@given(credits(0, 0, 1, 1, 0.5, 0.25, 0.875), METHODS)
def test_full_coverage_orders_judges_as_accuracy_does(credit, method):
    if informative(credit).any():
        elo, earned = fit(credit, method).elo, credit.sum(axis=0)
        assert (np.sign(elo[:, None] - elo) == np.sign(earned[:, None] - earned)).all()


@given(credits(0, 1, 0.5, np.nan), METHODS)
def test_the_order_of_judges_and_pairs_is_irrelevant(credit, method):
    rated, mirrored = fit(credit, method), fit(credit[::-1, ::-1], method)
    assert mirrored.elo[::-1] == pytest.approx(rated.elo, abs=1e-3, nan_ok=True)
    assert mirrored.ci95[::-1] == pytest.approx(rated.ci95, abs=1e-2, nan_ok=True)


@given(credits(0, 1, 0.5, np.nan))
def test_exchanging_right_and_wrong_mirrors_the_scale(credit):
    assert fit(1 - credit).elo == pytest.approx(3000 - fit(credit).elo, abs=1e-3, nan_ok=True)


@pytest.mark.parametrize("method", ["calibrated", "paper"])
@pytest.mark.parametrize("extremes", [[0], [1], [0, 0, 1]])
def test_extreme_judges_leave_the_others_as_they_were(method, extremes):
    credit = simulate(PANEL, 300)
    before = fit(credit, method)
    after = fit(np.c_[credit, np.tile(extremes, (300, 1))], method)
    assert after.elo[:5] == pytest.approx(before.elo, abs=before.ci95.min() / 10)
    assert after.ci95[:5] == pytest.approx(before.ci95, rel=0.02)
    flags = {5 + index: "unbeaten" if right else "winless" for index, right in enumerate(extremes)}
    assert after.separated == flags
    assert (after.ci95[5:] > 300).all()


def test_tiers_without_upsets_are_flagged_and_their_gap_is_uncertain():
    tier = np.array([[1, 0], [0, 1]] * 50, dtype=float)
    credit = np.block([[tier, np.zeros((100, 2))], [np.ones((100, 2)), tier]])
    rated = fit(credit)
    assert rated.separated == dict.fromkeys(range(4), "separated")
    assert rated.difference(0, 1)[1] < 80 and rated.difference(0, 2)[1] > 300


def test_two_unsurprising_matches_do_not_give_a_narrow_interval():
    credit = np.c_[simulate(PANEL * 4, 300), np.full(300, np.nan)]
    solved = credit[:, :-1].sum(axis=1)
    credit[np.argmax(solved == 19), -1], credit[np.argmax(solved == 1), -1] = 1, 0
    assert fit(credit).ci95[-1] > 700


def test_ties_at_the_cut_ignore_who_was_right():
    credit = np.array([[1, 0]] * 70 + [[0, 1]] * 30, dtype=float)
    cut = cut_of(credit, ids(credit), 0.05, "calibrated")
    assert cut.sum() == 5
    assert (cut_of(credit[::-1], ids(credit), 0.05, "calibrated") == cut).all()
    assert (cut_of(credit[::-1], ids(credit)[::-1], 0.05, "calibrated") == cut[::-1]).all()


def test_the_cut_takes_the_hardest_and_leaves_at_least_one():
    credit = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 0]], dtype=float)
    assert cut_of(credit, ids(credit), 0.01, "paper").tolist() == [False, True, False, False]
    assert cut_of(credit, ids(credit), 0.99, "paper").sum() == 2
    assert not cut_of(credit[:1], ids(credit), 0.05, "paper").any()


@pytest.mark.parametrize("method", ["calibrated", "paper"])
def test_blocks_do_not_change_the_answer(method, monkeypatch):
    credit = simulate(PANEL, 900, missing=0.3, orders=2)
    whole = fit(credit, method)
    monkeypatch.setattr(sheet, "_ENTRIES_PER_PART", 100)
    assert fit(credit, method).elo == pytest.approx(whole.elo)
    assert fit(credit, method).ci95 == pytest.approx(whole.ci95)


@settings(max_examples=100)
@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(credits(0, 1, 1, 0.5, np.nan, np.nan, np.nan), METHODS)
def test_the_ways_for_many_sparse_judges_give_the_same_answer(credit, method):
    def answer():
        rated = fit(credit, method)
        return np.r_[rated.elo, rated.ci95, pair_elo(Sheet.of(credit), rated)], rated.separated

    plain, separated = answer()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sheet, "_worth_packing", lambda met, judges: met < judges - 1)
        patch.setattr(sheet, "_BLOCK_OVERHEAD", 0)
        patch.setattr(connectivity, "_MOST_JUDGES_TO_SQUARE", 0)
        patch.setattr(likelihood, "_MOST_JUDGES_TO_FACTOR", 0)
        assert answer() == (pytest.approx(plain, abs=1e-2, nan_ok=True), separated)


def test_a_long_chain_of_judges_is_fitted_where_conjugate_gradients_stall(monkeypatch):
    credit = np.full((3 * 149, 150), np.nan)
    for pair in range(len(credit)):
        credit[pair, pair // 3 : pair // 3 + 2] = (1, 0) if pair % 3 else (0, 1)
    monkeypatch.setattr(likelihood, "_MOST_JUDGES_TO_FACTOR", 0)
    assert -np.diff(fit(credit).elo) == pytest.approx(400 * np.log10(2))


@given(credits(0, 1, 1, 0.5, np.nan), METHODS)
def test_where_a_fit_starts_does_not_matter(credit, method):
    rated, started = fit(credit, method), fit(credit, method, start=np.arange(6.0) % 4)
    assert started.elo == pytest.approx(rated.elo, abs=1e-6, nan_ok=True)
    assert started.ci95 == pytest.approx(rated.ci95, abs=1e-2, nan_ok=True)


@pytest.mark.parametrize(
    ("judges", "design", "runs"),
    [(2, "complete", 400), (5, "30% missing", 150), (5, "half credit", 150), (21, "complete", 60)],
)
def test_the_default_is_calibrated(judges, design, runs):
    slope, cover, paired_cover = calibration(judges, design, "calibrated", runs)
    assert slope == pytest.approx(1, abs=0.03)
    assert 0.93 <= cover <= 0.97 and 0.93 <= paired_cover <= 0.97


def test_the_paper_doubles_the_gap_between_two_judges():
    assert calibration(2, "complete", "paper", 30)[0] == pytest.approx(2, abs=0.15)


def test_panels_that_judged_many_pairs_are_fitted_a_cell_at_a_time():
    credit = np.full((20 * 300, 200), np.nan)
    for panel in range(20):
        judges = np.arange(10 * panel, 10 * panel + 12) % 200
        credit[300 * panel : 300 * panel + 300, judges] = simulate([1400] * 12, 300, seed=panel)
    assert sum(len(cells.total) for cells in cells_by_count(Sheet.of(credit))) <= 20 * 13


def orders_and_fits(credit, samples, method="calibrated"):
    """Each sample's scores by `sample_orders`, and by a fit of its own; and the whole's Elo."""
    whole = fit(credit, method).elo
    fitted = [fit(credit[sample], method).elo for sample in samples]
    both = sample_orders(credit, samples, method, whole), np.array(fitted), whole[None]
    return [elo - np.nanmean(elo, axis=1, keepdims=True) for elo in both]


@pytest.mark.parametrize("method", ["calibrated", "paper"])
@pytest.mark.parametrize(("missing", "orders"), [(0, 1), (0.3, 1), (0.05, 2)])
def test_one_step_finds_a_large_samples_own_fit(method, missing, orders):
    credit = simulate(np.linspace(1200, 1700, 16), 4000, missing=missing, orders=orders)
    samples = np.random.default_rng(0).random((4, len(credit))) < 0.25
    stepped, fitted, whole = orders_and_fits(credit, samples, method)
    assert 0 < (stepped - fitted).std() < 0.03 * (fitted - whole).std()


def test_a_sample_that_misses_a_judge_or_is_small_gets_a_fit_of_its_own():
    credit = simulate(np.linspace(1200, 1700, 16), 4000, missing=0.05)
    credit[2000:, 3] = np.nan
    pair = np.arange(len(credit))
    stepped, fitted, _ = orders_and_fits(credit, np.array([pair >= 2000, pair % 100 == 0]))
    assert np.isnan(stepped[0]).tolist() == (np.arange(16) == 3).tolist()
    assert (np.argsort(stepped) == np.argsort(fitted)).all()


@given(credits(0, 1, 1, 0.5, 1 / 3), METHODS)
def test_the_cut_of_complete_results_is_the_one_that_a_fit_gives(credit, method):
    with_a_gap = np.r_[credit, np.full((1, credit.shape[1]), np.nan)]
    fitted = cut_of(with_a_gap, ids(with_a_gap), 0.3, method)
    assert (cut_of(credit, ids(credit), 0.3, method) == fitted[:-1]).all()


@settings(max_examples=150)
@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(credits(0, 1, 1, 0.5, np.nan, np.nan), METHODS)
def test_any_samples_are_ordered_as_their_own_fits_order_them(credit, method):
    pair = np.arange(len(credit))
    samples = np.array([pair >= 0, pair % 2 == 0, pair < 0])
    orders = sample_orders(credit, samples, method, fit(credit[1:], method).elo)
    for scores, sample in zip(orders, samples, strict=True):
        own = fit(credit[sample], method)
        first = np.isin(np.arange(len(scores)), own.groups[:1])
        assert (np.isnan(scores) == ~first).all()
        gaps = [np.subtract.outer(one[first], one[first]) for one in (own.elo, scores)]
        assert (gaps[1][gaps[0] > 1] > 0).all()
