import json

import pytest

from rankjudge import InputError, mtbench
from rankjudge.mtbench.names import file_name, resolve_model
from tests.support.batches import answer_requests, requests_in
from tests.support.benches import prompt_of, read_rows, write_answers, write_bench, write_rows
from tests.support.chat_server import completion, error


def test_fastchats_command_line(cli, tmp_path, server):
    folder = write_bench(tmp_path / "data" / "mine")
    server.reply = lambda body: f"re: {prompt_of(body)}\u2028"
    command = ("mtbench", "answer", "--bench-name", "mine", "--model", "llama3:8b", "--json")
    command += ("--openai-api-base", server.url, "--parallel", 2, "--num-choices", 2)
    run = cli(*command, env={"OPENAI_API_KEY": "sk-for-openai"})
    assert (run.returncode, json.loads(run.stdout)["rows"]) == (0, 3)
    path = folder / "model_answer" / "llama3:8b.jsonl"
    turns = ["re: Write a line.\u2028", "re: Shorten it.\u2028"]
    assert read_rows(path)[0]["choices"] == [{"index": n, "turns": turns} for n in (0, 1)]
    assert {
        (body["messages"][1]["content"], body["temperature"], body["max_tokens"])
        for body in server.requests
    } == {("Write a line.", 0.7, 1024), ("2+2?", 0, 1024), ("Why is the sky blue?", 0.1, 1024)}
    assert max(len(body["messages"]) for body in server.requests) == 6
    assert {body["messages"][0]["content"] for body in server.requests} == {
        "You are a helpful assistant."
    }
    assert not any("Authorization" in headers for headers in server.headers)

    written = path.read_bytes()
    assert cli(*command).returncode == 0
    assert (path.read_bytes(), len(server.requests)) == (written, 12)


def test_names(monkeypatch):
    monkeypatch.delenv("OPENAI_API_BASE", raising=False)
    assert resolve_model("gpt-4").model == "openai:gpt-4"
    assert resolve_model("claude-x").model == "anthropic:claude-x"
    assert file_name(resolve_model("batch:../org/model")) == "org_model"
    for wrong in ("opnai:gpt-4", "baseline:first"):
        with pytest.raises(InputError):
            resolve_model(wrong)
    monkeypatch.setenv("OPENAI_API_BASE", "http://127.0.0.1:8000/v1")
    assert resolve_model("m").model == "server:m@http://127.0.0.1:8000/v1"


def test_other_rows_are_never_lost(bench, server):
    path = write_answers(bench / "model_answer/m.jsonl", {"1": ["old"], 2: ["a"], 99: ["b"]})
    old = path.read_text().splitlines()
    server.reply = lambda body: error(400, "No") if prompt_of(body) == "Doubled?" else "new"
    result = mtbench.answer(bench, model=server.model(), question_end=2, force_temperature=0.3)
    assert (result.rows, result.unfinished) == (1, 1)
    assert path.read_text().splitlines()[:2] == old[1:]
    assert [row["question_id"] for row in read_rows(path)] == [2, 99, 1]
    assert path.with_name("m.jsonl.replaced").read_text().splitlines() == old[:1]
    assert {body["temperature"] for body in server.requests} == {0.3}


def test_another_kind_of_file_is_refused_before_any_call(bench, server):
    with pytest.raises(InputError, match="line 1: not a JSON object with choices"):
        mtbench.answer(bench, model=server.model(), answer_file=bench / "question.jsonl")
    assert not server.requests


def test_an_answer_cut_at_the_limit_is_final_and_paid_once(bench, server):
    server.reply = lambda body: completion("Once upon a", "length")
    for _ in range(2):
        result = mtbench.answer(bench, model=server.model(), max_tokens=3)
        assert (result.complete, len(server.requests)) == (True, 6)
        assert "6 turns ended at --max-tokens 3" in result.notes[0]


def test_batch_takes_a_round_for_each_turn(bench):
    store = bench / "model_answer/replies/m"
    mtbench.answer(bench, model="batch:m")
    cut = {"status_code": 200, "body": completion("cut", "length").body}
    (first,) = requests_in(store).values()
    write_rows(
        store / "batch/results/1.jsonl",
        [{"custom_id": row["custom_id"], "response": cut} for row in first],
    )
    for unfinished in (2, 1):
        assert mtbench.answer(bench, model="batch:m").unfinished == unfinished
        assert sum(map(len, requests_in(store).values())) == unfinished
        answer_requests(store, lambda body: "more")
    rows = read_rows(mtbench.answer(bench, model="batch:m").file)
    assert rows[-1]["choices"][0]["turns"] == ["cut", "more", "more"]


def test_dry_run_counts_every_turn_and_writes_nothing(bench, server):
    before = sorted(bench.rglob("*"))
    result = mtbench.answer(bench, model=server.model(), dry_run=True)
    assert [plan.calls for plan in result.calls.planned.values()] == [6]
    assert (sorted(bench.rglob("*")), server.requests) == (before, [])


def test_a_local_model_answers(bench, tmp_path):
    from tests.support.tiny_models import save_tiny_model

    model = f"local:{save_tiny_model(tmp_path / 'tiny')}"
    for calls in (2, 0):
        result = mtbench.answer(bench, model=model, model_id="tiny", max_tokens=4, question_end=1)
        assert (result.complete, result.calls.calls) == (True, calls)


def test_a_model_that_answered_without_a_system_message_goes_on_without(bench, server):
    mtbench.answer(bench, model=server.model(), system_message="", question_end=1)
    result = mtbench.answer(bench, model=server.model(), question_begin=1)
    assert "goes on without a system message" in result.notes[0]
    assert [body["messages"][0]["role"] for body in server.requests] == ["user"] * 6
    assert mtbench.answer(bench, model=server.model(), system_message="Be brief.").calls.calls == 6
    assert server.requests[-1]["messages"][0] == {"role": "system", "content": "Be brief."}


def test_thinking_is_neither_saved_as_the_answer_nor_sent_back(bench, server):
    server.reply = lambda body: "<think>secret</think>\n\nHello."
    rows = read_rows(mtbench.answer(bench, model=server.model()).file)
    assert rows[0]["choices"][0]["turns"] == ["Hello.", "Hello."]
    assert "secret" not in json.dumps(server.requests)


@pytest.mark.parametrize("text", ["", "<think>and so"])
def test_thinking_up_to_the_limit_is_an_empty_answer_not_a_skipped_question(bench, server, text):
    server.reply = lambda body: completion(text, "length")
    result = mtbench.answer(bench, model=server.model(), question_begin=2)
    assert (result.complete, read_rows(result.file)[0]["choices"][0]["turns"]) == (True, [""])


def test_a_local_model_is_loaded_in_the_given_dtype(bench, tmp_path, monkeypatch):
    from rankjudge.models.local import engine
    from tests.support.tiny_models import save_tiny_model

    class Watched(engine.Engine):
        def __init__(self, model, *rest):
            loaded.append(str(model.dtype))
            super().__init__(model, *rest)

    loaded, model = [], f"local:{save_tiny_model(tmp_path / 'tiny')}"
    monkeypatch.setattr(engine, "Engine", Watched)
    for dtype in ("float32", "bfloat16"):
        assert mtbench.answer(bench, model=model, dtype=dtype, max_tokens=2, question_begin=2).rows
    assert loaded == ["torch.float32", "torch.bfloat16"]


def test_a_revision_names_other_weights(bench, server, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    result = mtbench.answer(bench, model="local:org/model", revision="v2", dry_run=True)
    assert list(result.calls.planned) == ["local:org/model@v2"]
    for model in (server.model(), f"local:{bench}"):
        with pytest.raises(InputError, match="--revision"):
            mtbench.answer(bench, model=model, revision="v2")


def test_a_server_that_wants_a_key_names_the_variable(bench, server):
    server.reply = lambda body: error(401, "No key")
    result = mtbench.answer(bench, model="m", openai_api_base=server.url)
    assert "RANKJUDGE_API_KEY" in result.calls.stopped
    assert not result.file.exists()
