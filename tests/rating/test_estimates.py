import numpy as np
import pytest
from scipy import stats

from rankjudge.rating.estimates import few_documents, holm, paired, share
from rankjudge.rating.intervals import sign_test, t95, t_test


@pytest.mark.parametrize("freedom", [1, 1.4, 2, 2.7, 5, 11, 59, 1000, 100_000])
def test_the_t_distribution_agrees_with_scipy(freedom):
    assert t95(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=2e-3)
    for t in (0.01, 0.8, 1.7, 1.75, 2.5, 9):
        assert t_test(t, 1, freedom) == pytest.approx(2 * stats.t.sf(t, freedom), rel=1e-6)


@pytest.mark.parametrize(
    "split", [(6, 0), (0, 1), (3, 3), (4, 3), (12, 3), (80, 120), (50_100, 50_000), (900, 2)]
)
def test_the_sign_test_agrees_with_scipy(split):
    assert sign_test(*split) == pytest.approx(stats.binomtest(split[0], sum(split)).pvalue)


@pytest.mark.parametrize("clusters", [None, [None] * 40, range(40), ["one"] * 40])
@pytest.mark.parametrize("right", [0, 29, 40])
def test_a_share_of_independent_results_has_wilsons_interval(clusters, right):
    found = share(np.arange(40) < right, clusters)
    expected = stats.binomtest(right, 40).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-4)


def test_copies_of_a_result_add_no_evidence():
    once = np.arange(40) < 29
    copied = share(np.repeat(once, 10), np.repeat(np.arange(40), 10))
    assert (copied.low, copied.high) == pytest.approx((share(once).low, share(once).high))


@pytest.mark.parametrize("clusters", [None, np.arange(100) % 20])
def test_six_losses_and_no_gain_are_significant(clusters):
    found = paired(-1.0 * (np.arange(100) < 6), clusters)
    assert (found.value, found.p_value) == pytest.approx((-0.06, 1 / 32))
    assert found.significant and found.sign == -1
    assert paired(np.arange(100) < 5, clusters).sign == 0


def test_losses_on_one_document_are_not():
    found = paired(np.arange(100) < 10, np.arange(100) // 10)
    assert found.p_value > 0.3 and found.low < 0


def test_no_difference_is_zero_but_no_certainty():
    found = paired(np.zeros(100))
    assert (found.value, found.p_value) == (0, 1) and 0.02 < found.high == -found.low < 0.04
    assert (paired([1]).low, paired([1]).p_value) == (-1, 1)


@pytest.mark.parametrize("sizes", [[30] * 12, [100, 60, 30, 10, 10, 5, 5, 5, 2, 2], [40] * 4])
def test_intervals_hold_when_documents_differ(sizes):
    random, documents, held = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes), []
    for _ in range(400):
        chance = random.beta(6, 2, (2, len(sizes)))[:, documents]
        first, second = 1.0 * (random.random(chance.shape) < chance)
        one, lead = share(first, documents), paired(first - second, documents)
        held.append((one.low <= 0.75 <= one.high, not lead.significant))
    assert np.mean(held, axis=0).min() >= 0.92


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_few_documents_are_explained():
    assert "one document" in few_documents(1) and "only 3 documents" in few_documents(3)
    assert few_documents(12) is None
