"""How often the gate's intervals cover the truth, how often `compare` fails an unchanged judge,
and the time of `compare` beside `rank`.

Scores are normal, `gap` apart for sound and flawed conversations. A share `shared` of their
variance belongs to the document, as does that much of what decides the label.
"""

import argparse
import sys
from pathlib import Path
from statistics import NormalDist
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import rankjudge
from benchmarks.measuring import print_header, print_row, run
from rankjudge.core.records import matches_table
from rankjudge.core.scoring import award_credit

NORMAL = NormalDist()


class World(NamedTuple):
    documents: int
    each: int
    flawed: float
    gap: float
    shared: float

    def __str__(self):
        return f"{self.documents} x {self.each}, {self.flawed:.0%} flawed, AUC {self.auc:.2f}"

    @property
    def auc(self):
        return NORMAL.cdf(self.gap / 2**0.5)

    def noise(self, random, document):
        own, common = random.normal(size=len(document)), random.normal(size=document[-1] + 1)
        return (1 - self.shared) ** 0.5 * own + self.shared**0.5 * common[document]

    def draw(self, random, times=1):
        document = np.repeat(np.arange(self.documents * times), self.each)
        return document, self.noise(random, document) > NORMAL.inv_cdf(self.flawed)

    def scores(self, random, document, sound):
        return self.gap * (sound - 0.5) + self.noise(random, document)

    def rates(self, threshold):
        miss, alarm = (NORMAL.cdf(side * threshold - self.gap / 2) for side in (-1, 1))
        return {"miss_rate": miss, "false_alarm_rate": alarm} | {
            "balanced_accuracy": 1 - (miss + alarm) / 2
        }


WORLDS = [
    World(100, 1, 0.3, 2, 0),
    World(400, 1, 0.1, 2, 0),
    World(25, 6, 0.5, 2, 0.3),
    World(100, 4, 0.3, 1.5, 0.4),
]


def matches(document, sound, scores, threshold=0.0, labelled=None, judge="judge"):
    count = len(sound)
    columns = {
        "judge": pa.repeat(judge, count),
        "pair_id": pa.array(np.arange(count)).cast(pa.string()),
        "document_id": pa.array(document).cast(pa.string()),
        "status": pa.repeat("ok", count),
        "label_passed": pa.array(sound, mask=None if labelled is None else ~labelled),
        "score": pa.array(scores),
    }
    if threshold is not None:
        columns["passed"] = pa.array((scores >= threshold).astype(float))
    return award_credit(matches_table(columns))


def trial(world, random):
    """Whether each interval covers its truth, and whether an unchanged judge fails the gate."""
    document, sound = world.draw(random)
    scores = world.scores(random, document, sound)
    stated = matches(document, sound, scores)
    chosen = matches(document, sound, scores, None, judge="chosen")
    board = rankjudge.rate([stated, chosen])

    def covers(judge, truths, prefix=""):
        ends = {name: getattr(board[judge], f"{name}_interval") for name in truths}
        return {prefix + n: ends[n][0] <= truth <= ends[n][1] for n, truth in truths.items()}

    found = covers("judge", world.rates(0) | {"auc": world.auc})
    found |= covers("chosen", {"threshold": 0})
    found |= covers("chosen", world.rates(board["chosen"].threshold), "at a suggested threshold: ")

    again = matches(document, sound, world.scores(random, document, sound))
    unchanged = rankjudge.compare(stated, again)
    bare = rankjudge.compare(chosen, matches(document, sound, np.asarray(again["score"]), None))
    found["difference"] = unchanged.interval[0] <= 0 <= unchanged.interval[1]

    document, sound = world.draw(random, times=8)
    labelled = random.permutation(len(sound)) < len(sound) // 8
    log = matches(document, sound, world.scores(random, document, sound), 0.5, labelled)
    low, high = rankjudge.rate(log).unlabelled["judges"][0]["failure_rate_interval"]
    found["failure_rate"] = low <= world.flawed <= high
    found["an unchanged judge fails"] = not unchanged.passed
    return found | {"the same, with no threshold": not bare.passed}


def simulate(world, runs, seed=0):
    random = np.random.default_rng(seed)
    trials = [trial(world, random) for _ in range(runs)]
    return {name: np.mean([found[name] for found in trials]) for name in trials[0]}


def timing(items):
    random, world = np.random.default_rng(0), World(items // 4, 4, 0.3, 2, 0.3)
    document, sound = world.draw(random)
    print_header(f"Two runs of {items:,} items", "rank, CPU s", "compare, CPU s", "Ratio")
    for name, threshold in (("With a threshold", 0.0), ("Scores alone", None)):
        with TemporaryDirectory() as folder:
            paths = [Path(folder, f"{judge}.parquet") for judge in ("base", "new")]
            for path in paths:
                scores = world.scores(np.random.default_rng(1), document, sound)
                scores[:100] += random.normal(size=100)
                table = matches(document, sound, scores, threshold, judge=path.stem)
                hashes = pa.array([f"{n:016x}" for n in range(items)])
                table = table.drop_columns("item_hash").append_column("item_hash", hashes)
                pq.write_table(table, path)
            seconds = [
                min(run([sys.executable, "-m", "rankjudge", c, *paths]).cpu for _ in range(3))
                for c in ("rank", "compare")
            ]
        print_row(name, *(f"{s:.2f}" for s in seconds), f"{seconds[1] / seconds[0]:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="simulated runs in each setting")
    parser.add_argument("--items", type=int, default=100_000, help="0 leaves out the timing")
    options = parser.parse_args()
    if options.runs:
        results = [simulate(world, options.runs) for world in WORLDS]
        print_header("Documents x items", *map(str, WORLDS))
        for name in results[0]:
            print_row(name, *(f"{result[name]:.1%}" for result in results))
        print()
    if options.items:
        timing(options.items)


if __name__ == "__main__":
    main()
