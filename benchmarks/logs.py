"""Judging and screening long agent logs, against a loopback server that answers at once.

CPU is the client's whole process. The dry run reads the logs and calls nothing, so its peak shows
how much of the memory is the input's. The long prompt adds a rubric of five times a log's length,
and should add nothing to the peak. Screening is `build --logs` where nine logs in ten fail in their
first round; flaws are planted in the others, and those calls count too.
"""

import argparse
import json
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.inputs import Writer
from benchmarks.measuring import RANKJUDGE, Cost, print_header, print_row, run
from tests.support.benches import write_rows
from tests.support.chat_server import ChatServer
from tests.support.planting import planter, stage_of
from tests.support.scripted import prompt_of


def agent_log(writer, policy):
    """Four to ten rounds, each with one call of a tool, and the words that `planter` edits."""
    messages = [{"role": "system", "content": policy}]
    for number in range(writer.pick(range(4, 11))):
        function = {"name": "look_up", "arguments": json.dumps({"query": writer.prose(8)})}
        call = {"id": f"call-{number}", "type": "function", "function": function}
        result = json.dumps({"booked": [writer.prose(40) for _ in range(4)]})
        messages += [
            {"role": "user", "content": f"Ask {writer.prose(25)}"},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
            {"role": "assistant", "content": f"Say {writer.prose(60)}"},
        ]
    return {"messages": messages, "passed": writer.pick((True, False))}


def commands(folder, logs, model, rubric):
    prompt = Path(folder, "rubric.jinja")
    prompt.write_text(f"{rubric}\n\n{{{{ conversation }}}}\n\nIs it flawed?")
    judge = ["judge", logs, "--judge", model, "--out"]
    screen = ["build", "--logs", logs, "--generator", model, "--out", Path(folder, "screened")]
    return {
        "judge, dry": [*judge, Path(folder, "run"), "--dry-run"],
        "judge": [*judge, Path(folder, "run")],
        "judge, resumed": [*judge, Path(folder, "run")],
        "judge, long prompt": [*judge, Path(folder, "long"), "--prompt", prompt],
        "screen": screen,
        "screen, resumed": screen,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, nargs="+", default=[1000, 10_000])
    writer = Writer()
    policy = f"Be kind. {writer.prose(1000)}"
    rubric = " ".join(writer.prose(100) for _ in range(160))
    failure = {"round": 1, "quote": writer.prose(10), "what_went_wrong": writer.prose(30)}
    failure |= {"failure_type": "broken_policy", "proposed_name": ""}
    graded = json.dumps({"analysis": writer.prose(120), "flawed": False, "score": 9})
    screened = json.dumps({"failures": [failure]})

    def building(body):
        fails = stage_of(body) == "screen" and len(prompt_of(body)) % 10
        return screened if fails else planter(body)

    print_header("Run", "Logs", "File, MB", "New calls", "CPU a call, ms", *Cost.HEADER)
    for count in parser.parse_args().logs:
        with TemporaryDirectory() as folder, ChatServer() as server:
            server.requests = server.answered = deque(maxlen=1)  # or this process holds them all
            logs, calls = Path(folder, "logs.jsonl"), count
            write_rows(logs, (agent_log(writer, policy) for _ in range(count)))
            for name, command in commands(folder, logs, server.model(), rubric).items():
                server.reply = building if command[0] == "build" else lambda _: graded
                server.paths.clear()
                cost, new = run([*RANKJUDGE, *command]), len(server.paths)
                assert (new == 0) == name.endswith(("dry", "resumed"))
                calls = new or calls  # a rerun looks up those of the run before it
                sizes = f"{count:,}", f"{logs.stat().st_size / 1e6:,.0f}", f"{new:,}"
                print_row(name, *sizes, f"{1000 * cost.cpu / calls:.2f}", *cost.cells())


if __name__ == "__main__":
    main()
