"""docs/gate.md, run from its own text."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

import rankjudge
from tests.support.chat_server import ChatServer, completion
from tests.support.manual import CHECKOUT, follow

PAGE = (CHECKOUT / "docs" / "gate.md").read_text(encoding="utf-8")
FRAMEWORKS = Path(os.environ.get("FRAMEWORKS_VENV", CHECKOUT / ".venv" / "frameworks"))


def block(language, after):
    return re.search(rf"^```{language}\n(.*?)^```", PAGE[PAGE.index(after) :], re.M | re.S)[1]


def test_the_walkthrough_prints_what_it_shows(cli, public_data, monkeypatch):
    shutil.copy(public_data / "tau_bench" / "gpt-4o-airline.json", "logs.json")
    Path("checks.py").write_text(block("python", "## Run it"))
    exec(block("python", "## Logs with few labels"), {})
    assert follow("docs/gate.md", cli) == ["judge", "rank", "compare", "judge"]

    workflow = yaml.safe_load(block("yaml", "## In CI"))
    steps = [step["run"] for step in workflow["jobs"]["gate"]["steps"][-2:]]
    judging, comparing = (
        shlex.split(s.replace("$GITHUB_STEP_SUMMARY", "summary"))[1:] for s in steps
    )
    assert cli(*judging).returncode == 0
    shutil.copy("runs/new/matches.parquet", "baseline.parquet")
    assert cli(*comparing).returncode == 0
    assert Path("summary").read_text().startswith("### Judge gate passed")

    monkeypatch.syspath_prepend(Path.cwd())
    exec(block("python", "Or in pytest") + "test_the_judge_is_no_worse()", {})


def logs():
    """The model below finds the word FLAW, which 6 of 8 flawed logs and 1 of 4 sound ones have."""
    return [
        {
            "id": f"log{n}",
            "passed": n >= 8,
            "messages": [
                {"role": "user", "content": f"Question {n}"},
                {"role": "assistant", "content": "A FLAW." if 2 <= n <= 8 else "An answer."},
            ],
        }
        for n in range(12)
    ]


def grader(body):
    """It answers in whichever way the tool asks."""
    sound = "FLAW" not in json.dumps(body["messages"])
    reason = "Looks fine." if sound else "I see a FLAW."
    if tools := body.get("tools"):
        arguments = json.dumps({"reasons": reason, "choice": "Y" if sound else "N"})
        function = {"name": tools[0]["function"]["name"], "arguments": arguments}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        call = {"id": "call", "type": "function", "function": function}
        return completion(None, "tool_calls", usage, tool_calls=[call])
    if "response_format" in body:
        verdicts = [{"verdict": "yes" if sound else "no", "reason": reason}]
        return json.dumps(
            {"reasoning": reason, "score": sound, "reason": reason, "verdicts": verdicts}
        )
    return f"{reason}\nGRADE: {'C' if sound else 'I'}"


@pytest.mark.parametrize("tool", ["openevals", "autoevals", "DeepEval", "Inspect"])
def test_other_tools_judges_run_as_printed(tool):
    if not (python := FRAMEWORKS / "bin" / "python").exists():
        pytest.skip(f"`make test` installs these tools in {FRAMEWORKS}")
    code = block("python", f"### {tool}\n")
    assert len([line for line in code.splitlines() if line]) <= 5
    Path("my_judge.py").write_text(code)
    Path("logs.json").write_text(json.dumps(logs()))
    with ChatServer(grader) as server:
        settings = {
            "OPENAI_BASE_URL": server.url,
            "OPENAI_API_KEY": "unused",
            "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
            "LANGSMITH_TRACING": "false",
            "HOME": str(Path.cwd()),
            "PYTHONPATH": str(CHECKOUT),
            # Whatever else a tool might send ends here too.
            "https_proxy": server.url.removesuffix("/v1"),
        }
        judge = ["--judge", "python:my_judge.py:judge", "--mistakes", "--json"]
        done = subprocess.run(
            [python, "-m", "rankjudge", "judge", "logs.json", *judge],
            env=settings,
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    (row,), (mistakes,) = found["judges"], found["mistakes"].values()
    assert (row["miss_rate"], row["false_alarm_rate"], row["invalid"]) == (0.25, 0.25, 0)
    assert [mistake["pair_id"] for mistake in mistakes] == ["log0", "log1", "log8"]
    assert "I see a FLAW." in mistakes[-1]["reply"]
    assert len(server.requests) >= 12


def test_a_function_gets_the_values_that_its_parameters_name():
    row = rankjudge.judge(logs(), lambda transcript: "FLAW" not in transcript).ratings.judges[0]
    assert (row.miss_rate, row.false_alarm_rate) == (0.25, 0.25)


def test_mistakes_in_the_terminal_and_the_report(cli):
    rows = logs()
    rows[0]["messages"][1]["content"] = "<script>alert(1)</script>\x1b[2J"
    rankjudge.judge(
        rows, lambda output: {"pass": "FLAW" not in output, "reason": "<b>Why</b>"}, out="run"
    )
    printed = cli("rank", "run", "--mistakes").stdout
    for text in ("Missed by", "Falsely flagged by", "Question 8", "reason: <b>Why</b>", "\\x1b[2J"):
        assert text in printed
    assert cli("report", "run", "--out", "report.html").returncode == 0
    page = Path("report.html").read_text()
    assert "<summary>log0</summary>" in page
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>alert(1)" not in page
    assert "<b>Why" not in page


def test_an_edited_conversation_is_noticed_also_in_runs_that_hold_no_hashes():
    edited = logs()
    edited[3]["messages"][0]["content"] = "Another question"
    for out, rows in (("base", logs()), ("new", edited)):
        rankjudge.judge(rows, lambda output: "FLAW" not in output, out=out)
    assert rankjudge.compare("base", "new").changed == ["log3"]
    path = "base/matches.parquet"
    pq.write_table(pq.read_table(path).drop_columns("item_hash"), path)
    assert rankjudge.compare("base", "new").changed == ["log3"]
