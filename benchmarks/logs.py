"""`rankjudge judge` on long agent logs, against a loopback server that answers at once.

CPU is the client's whole process. The dry run reads the logs and keeps no prompt, so its peak shows
how much of the memory is the input's.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.inputs import Writer
from benchmarks.measuring import RANKJUDGE, Cost, print_header, print_row, run
from tests.support.benches import write_rows
from tests.support.chat_server import ChatServer


def agent_log(writer, policy):
    """Four to ten rounds, each with one call of a tool."""
    messages = [{"role": "system", "content": policy}]
    for number in range(writer.pick(range(4, 11))):
        function = {"name": "look_up", "arguments": json.dumps({"query": writer.prose(8)})}
        call = {"id": f"call-{number}", "type": "function", "function": function}
        result = json.dumps({"found": [writer.prose(40) for _ in range(4)]})
        messages += [
            {"role": "user", "content": writer.prose(25)},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
            {"role": "assistant", "content": writer.prose(60)},
        ]
    return {"messages": messages, "passed": writer.pick((True, False))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, nargs="+", default=[1000, 10_000])
    writer = Writer()
    policy = writer.prose(1000)
    reply = json.dumps({"analysis": writer.prose(120), "flawed": False, "score": 9})
    print_header("Run", "Logs", "File, MB", "CPU a log, ms", *Cost.HEADER)
    for count in parser.parse_args().logs:
        with TemporaryDirectory() as folder, ChatServer(lambda _: reply) as server:
            logs = Path(folder, "logs.jsonl")
            write_rows(logs, (agent_log(writer, policy) for _ in range(count)))
            judge = [*RANKJUDGE, "judge", logs, "--judge", server.model()]
            for name, more in {"dry": ["--dry-run"], "first": [], "resumed": []}.items():
                cost = run([*judge, "--out", Path(folder, "run"), *more])
                sizes = f"{count:,}", f"{logs.stat().st_size / 1e6:,.0f}"
                print_row(name, *sizes, f"{1000 * cost.cpu / count:.2f}", *cost.cells())
            assert len(server.requests) == count


if __name__ == "__main__":
    main()
