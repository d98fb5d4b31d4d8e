"""`build` and `judge` against a loopback server that fails 30% of calls, with kills and full disks.

Each command is run again until it exits 0, and the tables are compared byte for byte with a clean
run's. A fault that stops the run comes once in 150 faults, since each costs a restart; the other
kinds are equally likely.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle

from tests.support.chat_server import FINAL, PASSING, TRUNCATED
from tests.support.faults import CALLS_PER_PAIR, Ordeal


def faults(seed, backend):
    kinds = [kind for kind in [*PASSING, *TRUNCATED] if kind != "ollama_cut" or backend == "server"]
    chance = random.Random(seed)
    for stopping in cycle(FINAL):
        yield from chance.choices(kinds, k=149)
        yield stopping


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", default="server", help="or openai, anthropic, gemini, azure")
    parser.add_argument("--batch", action="store_true")
    options, began = parser.parse_args(), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        ordeal = Ordeal(
            folder,
            pairs=options.calls // CALLS_PER_PAIR,
            faults=lambda command: faults(f"{options.seed} {command}", options.backend),
            kills=options.kills // 2,
            concurrency=options.concurrency,
            seed=options.seed,
            backend=options.backend,
            batch=options.batch,
        ).run()
        differing = ordeal.differing()

    failed = ordeal.dealt.total()
    requests = failed + sum(start.answered.total() for start in ordeal.starts)
    print(f"A clean run makes {ordeal.needed.total():,} calls.")
    print(f"The faulty run made {requests:,}, of which {failed / requests:.1%} failed:")
    for name, kinds in {"passing": PASSING, "truncated": TRUNCATED, "stopping": FINAL}.items():
        counts = [ordeal.dealt[kind] for kind in kinds if kind in ordeal.dealt]
        print(f"  {sum(counts):,} {name}, of {len(counts)} kinds out of {len(kinds)}")
    print(f"It took {len(ordeal.starts)} starts. The full disk was {ordeal.disk}.")
    for ending, count in Counter(start.ending for start in ordeal.starts).items():
        lost = [start.lost for start in ordeal.starts if start.ending == ending]
        print(
            f"  {count} {ending}: {sum(lost)} replies lost in flight, at most {max(lost)} at once"
        )
    print(f"Stored replies paid for twice: {ordeal.paid_twice()}.")
    print(f"Files that differ from the clean run's: {', '.join(differing) or 'none'}.")
    print(f"{time.perf_counter() - began:.0f} s in all.")
    sys.exit(bool(differing or ordeal.paid_twice()))


if __name__ == "__main__":
    main()
