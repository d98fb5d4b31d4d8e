"""The reply parser's CPU time on hostile replies, and on the same at four times the length.

Linear time makes the ratio 4, and quadratic 16. Each reply is read in all eight ways, and its row
shows the slowest. The whole run takes about half a second for each kilobyte of `--kilobytes`.
"""

import argparse
import sys
from contextlib import suppress

from benchmarks.measuring import print_header, print_row, stopwatch
from rankjudge.judging.parsing import UnusableReply
from tests.support.replies import HOSTILE, READINGS

NOTICEABLE = 0.02  # seconds; a ratio of shorter times is noise
MOST_RATIO = 8


def seconds(read, reply):
    with stopwatch() as cost, suppress(UnusableReply):
        read(reply)
    return cost.cpu


def times(read, replies):
    """A ratio that looks worse than linear is timed twice more, and the best times count."""
    tries = [[seconds(read, reply) for reply in replies]]
    if tries[0][1] > max(5 * tries[0][0], NOTICEABLE):
        tries += [[seconds(read, reply) for reply in replies] for _ in range(2)]
    return [min(column) for column in zip(*tries, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kilobytes", type=int, default=50, help="of the shorter replies")
    size = parser.parse_args().kilobytes
    print_header("Reply", f"{size:,} KB, s", f"{4 * size:,} KB, s", "Ratio")
    every = []
    for name, make in HOSTILE.items():
        replies = make(1000 * size), make(4000 * size)
        found = [times(read, replies) for read in READINGS.values()]
        small, large = max(found, key=lambda pair: pair[1])
        print_row(name, f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}")
        every += found
    ratio = max(large / small for small, large in every if large > NOTICEABLE)
    slowest = max(large for _, large in every) * 250 / size
    print(f"\nAt most {slowest:.1f} s a megabyte, and a ratio of at most {ratio:.1f}.")
    sys.exit(ratio > MOST_RATIO)


if __name__ == "__main__":
    main()
