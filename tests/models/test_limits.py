"""Concurrency, `--max-cost` and `--dry-run`."""

import json

import pytest

from rankjudge.core.errors import InputError
from tests.models.asking import echo, question, run
from tests.support.chat_server import ChatServer, completion

PRICES = {"input_price": 100, "output_price": 1000}


@pytest.mark.parametrize(
    ("own", "overall", "expected"),
    [([None, None], 5, 5), ([None, None], None, 16), ([3, 20], None, 20), ([2, 3], 64, 5)],
)
def test_an_endpoint_is_bounded_across_its_models(server, own, overall, expected):
    server.delay = 0.05  # for any call too many to show
    server.hold = lambda body: server.most_in_flight < expected
    models = [{"model": server.model(n), "concurrency": limit} for n, limit in enumerate(own)]
    run(models, 20, concurrency=overall)
    assert server.most_in_flight == expected


def test_each_endpoint_has_its_own_bound(server):
    with ChatServer() as other:
        server.hold = other.hold = lambda body: server.most_in_flight + other.most_in_flight < 8
        run([server.model(), other.model()], 8, concurrency=4)
    assert server.most_in_flight == other.most_in_flight == 4
    assert len(server.requests) == len(other.requests) == 8


def test_stated_costs_stay_within_the_limit_at_any_width(server, tmp_path):
    server.cost = 0.01
    server.hold = lambda body: len(server.requests) > 20 and server.most_in_flight <= 4
    _, report = run("openrouter:m", 600, tmp_path, concurrency=256, max_cost=1)
    assert 98 <= len(server.requests) <= 100
    assert report.cost_usd == pytest.approx(0.01 * len(server.requests))
    assert server.most_in_flight > 4
    assert "--max-cost $1 is reached" in report.stopped
    _, rest = run("openrouter:m", 600, tmp_path, concurrency=256, max_cost=100)
    assert (rest.stopped, len(server.requests)) == (None, 600)


def test_one_cheap_call_does_not_let_many_dear_ones_start(server):
    server.reply = lambda body: completion("A", usage={"cost": 1e-6 if echo(body) == "0" else 0.1})
    assert run("openrouter:m", 300, concurrency=256, max_cost=1)[1].cost_usd <= 1


@pytest.mark.parametrize(
    "usage",
    [
        {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.19}},
        {"cost": 0.2, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.2}},
        {"cost": 0, "is_byok": True, "cost_details": None},
        {"completion_tokens": 5, "total_tokens": 290},
    ],
)
def test_the_limit_sees_a_providers_own_bill_and_reasoning_counted_apart(server, usage):
    counts = {"prompt_tokens": 100, "completion_tokens": 190}
    server.reply = lambda body: completion("A", usage=counts | usage)
    _, report = run({"model": "openrouter:m", **PRICES}, 30, max_cost=1.1)
    assert (report.calls, report.cost_usd) == (4, pytest.approx(0.8))
    assert report.completion_tokens == 4 * 190


def test_prices_and_max_tokens_make_the_limit_strict(server):
    def dearer_at_the_end(body):
        written = 1 if int(echo(body)) < 40 else 100
        return completion("A", usage={"prompt_tokens": 20, "completion_tokens": written})

    server.reply, server.delay = dearer_at_the_end, 0.01
    models = [{"model": f"openai:{name}", "max_tokens": 100, **PRICES} for name in "mn"]
    _, report = run(models, 300, concurrency=256, max_cost=2)
    assert 1.8 < report.cost_usd <= 2


def test_a_limit_of_nothing_lets_only_free_models_call(server):
    assert run("openrouter:m", max_cost=0)[1].stopped
    assert not server.requests
    free = {"model": server.model(), "input_price": 0, "output_price": 0}
    assert run(free, 30, max_cost=0)[1].calls == 30


def test_a_limit_needs_a_way_to_know_the_cost(server):
    with pytest.raises(InputError, match="input_price"):
        run("openai:m", max_cost=1)
    _, report = run(server.model(), 50, max_cost=1)
    assert "state no cost" in report.stopped
    assert len(server.requests) == 1


def test_replies_without_usage_count_against_the_limit_by_estimate(server):
    server.reply = lambda body: completion("word " * 80)
    _, report = run({"model": server.model(), **PRICES}, 100, max_cost=1)
    assert report.stopped
    assert (report.calls, report.cost_usd) == (8, None)


def test_prices_apply_to_stored_replies_and_yield_to_a_stated_cost(server, tmp_path):
    server.reply = lambda _: completion("A", usage={"prompt_tokens": 30, "completion_tokens": 2})
    assert run("openai:m", 1, tmp_path)[0][0].cost_usd is None
    [reply], report = run({"model": "openai:m", **PRICES}, 1, tmp_path)
    assert (reply.cost_usd, report.calls, report.cost_usd) == (0.005, 0, None)
    server.reply, server.cost = echo, 0.25
    assert run({"model": "openrouter:m", **PRICES})[0][0].cost_usd == 0.25


def test_a_dry_run_plans_what_is_lacking_and_writes_nothing(server, tmp_path):
    model = {"model": "openai:m", "max_tokens": 100, **PRICES}
    requests = [question(f"{n} " + "word " * 800) for n in (0, 1, 2, 2)]
    run([model, "batch:b"], requests, tmp_path / "new", dry_run=True)
    assert not (tmp_path / "new").exists()
    run(model, requests[:1], tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    _, report = run(model, requests, tmp_path, dry_run=True)
    plan = report.planned["openai:m"]
    assert (plan.calls, report.reused, len(server.requests)) == (2, 1, 1)
    assert plan.prompt_tokens == pytest.approx(2000, rel=0.05)
    assert plan.cost_usd == pytest.approx(0.4, rel=0.05)
    assert "would make 2 calls" in report.messages()[-1]
    assert json.loads(json.dumps(report.to_dict()))["planned"]["openai:m"]["calls"] == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("option", [{"concurrency": 0}, {"max_cost": float("nan")}])
def test_a_senseless_limit_is_refused(server, option):
    with pytest.raises(InputError, match="must be"):
        run(server.model(), **option)
