"""`rankjudge judge` against a loopback server that answers in a second, and Inspect beside it.

This process is the server; each client runs in another. Inspect may live in an environment that the
variable PEERS names. The rate counts from the first request's arrival to the last reply. CPU is the
client's whole process, start-up, ratings and output included. Inspect gets the very prompts that
rankjudge sent.
"""

import argparse
import json
import math
import os
import tempfile
from pathlib import Path

from benchmarks.inputs import Writer, write_pairs
from benchmarks.measuring import RANKJUDGE, Cost, peer_python, print_header, print_row, run
from tests.support.providers import ProviderServer

DELAY = 1.0
DOCUMENT_WORDS = 500
BACKENDS = ["anthropic", "gemini", "azure", "ollama", "litellm"]
INSPECT = """
import sys
from inspect_ai import Task, eval
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import includes

prompts, url, width, logs = sys.argv[1:]
task = Task(dataset=json_dataset(prompts), scorer=includes())
[log] = eval(task, model="openai-api/loopback/m", model_base_url=url, display="none",
             model_args={"api_key": "none"}, max_connections=int(width), log_dir=logs)
assert log.status == "success", log.error
"""


def measure(name, command, server, calls, width):
    first = len(server.arrivals)
    cost = run(command)
    arrivals = server.arrivals[first:]
    assert len(arrivals) == calls, f"{name} made {len(arrivals)} calls"
    share = math.ceil(calls / width) * DELAY / (arrivals[-1] + DELAY - arrivals[0])
    print_row(name, f"{share:.1%}", f"{1000 * cost.cpu / calls:.2f}", *cost.cells())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=2560)
    parser.add_argument("--concurrency", type=int, default=256)
    parser.add_argument("--backends", nargs="*", default=BACKENDS)
    options = parser.parse_args()
    calls, width = options.calls, options.concurrency
    python, writer = peer_python("inspect_ai", "inspect-ai openai"), Writer()
    reply = writer.judgment()

    print_header("Client", "Share of the ideal rate", "CPU a call, ms", *Cost.HEADER)
    os.environ["AZURE_OPENAI_API_KEY"] = "none"
    server = ProviderServer(lambda _: reply, delay=DELAY, checks=False)
    with tempfile.TemporaryDirectory() as name, server:
        folder = Path(name)
        pairs = write_pairs(folder / "pairs.parquet", writer.pairs(calls, DOCUMENT_WORDS))
        judge = [*RANKJUDGE, "judge", pairs, "--concurrency", width, "--out", folder / "run"]
        measure("rankjudge", [*judge, "--judge", server.model()], server, calls, width)
        prompts = [body["messages"] for body in server.requests]
        for backend in options.backends:
            model = server.named(backend, "anthropic/m" if backend == "litellm" else "m")
            measure(f"rankjudge, `{backend}:`", [*judge, "--judge", model], server, calls, width)
        if python:
            samples = folder / "samples.jsonl"
            rows = (json.dumps({"input": prompt, "target": "A"}) + "\n" for prompt in prompts)
            samples.write_text("".join(rows))
            inspect = [python, "-c", INSPECT, samples, server.url, width, folder / "logs"]
            measure("Inspect", inspect, server, calls, width)
    size = sum(len(turn["content"]) for prompt in prompts for turn in prompt) / calls
    print(f"\n{calls:,} calls, {width} in flight, prompts of {size / 1000:.1f} kB.")


if __name__ == "__main__":
    main()
