import socket
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from rankjudge.models import pacing
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Request
from rankjudge.models.pacing import FAILURES_BEFORE_HALT
from rankjudge.models.services import connection
from tests.models.asking import SCHEMA, echo, question, run
from tests.support.chat_server import (
    CROWDED,
    FAULTS,
    FINAL,
    LOADING,
    PASSING,
    TRUNCATED,
    completion,
    error,
    flaky,
    in_turn,
    rejecting,
)


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_tried_again(server, fault):
    server.reply = in_turn(PASSING[fault], "fine")
    [reply], report = run(server.model())
    assert (reply.text, len(server.requests), report.calls) == ("fine", 2, 1)


@pytest.mark.parametrize("fault", TRUNCATED)
def test_a_truncation_is_final_for_this_run_only(server, tmp_path, fault):
    server.reply = in_turn(TRUNCATED[fault], "fine")
    requests = [question("several words in a prompt")] * 2
    replies, _ = run(server.model(), requests, tmp_path, concurrency=1)
    assert [reply.outcome for reply in replies] == ["truncated"] * 2
    assert len(server.requests) == 1
    assert run(server.model(), requests, tmp_path)[0][0].text == "fine"


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (FINAL["bad_key"], "key in OPENROUTER_API_KEY"),
        (FINAL["no_credit"], "credit is spent"),
        (FINAL["no_credit_in_200"], "credit is spent"),
        (FINAL["no_quota"], "quota"),
        (FINAL["unknown_model"], "does not serve a model 'm'"),
        (error(400, "m is not a valid model ID"), "does not serve"),
        (error(400, "Unsupported value: 'reasoning_effort'"), "settings"),
        (error(429, "Daily limit", {"Retry-After": "7200"}), "120 minutes"),
    ],
)
def test_a_lasting_fault_stops_at_once_and_resumably(server, tmp_path, response, cause):
    server.reply = in_turn("first", response)
    replies, report = run("openrouter:m", 50, tmp_path, concurrency=1)
    assert (len(server.requests), report.deferred, replies[0].text) == (2, 49, "first")
    assert cause in report.stopped
    assert "openrouter:m" in report.messages()[-1]
    server.reply = echo
    _, report = run("openrouter:m", 50, tmp_path)
    assert (report.calls, report.reused, report.stopped) == (49, 1, None)


def test_a_stop_serves_stored_replies_keeps_calls_in_flight_and_ends_waits(
    server, tmp_path, monkeypatch
):
    run(server.model(), [question(3)], tmp_path)
    stops, stop = [], Caller._stop
    monkeypatch.setattr(Caller, "_stop", lambda *given: stops.append(stop(*given)))
    responses = {
        "0": "slow",
        "1": error(429, "Wait", {"Retry-After": "900"}),
        "2": FINAL["bad_key"],
    }
    server.hold = lambda body: not stops if echo(body) == "0" else len(server.requests) < 4
    server.reply = lambda body: responses[echo(body)]
    replies, report = run(server.model(), 6, tmp_path, concurrency=3)
    assert [reply and reply.text for reply in replies] == ["slow", None, None, "3", None, None]
    assert "set RANKJUDGE_API_KEY" in report.stopped


def test_an_unreachable_endpoint_stops_the_run(server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        replies, report = run(f"server:m@{url}", 100)
    assert not any(replies)
    assert f"cannot reach {url}" in report.stopped


def test_a_service_that_only_fails_stops_the_run(server):
    server.reply = in_turn(PASSING["503"])
    replies, report = run(server.model(), 1000, concurrency=1)
    assert replies[0].outcome == "error"
    assert "Overloaded" in report.stopped
    assert len(server.requests) == 8 * FAILURES_BEFORE_HALT


@pytest.mark.parametrize("response", [error(400, "Bad prompt"), error(403, "Input was flagged")])
def test_one_rejected_prompt_does_not_stop_the_rest(server, response):
    server.reply = in_turn(response, "fine")
    replies, _ = run(server.model(), 2, concurrency=1)
    assert [reply.outcome for reply in replies] == ["error", "complete"]


def test_a_slow_call_times_out(server):
    server.hold = lambda body: True
    [reply], _ = run({"model": server.model(), "timeout": 0.1})
    assert reply.outcome == "error"
    assert "raise its timeout" in reply.error


@pytest.mark.parametrize(
    "header",
    [
        {"Retry-After": "30"},
        {"Retry-After": formatdate(1_000_030, usegmt=True)},
        {"retry-after-ms": "30000", "Retry-After": "31"},
    ],
)
def test_retry_after_is_honoured(server, monkeypatch, header):
    waits, sleep = [], pacing.pause
    monkeypatch.setattr(pacing, "pause", lambda wait, stop: waits.append(wait) or sleep(0, stop))
    monkeypatch.setattr(connection, "time", SimpleNamespace(time=lambda: 1_000_000))
    server.reply = in_turn(error(429, "Slow down", header), "fine")
    assert run(server.model())[0][0].text == "fine"
    assert waits == [30]


def test_a_flaky_service_gives_the_clean_result(server):
    clean, _ = run(server.model(), 200)
    server.reply = flaky(echo, 0.2)
    assert run(server.model(), 200, concurrency=1)[0] == clean


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (FAULTS["refusal"], {"outcome": "refused", "text": "I cannot help."}),
        (completion(None, "content_filter"), {"outcome": "refused", "text": ""}),
        (completion(""), {"outcome": "error", "prompt_tokens": None, "cost_usd": None}),
        (completion("A", reasoning="hm"), {"text": "A", "reasoning": "hm"}),
        (completion("A", reasoning_content="hm"), {"reasoning": "hm"}),
        (completion([{"type": "thinking"}, {"type": "text", "text": "A"}]), {"text": "A"}),
        (completion("cut \ud83d"), {"text": "cut ?"}),
        (completion("A", usage={"prompt_tokens": "?", "cost": 0.5}), {"cost_usd": 0.5}),
        (completion("maximum context length"), {"outcome": "complete"}),
        (FAULTS["reasoning_spent"], {"outcome": "truncated", "cost_usd": 0.01}),
    ],
)
def test_replies_are_read(server, tmp_path, response, expected):
    server.reply = in_turn(response)
    [reply], _ = run(server.model(), 1, tmp_path)
    assert {name: getattr(reply, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("words", "prompt_tokens", "fingerprint", "outcome"),
    [
        (6000, 4096, None, "truncated"),
        (6000, 2050, None, "truncated"),
        (6000, 3000, "fp_ollama", "truncated"),
        (6000, 6010, "fp_ollama", "complete"),
        (4000, 4096, "fp_ollama", "complete"),  # the same count for every prompt means nothing
        (6000, 37, None, "complete"),  # only the uncached tokens were counted
        (6000, 0, "fp_ollama", "complete"),
    ],
)
def test_a_silently_cut_prompt(server, words, prompt_tokens, fingerprint, outcome):
    usage = {"prompt_tokens": prompt_tokens}
    server.reply = in_turn(completion("A", usage=usage, fingerprint=fingerprint))
    [reply], _ = run(server.model(), [question("internationalization " * words)])
    assert reply.outcome == outcome


def sent(server, model, **settings):
    run({"model": model, **settings}, [question("pair", SCHEMA)])
    return server.requests[-1]


def test_openrouter_requests(server):
    body = sent(server, "openrouter:a/b", extra_body={"provider": {"order": ["x"]}})
    assert body["provider"] == {"require_parameters": True, "order": ["x"]}
    assert body["plugins"] == [{"id": "context-compression", "enabled": False}]
    assert body["response_format"]["json_schema"]["strict"]
    assert body["messages"] == question("pair").messages
    for value, name in ((False, "enabled"), (2000, "max_tokens"), ("low", "effort")):
        assert sent(server, "openrouter:a/b", reasoning=value)["reasoning"] == {name: value}
    shared, own = sent(server, "openrouter:anthropic/claude")["messages"]
    assert shared["content"][0]["cache_control"] == {"type": "ephemeral"}
    assert (shared["content"][0]["text"], own["content"]) == ("Judge.", "pair")


def test_each_service_gets_its_own_field_names_and_no_unasked_setting(server):
    assert set(sent(server, "hf:m")) == {"model", "messages", "response_format"}
    body = sent(server, "openai:m", max_tokens=9, reasoning="low")
    assert (body["max_completion_tokens"], body["reasoning_effort"]) == (9, "low")
    body = sent(server, server.model(), max_tokens=9, reasoning=False, temperature=0)
    assert (body["max_tokens"], body["temperature"]) == (9, 0)
    assert body["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize(
    ("prefix", "parameter", "still_sent"),
    [
        ("hf", "response_format", {"temperature", "max_tokens"}),
        ("hf", "temperature", {"response_format", "max_tokens"}),
        ("hf", "max_tokens", {"response_format", "temperature", "max_completion_tokens"}),
        ("openai", "max_completion_tokens", {"response_format", "temperature", "max_tokens"}),
    ],
)
def test_a_rejected_parameter_is_learned_once(server, prefix, parameter, still_sent):
    server.reply = rejecting(parameter, echo)
    model = {"model": f"{prefix}:m", "temperature": 0, "max_tokens": 9}
    replies, _ = run(model, [question(n, SCHEMA) for n in range(20)], concurrency=4)
    assert [reply.text for reply in replies] == [str(n) for n in range(20)]
    assert set(server.requests[-1]) == {"model", "messages"} | still_sent
    assert len(server.requests) <= 20 + 2 * 4


def test_a_model_without_a_system_role(server):
    server.reply = in_turn(error(400, "System role not supported"), "fine")
    messages = [{"role": "system", "content": "Rules."}, {"role": "user", "content": "Go."}]
    [reply], _ = run(server.model(), [Request(messages)])
    assert reply.text == "fine"
    assert server.requests[-1]["messages"] == [{"role": "user", "content": "Rules.\n\nGo."}]


def test_json_mode_stands_in_for_a_schema_and_the_user_is_told(server, caplog):
    server.reply = in_turn(error(400, "json_schema is unavailable"), "fine")
    assert sent(server, "hf:m")["response_format"] == {"type": "json_object"}
    assert "hf:m refuses a reply schema" in caplog.text


@pytest.mark.parametrize("taken", ["json_object", None])
def test_a_schema_that_is_refused_without_being_named(server, caplog, taken):
    def picky(body):
        fits = body.get("response_format", {}).get("type") in (taken, None)
        return echo(body) if fits else error(400, "Invalid request")

    server.reply = picky
    replies, report = run(server.model(), [question(n, SCHEMA) for n in range(9)], concurrency=1)
    assert [reply.text for reply in replies] == [str(n) for n in range(9)]
    assert len(server.answered) == report.calls == 9
    assert len(server.requests) == 9 + (2 if taken else 3)
    assert server.requests[-1].get("response_format", {}).get("type") == taken
    assert caplog.text.count("only without the reply schema") == 1


@pytest.mark.parametrize(
    ("responses", "outcomes", "requests"),
    [
        ([error(400, "Bad prompt"), *[error(400, "Other")] * 3], ["error", "complete"], 5),
        ([error(400, "Bad prompt")], ["complete", "complete"], 3),
        (["fine", error(400, "Bad prompt")], ["complete", "error"], 2),
        ([error(400, "Bad prompt", code="content_filter")], ["error", "complete"], 2),
    ],
    ids=["refused in every form", "a stray refusal", "schema already taken", "moderated"],
)
def test_the_schema_stays_where_it_is_not_to_blame(server, caplog, responses, outcomes, requests):
    server.reply = in_turn(*responses, "fine")
    replies, _ = run(server.model(), [question(n, SCHEMA) for n in range(2)], concurrency=1)
    assert ([reply.outcome for reply in replies], len(server.requests)) == (outcomes, requests)
    assert all("Bad prompt" in reply.error for reply in replies if reply.error)
    assert server.requests[-1]["response_format"]["type"] == "json_schema"
    assert not caplog.text


def test_a_model_that_is_loading_is_waited_for(server, caplog):
    server.reply = in_turn(*[LOADING] * 20, "fine")
    assert run(server.model())[0][0].text == "fine"
    assert caplog.text.count("still loading") == 1
    server.reply = in_turn(LOADING)
    assert "Loading model" in run(server.model())[1].stopped


def test_calls_that_overflow_a_shared_context_together_go_one_by_one(server, caplog):
    crowds = []

    def crowded_at_first(body):
        crowds.append(server.in_flight)
        return CROWDED if len(crowds) <= 8 else "A"

    server.reply, server.delay = crowded_at_first, 0.02
    server.hold = lambda body: len(server.requests) < 8
    replies, _ = run([server.model(), {"model": server.model(), "temperature": 0}], 4)
    assert len(server.requests) == 16
    assert all(reply.answered for reply in replies)
    assert crowds[-1] == 1
    assert "one by one" in caplog.text


@pytest.mark.parametrize(
    ("served", "told"),
    [("llama-3-70b.gguf", True), ("/models/qwen3_8b-Q8_0.gguf", False), ("Qwen3-8B@main", False)],
)
def test_a_server_that_answers_with_another_model(server, caplog, served, told):
    server.reply = in_turn(completion("A", model=served))
    run(server.model("Qwen/Qwen3-8B"), 3)
    assert caplog.text.count(f"is answered by {served!r}") == told


def test_a_wrong_path_is_not_blamed_on_the_model_alone(server):
    _, report = run(server.model().replace("/v1", "/api"))
    assert "or is not the base URL" in report.stopped


def test_openrouter_without_a_provider_for_every_parameter(server):
    refusal = error(404, "No endpoints found that can handle the requested parameters.")
    server.reply = in_turn(refusal, "fine")
    body = sent(server, "openrouter:m")
    assert body["provider"] == {"require_parameters": False}
    assert "response_format" in body


@pytest.mark.parametrize(
    "complaint",
    ["temperature must be between 0 and 2", "max_tokens is too large", "Unsupported: max_tokens"],
)
def test_a_setting_that_cannot_be_mended_stops_the_run(server, complaint):
    server.reply = in_turn(error(400, complaint))
    _, report = run({"model": "hf:m", "temperature": 3, "max_tokens": 9})
    assert complaint in report.stopped
    assert all(body["temperature"] == 3 for body in server.requests)


def test_which_hosts_go_through_a_proxy(monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", "inside.test")
    chosen = [
        connection.proxy_for("https", host)
        for host in ("outside.test", "gpu.inside.test", "localhost")
    ]
    assert chosen == ["http://proxy.test:3128", None, None]
