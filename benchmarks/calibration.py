"""How well each method recovers known Elo gaps, and how often intervals and claims are wrong.

Its argument is the number of runs. It exits 1 if the default method misses its targets.
"""

import sys

import numpy as np
import pyarrow as pa

from benchmarks.measuring import print_header, print_row
from rankjudge import rate
from rankjudge.analysis import ANALYSES, open_study
from rankjudge.rating.curation import hardest
from rankjudge.rating.fit import fit
from rankjudge.rating.sheet import Sheet
from rankjudge.rating.simulate import simulate

PAIRS = 700
PANELS = {
    2: np.array([1650.0, 1450.0]),
    5: np.linspace(1800, 1200, 5),
    21: np.linspace(1950, 1050, 21),
}
# The share of matches missing, and the orders judged: two orders give half credit.
DESIGNS = {"complete": (0.0, 1), "30% missing": (0.3, 1), "half credit": (0.0, 2)}
# Documents, the deviation of a judge's luck on each in logits, equal judges, and worse ones.
BOARDS = [(12, 0.8, 21, 0), (60, 0.8, 21, 0), (360, 0, 21, 0), (60, 0.8, 5, 16)]


def calibration(judges, design, method, runs):
    """The slope of estimated on true Elo, and the coverage for judges and for neighbours' gaps."""
    truth = PANELS[judges] - PANELS[judges].mean()
    missing, orders = DESIGNS[design]
    pair_ids = [str(pair) for pair in range(PAIRS)]
    slopes, covered, gaps_covered = [], [], []
    for seed in range(runs):
        credit = simulate(PANELS[judges], PAIRS, missing=missing, orders=orders, seed=seed)
        trimmed, strength = hardest(Sheet.of(credit), pair_ids, 0.05, method)
        rated = fit(credit[~trimmed], method, start=strength)
        elo = rated.elo - rated.elo.mean()  # the truth has no origin of its own
        slopes.append(elo @ truth / (truth @ truth))
        covered.append(np.abs(elo - truth) <= rated.ci95)
        gap, reach = np.transpose([rated.difference(j, j + 1) for j in range(judges - 1)])
        gaps_covered.append(np.abs(gap + np.diff(truth)) <= reach)
    return np.mean(slopes), np.mean(covered), np.mean(gaps_covered)


def matches(credit, documents=None, costs=None):
    pair, judge = np.nonzero(~np.isnan(credit))
    columns = {"judge": judge, "pair_id": pair, "correct": credit[pair, judge]}
    if documents:
        columns["document_id"] = pair % documents
    if costs:
        columns["cost_usd"] = np.take(costs, judge)
    return pa.table(columns)


def two_judges(documents, luck, gap, runs):
    """On 360 pairs: how often they are called different, and three intervals cover the truth."""
    elo = [1500 + gap, 1500]
    # Luck flattens the gap, so the truth is what a very large benchmark shows.
    large = simulate(elo, 10**6, documents=10**6, luck=luck, seed=runs)
    accuracy, true_gap = large.mean(axis=0), fit(large).difference(0, 1)[0]
    found = []
    for seed in range(runs):
        credit = simulate(elo, 360, documents=documents, luck=luck, seed=seed)
        ratings = rate(matches(credit, documents))
        test, (low, high) = ratings.compare("0", "1"), ratings["0"].accuracy_interval
        lead = test.lead_interval[0] <= accuracy[0] - accuracy[1] <= test.lead_interval[1]
        elo_covers = abs(test.difference - true_gap) <= test.ci95
        found.append((test.significant, elo_covers, low <= accuracy[0] <= high, lead))
    return np.mean(found, axis=0)


def equal_judges(documents, luck, runs, equal=21, worse=0):
    """How often a board calls one of the `equal` judges worse than the best or than the next."""
    found = []
    for seed in range(runs):
        elo = [1500] * equal + [1200] * worse
        credit = simulate(elo, 360, documents=documents, luck=luck, seed=seed)
        study = open_study(matches(credit, documents))
        rows = ANALYSES["elo"](study).table.to_pylist()
        excluded = any(int(row["judge"]) < equal and not row["near_best"] for row in rows)
        tests = [t for t in study.ratings.neighbours if max(int(t.judge), int(t.other)) < equal]
        found.append((excluded, any(test.significant for test in tests)))
    return np.mean(found, axis=0)


def cheap_judge(behind, asked, runs, pairs=400):
    """How often a cheap judge that was `asked` some of the pairs is the best value."""
    found = []
    for seed in range(runs):
        credit = simulate([1700, 1600, 1700 - behind], pairs, seed=seed)
        credit[asked:, 2] = np.nan
        value = ANALYSES["best_value"](open_study(matches(credit, costs=[1, 1, 0.1])))
        found.append(value.table["judge"][0].as_py() == "2")
    return np.mean(found)


def claims(runs):
    on_target = True
    covers = ("Elo gap covers", "Accuracy covers", "Lead covers")
    print_header("Documents", "Luck", "Elo gap", "Called different", *covers)
    for documents in (3, 12, 60):
        for luck, gap in ((0.8, 0), (0.8, 100), (0, 0), (0, 100)):
            different, *cover = two_judges(documents, luck, gap, runs)
            print_row(documents, luck, gap, *(f"{x:.1%}" for x in (different, *cover)))
            on_target &= documents == 3 or (min(cover) >= 0.93 and (gap > 0 or different <= 0.07))
    print()
    print_header("Documents", "Luck", "Equal judges", "Worse ones", "Below the best", "Beats next")
    for documents, luck, equal, worse in BOARDS:
        wrong = equal_judges(documents, luck, runs, equal, worse)
        print_row(documents, luck, equal, worse, *(f"{x:.1%}" for x in wrong))
        on_target &= max(wrong) <= 0.07
    print()
    print_header("Cheap judge's Elo behind", "Pairs it was asked", "Best value")
    for behind, asked, pairs in ((250, 10, 400), (250, 400, 400), (0, 400, 400), (0, 2000, 2000)):
        chosen = cheap_judge(behind, asked, runs, pairs)
        print_row(behind, f"{asked:,} of {pairs:,}", f"{chosen:.1%}")
        on_target &= not behind or chosen <= 0.05
    return on_target


def main(runs=1000):
    print(f"{PAIRS} pairs, 5% trimmed, {runs} runs\n")
    figures = ("Gaps stretched by", "Intervals cover", "Paired cover")
    print_header("Judges", "Results", "Method", *figures, left=3)
    on_target = True
    for judges in PANELS:
        for design in DESIGNS:
            for method in ("calibrated", "paper"):
                slope, cover, paired = calibration(judges, design, method, runs)
                figures = (f"{slope:.3f}", f"{cover:.1%}", f"{paired:.1%}")
                print_row(judges, design, f"`{method}`", *figures)
                if method == "calibrated":
                    on_target &= abs(slope - 1) <= 0.03 and 0.93 <= cover <= 0.97
    print()
    on_target &= claims(runs)
    return 0 if on_target else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
