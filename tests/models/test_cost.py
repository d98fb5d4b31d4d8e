"""Listed prices, and prompt caches."""

from dataclasses import replace

import pytest
from genai_prices import Usage, calc_price

import rankjudge
from rankjudge.models.backends import BACKENDS, Kind
from rankjudge.models.chat import Reply
from tests.models.asking import run
from tests.support.chat_server import completion
from tests.support.pairs import make_pairs
from tests.support.planting import planter
from tests.support.prompt_cache import PromptCache
from tests.support.scripted import builder, perfect_judge


@pytest.mark.parametrize("prompt", [2000, 100_000, 100_001, 300_000])
@pytest.mark.parametrize(
    ("model", "provider_id", "written"),
    [
        ("anthropic:claude-haiku-5-5", "anthropic", 500),
        ("openai:gpt-6-luna", "openai", 500),
        ("azure:gpt-5.4-mini", "azure", 0),
        ("gemini:gemini-3.1-pro-preview", "google", 0),
    ],
)
def test_listed_prices_count_the_cache_and_long_prompts(
    provider, model, provider_id, written, prompt
):
    details = {"cached_tokens": 1000, "cache_write_tokens": written}
    usage = {"prompt_tokens": prompt, "completion_tokens": 90, "prompt_tokens_details": details}
    provider.reply = lambda body: completion("A", usage=usage)
    _, report = run(model)
    counts = Usage(
        input_tokens=prompt, cache_read_tokens=1000, cache_write_tokens=written, output_tokens=90
    )
    listed = calc_price(counts, model.partition(":")[2], provider_id=provider_id).total_price
    assert (report.cost_usd, report.cached_tokens) == (pytest.approx(float(listed)), 1000)


def test_dry_run_and_max_cost_need_no_prices(provider, tmp_path):
    model = "anthropic:claude-haiku-4-5"
    [direct], [batched] = (
        run(model, 9, tmp_path, dry_run=True, batch=batch)[1].planned.values()
        for batch in (False, True)
    )
    assert direct.cost_usd == pytest.approx(2 * batched.cost_usd) and direct.cost_usd > 0
    usage = {"prompt_tokens": 10, "completion_tokens": 2000}
    provider.reply = lambda body: completion("A", usage=usage)
    _, report = run(model, 99, max_cost=0.2)
    assert report.stopped and 0.15 < report.cost_usd <= 0.2
    own = {"model": model, "input_price": 0, "output_price": 100}
    assert run(own)[1].cost_usd == pytest.approx(0.2)


class Dear:
    def __init__(self, model):
        pass

    async def complete(self, request):
        return Reply("complete", "A", cost_usd=0.1)

    async def close(self):
        pass


def test_a_new_back_end_without_a_url_is_held_to_max_cost(monkeypatch):
    monkeypatch.setitem(BACKENDS, "dear", Kind("dear:ID", f"{__name__}:Dear"))
    _, report = run("dear:m", 50, max_cost=1)
    assert report.stopped and report.cost_usd <= 1


def judged(server, model, rules, documents):
    pairs = [
        replace(pair, context=f"Fact {number % documents} holds. " * 500)
        for number, pair in enumerate(make_pairs(12))
    ]
    server.reply, server.delay = PromptCache(perfect_judge, rules, delay=0.02), 0.02
    result = rankjudge.judge(pairs, model)
    assert set(result.matches["correct"].to_pylist()) == {1}
    assert result.calls.cached_tokens == server.reply.read
    return server.reply


CACHES = [
    ("openrouter:anthropic/claude", "marks"),
    ("openai:gpt-6-luna", "breakpoints"),
    ("openai:gpt-5.4-mini", "automatic"),
]


@pytest.mark.parametrize(("model", "rules"), CACHES)
def test_pairs_on_one_document_read_it_from_the_cache(server, model, rules):
    assert judged(server, model, rules, documents=3).share_read > 0.6


@pytest.mark.parametrize(("model", "rules"), CACHES)
def test_nothing_is_written_that_will_not_be_read(server, model, rules):
    assert judged(server, model, rules, documents=12).relative_cost == 1


@pytest.mark.parametrize(("planting", "script"), [("mirrored", planter), ("paper", builder)])
def test_a_build_pays_less_for_its_prompts(server, tmp_path, planting, script):
    (tmp_path / "notes.md").write_text(" ".join(f"Fact {n} holds here." for n in range(400)))
    server.reply, server.delay = PromptCache(script, "marks", delay=0.02), 0.02
    model = "openrouter:anthropic/claude"
    rankjudge.build("notes.md", generator=model, pairs=6, planting=planting, out="run")
    assert server.reply.relative_cost < 0.9
