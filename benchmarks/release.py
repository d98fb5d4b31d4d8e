"""`rankjudge release` of long conversations, whose text is most of the work."""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

from benchmarks.inputs import Writer, write_pairs
from benchmarks.measuring import RANKJUDGE, Cost, print_header, print_row, run
from tests.support.panels import simulated_matches


def write_run(folder, pairs, rounds):
    writer, matches = Writer(), simulated_matches(5, pairs)
    folder.mkdir()
    pq.write_table(matches, folder / "matches.parquet")
    items = (
        replace(pair, conversations=(writer.conversation(rounds), writer.conversation(rounds)))
        for pair in writer.pairs_on(matches)
    )
    write_pairs(folder / "pairs.parquet", items)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=[100, 1_000, 10_000])
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    print_header("Pairs x rounds", *Cost.HEADER)
    for pairs in options.pairs:
        with TemporaryDirectory() as folder:
            write_run(Path(folder, "run"), pairs, options.rounds)
            command = ["release", "run", "--version", "1.0.0", "--out", "release"]
            print_row(f"{pairs:,} x {options.rounds}", *run([*RANKJUDGE, *command], folder).cells())


if __name__ == "__main__":
    main()
