"""`rankjudge.rate` beside `evalica.bradley_terry`, and its time and memory at a large size.

Both start from the same DataFrame, of informative pairs. Our time includes reading and checking it,
curation, fitting, intervals and the leaderboard; evalica's is one fit, which must converge. On each
of five seeds, each side's time is the median of the same number of runs. Times are the median over
the seeds, and the ratio is given with its range.
"""

import sys
import timeit
from pathlib import Path
from statistics import median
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


def seconds(frame, runs):
    """Ours and evalica's."""
    import evalica

    winners = [evalica.Winner.X if right else evalica.Winner.Y for right in frame["correct"]]

    def theirs():
        fitted = evalica.bradley_terry(frame["judge"], frame["pair_id"], winners)
        assert fitted.iterations < fitted.limit, "evalica did not converge"

    calls = (lambda: rankjudge.rate(frame).judges), theirs
    return [median(timeit.repeat(call, number=1, repeat=runs)) for call in calls]


def beside_evalica(judges, pairs, missing, runs):
    times = []
    for seed in range(5):
        frame = results(judges, 2 * pairs, missing=missing, seed=seed).to_pandas()
        # On a pair that every judge got right or wrong, evalica runs to its iteration limit.
        mixed = frame.groupby("pair_id")["correct"].nunique().loc[lambda kinds: kinds > 1].index
        frame = frame[frame["pair_id"].isin(mixed[:pairs])].reset_index(drop=True)
        times.append(seconds(frame, runs))
    ratios = sorted(theirs / ours for ours, theirs in times)
    print_row(
        f"{judges} x {pairs:,}",
        f"{missing:.0%}",
        *(f"{1e3 * median(side):,.1f}" for side in zip(*times, strict=True)),
        f"{median(ratios):.1f} ({ratios[0]:.1f} to {ratios[-1]:.1f})",
    )


def at_scale(missing):
    with TemporaryDirectory() as folder:
        path = Path(folder, "matches.parquet")
        pq.write_table(results(100, 100_000, missing=missing), path)
        process = run([sys.executable, "-c", RATE, path])
    figures = f"{missing:.0%}", f"{float(process.output):.1f}", f"{process.megabytes:,.0f}"
    print_row("100 x 100,000", *figures)


def main():
    if peer_python("evalica", "evalica", elsewhere=False):
        print_header("Judges x pairs", "Missing", "rankjudge, ms", "evalica, ms", "Times as fast")
        beside_evalica(21, 650, 0, runs=21)
        beside_evalica(21, 650, 0.05, runs=21)
        beside_evalica(21, 3000, 0, runs=3)
        print()
    print_header("Judges x pairs", "Missing", "Seconds", "Peak MB, with the DataFrame")
    at_scale(0.0)
    at_scale(0.3)


if __name__ == "__main__":
    main()
