"""The same `judge` again on a finished run, which must make no call; then `rank` on that run.

The run is first made in this process, with scripted replies in place of the service's.
"""

import argparse
import sys
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import rankjudge
from benchmarks.inputs import Writer, write_pairs
from benchmarks.measuring import RANKJUDGE, Cost, print_header, print_row, run
from rankjudge.models.chat import Reply
from rankjudge.models.services.base import Service
from tests.support.chat_server import ChatServer

JUDGES = 20


def finished_run(folder, calls, judges):
    writer = Writer()
    pairs = write_pairs(folder / "pairs.parquet", writer.pairs(calls // len(judges)))
    texts = cycle([writer.judgment() for _ in range(calls)])

    async def complete(*_):
        return Reply("complete", next(texts), prompt_tokens=3000, completion_tokens=200)

    with patch.object(Service, "complete", complete):
        rankjudge.judge(pairs, judges, out=folder / "run", progress=False)
    return ["judge", pairs, *(f"--judge={judge}" for judge in judges), "--out", folder / "run"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, nargs="+", default=[10_000, 100_000])
    sizes = parser.parse_args().calls
    print_header("Command", "Stored calls", *Cost.HEADER)
    for calls in sizes:
        with TemporaryDirectory() as folder, ChatServer() as server:
            judges = [server.model(f"judge-{number}") for number in range(JUDGES)]
            again = finished_run(Path(folder), calls, judges)
            for command in (again, ["rank", Path(folder, "run")]):
                print_row(f"`{command[0]}`", f"{calls:,}", *run([*RANKJUDGE, *command]).cells())
            if server.requests:
                sys.exit(f"The finished run made {len(server.requests):,} calls.")


if __name__ == "__main__":
    main()
