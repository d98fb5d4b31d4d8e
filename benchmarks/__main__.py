"""Run benchmarks, one after another, and print their results as Markdown.

With no name, those run that take a few minutes together. `python -m benchmarks.NAME` runs one
alone, with options of its own. A peer may live in another environment: list their folders in
the variable PEERS, with spaces between.
"""

import argparse
import os
import platform
import subprocess
import sys
import time

from benchmarks.measuring import CHECKOUT

# Each with the options that keep it short.
USUAL = {
    "startup": [],
    "features": [],
    "resume": [],
    "logs": [],
    "release": [],
    "ragged": [],
    "rating": [],
    "metric": [],
    "battles": [],
    "throughput": [],
    "local_judging": ["--pairs", "3", "--max-tokens", "40"],
    "space": [],
}
WHEN_NAMED = ["caching", "calibration", "faults", "gate", "parser", "training"]


def main():
    known = [*USUAL, *WHEN_NAMED]
    listing = f"Usually run: {', '.join(USUAL)}. Only when named: {', '.join(WHEN_NAMED)}."
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=listing)
    parser.add_argument("names", nargs="*", metavar="NAME")
    names = parser.parse_args().names or USUAL
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]!r}. {listing}")

    print(f"Python {platform.python_version()} on {platform.machine()}, {os.cpu_count()} cores.")
    failed, began = [], time.perf_counter()
    for name in names:
        print(f"\n## {name}\n", flush=True)
        command = [sys.executable, "-u", "-m", f"benchmarks.{name}", *USUAL.get(name, ())]
        start = time.perf_counter()
        if subprocess.run(command, cwd=CHECKOUT).returncode:
            failed.append(name)
        print(f"[{name} took {time.perf_counter() - start:.0f} s]", file=sys.stderr)
    print(f"[{time.perf_counter() - began:.0f} s in all]", file=sys.stderr)
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
