"""`rankjudge.rate` beside `evalica.bradley_terry`, and its time and memory at a large size.

Both start from the same DataFrame, of informative pairs. Our time includes reading and checking it,
curation, two fits, intervals and the leaderboard; evalica's is one fit.
"""

import sys
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

import rankjudge
from benchmarks.inputs import results
from benchmarks.measuring import peer_python, print_header, print_row, run

RATE = """
import sys, timeit, pandas, rankjudge
frame = pandas.read_parquet(sys.argv[1])
print(timeit.timeit(lambda: rankjudge.rate(frame).to_dict(), number=1))
"""


def beside_evalica(judges, pairs):
    import evalica

    frame = results(judges, 2 * pairs).to_pandas()
    # On a pair that every judge got right or wrong, evalica runs to its iteration limit.
    mixed = frame.groupby("pair_id")["correct"].nunique().loc[lambda kinds: kinds > 1].index
    frame = frame[frame["pair_id"].isin(mixed[:pairs])].reset_index(drop=True)
    winners = [evalica.Winner.X if right else evalica.Winner.Y for right in frame["correct"]]
    ours = min(timeit.repeat(lambda: rankjudge.rate(frame).judges, number=1, repeat=30))
    theirs = min(
        timeit.repeat(
            lambda: evalica.bradley_terry(frame["judge"], frame["pair_id"], winners),
            number=1,
            repeat=3 if pairs < 1000 else 1,
        )
    )
    times = f"{ours * 1e3:.1f}", f"{theirs * 1e3:,.0f}"
    print_row(f"{judges} x {pairs:,}", *times, f"{theirs / ours:.0f}")


def at_scale(missing):
    with TemporaryDirectory() as folder:
        path = Path(folder, "matches.parquet")
        pq.write_table(results(100, 100_000, missing=missing), path)
        process = run([sys.executable, "-c", RATE, path])
    figures = f"{missing:.0%}", f"{float(process.output):.1f}", f"{process.megabytes:,.0f}"
    print_row("100 x 100,000", *figures)


def main():
    if peer_python("evalica", "evalica", elsewhere=False):
        print_header("Judges x pairs", "rankjudge, ms", "evalica, ms", "Times as fast")
        beside_evalica(21, 650)
        beside_evalica(21, 3000)
        print()
    print_header("Judges x pairs", "Missing", "Seconds", "Peak MB, with the DataFrame")
    at_scale(0.0)
    at_scale(0.3)


if __name__ == "__main__":
    main()
