"""Every feature through each interface: small, at its usual size, and at ten times that.

The command line's times are a whole process's. Python's are a call's, in a process that has made
one small call before. Models are a scripted server on loopback that answers at once, so its time
counts toward the seconds but not toward the CPU. Growth is CPU time at ten times the size over CPU
time at the usual size: 10 or less means that the cost grows no faster than the job.
"""

import argparse
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import RANKJUDGE, Cost, print_header, print_row, run, stopwatch

SCALES = (0.1, 1, 10)
JUDGES, PAIRS = 21, 700  # the paper's
BUILT, DIALOGUES, PROBED, QUESTIONS = 100, 300, 100, 80


@dataclass(frozen=True)
class Feature:
    """In both forms, ROLE@ stands for a scripted model, and {n} for the size."""

    name: str
    usual: int
    unit: str
    command: str | None
    python: str
    setup: str = ""  # not timed
    interface: str = "Python"


_READ = "frame = pandas.read_parquet('panel/matches.parquet')"
_PANEL = f"pairs x {JUDGES} judges"
_METRIC = """
import datasets, evaluate
metric = evaluate.load(rankjudge.METRIC, cache_dir='cache')
pairs = datasets.Dataset.from_parquet('panel/pairs.parquet', cache_dir='cache')
replies = pandas.read_json('predictions.jsonl', lines=True)['reply'].tolist()
"""
FEATURES = [
    Feature(
        "build",
        BUILT,
        "pairs",
        "build documents --generator builder@ --planting paper --pairs {n} --out {out}",
        "rankjudge.build('documents', generator='builder@', planting='paper', pairs={n}, "
        "out='{out}')",
    ),
    Feature(
        "judge",
        PAIRS,
        "pairs",
        "judge panel/pairs.parquet --judge judge@ --out {out}",
        "rankjudge.judge('panel/pairs.parquet', 'judge@', out='{out}')",
    ),
    Feature(
        "judge, a function",
        PAIRS,
        "pairs",
        None,
        "rankjudge.judge('panel/pairs.parquet', lambda pair: answer, out='{out}')",
        "answer = dict(verdict='A', flawed_round=1, failure_type='evasion')",
    ),
    Feature("rank", PAIRS, _PANEL, "rank panel", "rankjudge.rate(frame).to_dict()", _READ),
    Feature(
        "release",
        PAIRS,
        _PANEL,
        "release panel --version 1.0.0 --out {out}",
        "rankjudge.make_release(['panel'], version='1.0.0', out='{out}')",
    ),
    Feature(
        "report",
        PAIRS,
        _PANEL,
        "report panel --out {out}.html",
        "write_report(open_study('panel'), Path('{out}.html'))",
        "from rankjudge.analysis import open_study\n"
        "from rankjudge.analysis.report import write_report",
    ),
    Feature(
        "audit",
        PAIRS,
        _PANEL,
        "audit panel",
        "audit(open_study('panel')).to_dict()",
        "from rankjudge.analysis import open_study\nfrom rankjudge.analysis.audit import audit",
    ),
    Feature("jury", PAIRS, _PANEL, "jury panel", "rankjudge.best_jury('panel')"),
    Feature(
        "bias",
        PROBED,
        "pairs",
        "bias panel/pairs.parquet --judge judge@ --limit {n} --out {out}",
        "rankjudge.measure_bias('panel/pairs.parquet', 'judge@', limit={n}, out='{out}')",
    ),
    Feature(
        "discover",
        DIALOGUES,
        "dialogues",
        "discover dialogues.jsonl --model auditor@ --out {out}",
        "rankjudge.discover('dialogues.jsonl', model='auditor@', out='{out}')",
    ),
    Feature(
        "mtbench answer",
        QUESTIONS,
        "questions",
        "mtbench answer bench --model chatbot@ --answer-file {out}.jsonl",
        "mtbench.answer('bench', model='chatbot@', answer_file='{out}.jsonl')",
        "from rankjudge import mtbench",
    ),
    Feature(
        "mtbench judge",
        QUESTIONS,
        "questions x 2 models",
        "mtbench judge bench --judge-model grader@",
        "mtbench.judge('bench', judge_model='grader@')",
        "from rankjudge import mtbench",
    ),
    Feature(
        "mtbench results",
        QUESTIONS,
        "questions x 40 votes",
        "mtbench results --input-file votes.jsonl",
        "mtbench.results(input_file='votes.jsonl').to_dict()",
        "from rankjudge import mtbench",
    ),
    Feature(
        "mtbench agreement",
        QUESTIONS,
        "questions x 40 votes",
        "mtbench agreement --votefiles votes.jsonl",
        "mtbench.agreement('votes.jsonl').to_dict()",
        "from rankjudge import mtbench",
    ),
    Feature(
        "score",
        PAIRS,
        f"replies, among {JUDGES} judges",
        None,
        "metric.compute(predictions=replies, references=pairs, panel='panel')",
        _METRIC,
        "metric",
    ),
]


def write_inputs(folder, scale, seed):
    import pyarrow.parquet as pq

    from benchmarks import inputs
    from tests.support.benches import write_rows

    folder.mkdir()
    writer = inputs.Writer(seed)
    inputs.write_panel(folder / "panel", JUDGES, round(PAIRS * scale), seed)
    ids = pq.read_table(folder / "panel" / "pairs.parquet", columns=["pair_id"])
    predictions = (row | {"reply": writer.judgment()} for row in ids.to_pylist())
    write_rows(folder / "predictions.jsonl", predictions)
    inputs.write_documents(folder / "documents", round(BUILT * scale), writer)
    inputs.write_dialogues(folder / "dialogues.jsonl", round(DIALOGUES * scale), writer)
    inputs.write_bench(folder / "bench", round(QUESTIONS * scale), 2, writer)
    inputs.write_votes(folder / "votes.jsonl", round(QUESTIONS * scale), writer)


def filled(template, feature, scale, url, run_name):
    """Each run has a model and a folder of its own, so that none finds another's replies."""
    for role in ("builder", "judge", "auditor", "chatbot", "grader"):
        template = template.replace(f"{role}@", f"server:{role}-{run_name}@{url}")
    out = f"{feature.name.replace(' ', '-')}-{run_name}"
    return template.format(n=round(feature.usual * scale), out=out)


def by_command(feature, folder, url):
    def at(scale):
        words = filled(feature.command, feature, scale, url, "command").split()
        return run([*RANKJUDGE, *words], folder / str(scale))

    return [at(scale) for scale in SCALES]


def by_python(feature, folder, url):
    code = "from benchmarks.features import time_calls; import sys; time_calls(*sys.argv[1:])"
    process = run([sys.executable, "-c", code, feature.name, folder, url])
    return [Cost(*times, process.megabytes) for times in json.loads(process.output)[1:]]


def time_calls(name, folder, url):
    import pandas

    import rankjudge

    (feature,) = (feature for feature in FEATURES if feature.name == name)
    times = []
    for turn, scale in enumerate((SCALES[0], *SCALES)):
        os.chdir(Path(folder, str(scale)))
        names = {"pandas": pandas, "rankjudge": rankjudge, "Path": Path}
        exec(feature.setup, names)
        with stopwatch() as cost:
            result = eval(filled(feature.python, feature, scale, url, f"python{turn}"), names)
        if not getattr(result, "complete", True):
            sys.exit(f"The run is incomplete: {result.messages()}")
        times.append((cost.seconds, cost.cpu))
    print(json.dumps(times))


def print_costs(name, interface, size, costs):
    _, usual, large = costs
    seconds = (f"{cost.seconds:.2f}" for cost in costs)
    cpu = (f"{large.cpu:.2f}", f"{large.cpu / usual.cpu:.1f}")
    print_row(name, interface, size, *seconds, *cpu, f"{large.megabytes:,.0f}")


def print_space(folder):
    """Its CPU time and memory are the server's, from its start to the end of the visit."""
    from benchmarks.space import visit

    visits = [visit(folder / str(scale) / "panel") for scale in SCALES]
    size = f"{PAIRS} {_PANEL}"
    print_costs("a whole visit", "Space", size, [one.server for one in visits])
    parts = {
        "start": [one.start for one in visits],
        "slowest filter": [max(seconds for *_, seconds, _ in one.changes) for one in visits],
        "score an upload": [one.upload for one in visits],
    }
    for name, times in parts.items():
        print_row(name, "Space", size, *(f"{seconds:.2f}" for seconds in times), "", "", "")


def main():
    from benchmarks.inputs import Writer
    from tests.support.chat_server import ChatServer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="features that begin so, or space")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other inputs")
    options = parser.parse_args()
    wanted = tuple(options.names) or ""

    with TemporaryDirectory() as name:
        folder = Path(name)
        for scale in SCALES:
            write_inputs(folder / str(scale), scale, options.seed)
        sizes = ("A tenth, s", "Usual, s", "Ten times, s", "Its CPU, s", "Growth", "Its peak MB")
        print_header("Feature", "Interface", "Usual size", *sizes, left=3)
        for feature in (feature for feature in FEATURES if feature.name.startswith(wanted)):
            ways = {"command line": by_command} if feature.command else {}
            for interface, measure in (ways | {feature.interface: by_python}).items():
                with ChatServer(Writer(options.seed).reply) as server:
                    costs = measure(feature, folder, server.url)
                print_costs(feature.name, interface, f"{feature.usual} {feature.unit}", costs)
        if "space".startswith(wanted):
            print_space(folder)


if __name__ == "__main__":
    main()
