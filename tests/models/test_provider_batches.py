"""`--batch`, at OpenAI and at Anthropic."""

import json
from collections import Counter

import pytest
from typer.testing import CliRunner

from rankjudge.cli import app
from rankjudge.core.errors import InputError
from rankjudge.models.services.anthropic import AnthropicService
from rankjudge.models.services.openai import OpenAIService
from tests.models.asking import echo, question, run
from tests.support.chat_server import CUT, FINAL, PASSING, completion, error, in_turn
from tests.support.planting import planter
from tests.support.scripted import perfect_judge

NAMES = {"openai": "openai:gpt-5.4-mini", "anthropic": "anthropic:claude-haiku-4-5"}


@pytest.fixture(params=NAMES)
def model(request):
    return NAMES[request.param]


def texts(replies):
    return [reply and reply.text for reply in replies]


def times_run(provider):
    return set(Counter(map(json.dumps, provider.batched)).values())


def creates(request):
    return request.method == "POST" and request.path.endswith("batches")


def test_a_batch_costs_half_and_serves_direct_calls(provider, model, tmp_path):
    provider.looks = 3
    provider.reply = lambda body: completion(
        echo(body), usage={"prompt_tokens": 900, "completion_tokens": 90}
    )
    replies, report = run(model, 40, tmp_path, batch=True)
    assert texts(replies) == [str(n) for n in range(40)]
    assert (len(provider.batches), provider.requests, report.notes) == (1, [], ())
    assert (run(model, 40, tmp_path)[0], provider.requests) == (replies, [])
    assert report.cost_usd == pytest.approx(run(model, 40)[1].cost_usd / 2)


@pytest.mark.parametrize("then_batch", [True, False])
def test_a_run_that_does_not_wait_is_collected_by_the_next(provider, model, tmp_path, then_batch):
    provider.looks = 99
    for _ in range(2):
        replies, report = run(model, 5, tmp_path, batch=True, wait=0)
        assert (any(replies), len(provider.batches)) == (False, 1)
        assert "5 requests are in batches" in report.messages()[-1]
    provider.looks = 0
    assert texts(run(model, 2, tmp_path, batch=then_batch)[0]) == ["0", "1"]
    provider.files.clear()  # the results that were not asked for are ours by now
    assert texts(run(model, 6, tmp_path, batch=then_batch)[0]) == list("012345")
    assert (len(provider.batched) + len(provider.requests), times_run(provider)) == (6, {1})


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("wait", [0, None])
def test_a_submission_whose_answer_is_lost_is_run_once(provider, model, tmp_path, moment, wait):
    for other in range(3):  # batches of the same size, from another folder
        run(model, [question(f"{other}{n}") for n in "abc"], tmp_path / "other", batch=True)
    mishaps = [moment]
    provider.mishap = lambda request: creates(request) and mishaps and mishaps.pop()
    run(model, 3, tmp_path, batch=True, wait=wait)
    assert texts(run(model, 3, tmp_path, batch=True)[0]) == ["0", "1", "2"]
    assert (len(provider.batched), times_run(provider)) == (12, {1})


def test_failed_requests_go_into_the_next_batch(provider, model, tmp_path):
    provider.reply = in_turn(PASSING["500"], PASSING["hang_up"], CUT["length"], completion(""), "A")
    replies, _ = run(model, 6, tmp_path, batch=True)
    assert Counter(reply.outcome for reply in replies) == {"complete": 5, "truncated": 1}
    assert run(model, 6, tmp_path, batch=True)[0] == replies
    assert len(provider.batched) == 9


def test_a_refused_setting_is_learned(provider, model, tmp_path):
    refusal = error(400, "Unsupported parameter: 'temperature'")
    provider.reply = lambda body: refusal if "temperature" in provider.batched[-1] else echo(body)
    replies, _ = run({"model": model, "temperature": 0}, 9, tmp_path, batch=True)
    assert (texts(replies), len(provider.batches)) == (list("012345678"), 2)


def test_a_refused_submission_stops_the_run_and_leaves_nothing_behind(provider, model, tmp_path):
    provider.mishap = lambda request: FINAL["bad_key"]
    _, report = run(model, 3, tmp_path, batch=True)
    assert ("refused the key" in report.stopped, report.notes) == (True, ())
    provider.mishap = lambda request: None
    assert texts(run(model, 3, tmp_path, batch=True)[0]) == ["0", "1", "2"]


@pytest.mark.parametrize(("limit", "value"), [("most_requests", 4), ("most_bytes", 1000)])
def test_batches_are_split(provider, model, tmp_path, monkeypatch, limit, value):
    for service in (OpenAIService, AnthropicService):
        monkeypatch.setattr(service, limit, value)
    assert all(run(model, 10, tmp_path, batch=True)[0])
    assert len(provider.batches) in (3, 4)
    assert times_run(provider) == {1}


def test_a_full_queue_makes_batches_smaller(provider, tmp_path):
    provider.queue_bytes, provider.looks = 2500, 2
    assert texts(run("openai:m", 30, tmp_path, batch=True)[0]) == [str(n) for n in range(30)]
    assert times_run(provider) == {1}
    provider.queue_bytes = 10
    assert "queue is full" in run("openai:m", 32, tmp_path, batch=True)[1].stopped


@pytest.mark.parametrize("wait", [0, None])
@pytest.mark.parametrize("max_tokens", [1000, None])
def test_max_cost_bounds_what_is_submitted(provider, tmp_path, wait, max_tokens):
    usage = {"prompt_tokens": 10, "completion_tokens": 1000}  # $0.01 in a batch
    provider.reply, provider.looks = lambda body: completion("A", usage=usage), 2
    model = {"model": "openai:m", "input_price": 0, "output_price": 20, "max_tokens": max_tokens}
    _, report = run(model, 300, tmp_path, batch=True, wait=wait, max_cost=1)
    assert 0 < len(provider.batched) <= 100
    assert wait == 0 or len(provider.batched) > 95
    assert "--max-cost $1 is reached" in report.stopped


def test_a_batch_that_has_gone_is_not_bought_again_unasked(provider, model, tmp_path):
    run(model, 3, tmp_path, batch=True, wait=0)
    provider.mishap = lambda request: error(404, "No such batch")
    assert "batches.sqlite" in run(model, 3, tmp_path, batch=True)[1].stopped


def test_what_cannot_be_batched(provider, tmp_path, caplog):
    with pytest.raises(InputError, match="--out"):
        run("openai:m", batch=True)
    with pytest.raises(InputError, match="not for gemini:m"):
        run("gemini:m", 1, tmp_path, batch=True)
    assert all(run(["openai:m", "hf:m"], 1, tmp_path, batch=True)[0])
    assert (len(provider.batched), len(provider.requests)) == (1, 1)
    assert "hf:m, which will be called directly" in caplog.text


def test_build_and_judge_from_the_command_line(provider, tmp_path):
    def command(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code

    (tmp_path / "notes.md").write_text("Some facts. " * 50)
    provider.reply, provider.looks = planter, 2
    build = ["build", "notes.md", "--generator", "anthropic:m", "--pairs", "4"]
    codes = [command(*build, "--out", "run", "--batch", "--wait", "0")]
    while codes[-1] == 1 and len(codes) < 30:
        codes.append(command(*build, "--out", "run", "--batch", "--wait", "0"))
    assert (codes[0], codes[-1], provider.requests) == (1, 0, [])
    assert command(*build, "--out", "direct") == 0
    assert len(provider.requests) == len(provider.batched)
    direct, batched = ((tmp_path / out / "pairs.parquet").read_bytes() for out in ("direct", "run"))
    assert direct == batched
    provider.reply = perfect_judge
    assert command("judge", "run", "--judge", "openai:m", "--batch") == 0
    assert len(provider.batched) == len(provider.requests) + 4
