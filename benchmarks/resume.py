"""The same `judge` again on a finished run, which must make no call; then `rank` on that run.

The run is first made in this process, with scripted replies in place of the service's.
Judges that are asked alike can share their prompts; with --own-prompts no two can.
"""

import argparse
import json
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

PROMPT = """Rubric {number}. {{{{ context }}}}
A: {{{{ conversation_a }}}}
B: {{{{ conversation_b }}}}
Give the verdict, flawed_round and failure_type as JSON."""


def write_roster(folder, models, own_prompts):
    judges = [{"model": model} for model in models]
    for number, judge in enumerate(judges if own_prompts else ()):
        judge["prompt"] = str(folder / f"{number}.jinja")
        Path(judge["prompt"]).write_text(PROMPT.format(number=number))
    (folder / "roster.yaml").write_text(json.dumps({"judges": judges}))
    return folder / "roster.yaml"


def finished_run(folder, calls, judges, own_prompts):
    writer, roster = Writer(), write_roster(folder, judges, own_prompts)
    pairs = write_pairs(folder / "pairs.parquet", writer.pairs(calls // len(judges)))
    texts = cycle([writer.judgment() for _ in range(calls)])

    async def complete(*_):
        return Reply("complete", next(texts), prompt_tokens=3000, completion_tokens=200)

    with patch.object(Service, "complete", complete):
        rankjudge.judge(pairs, roster=roster, out=folder / "run", progress=False)
    return ["judge", pairs, "--roster", roster, "--out", folder / "run"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--judges", type=int, default=20)
    parser.add_argument("--own-prompts", action="store_true")
    options = parser.parse_args()
    print_header("Command", "Stored calls", *Cost.HEADER)
    for calls in options.calls:
        with TemporaryDirectory() as folder, ChatServer() as server:
            judges = [server.model(f"judge-{number}") for number in range(options.judges)]
            again = finished_run(Path(folder), calls, judges, options.own_prompts)
            for command in (again, ["rank", Path(folder, "run")]):
                print_row(f"`{command[0]}`", f"{calls:,}", *run([*RANKJUDGE, *command]).cells())
            if server.requests:
                sys.exit(f"The finished run made {len(server.requests):,} calls.")


if __name__ == "__main__":
    main()
