"""The providers' own APIs, each through its real SDK."""

import json
import socket
import sys
from dataclasses import replace

import pytest

import rankjudge
from rankjudge.core.errors import InputError
from rankjudge.models.backends import BACKENDS
from rankjudge.models.chat import Request, object_schema
from rankjudge.models.spec import Model
from tests.models.asking import SCHEMA, echo, question, run
from tests.support.chat_server import (
    CUT,
    FINAL,
    PASSING,
    REFUSAL,
    ChatServer,
    Response,
    completion,
    error,
    in_turn,
)
from tests.support.pairs import make_pairs
from tests.support.scripted import perfect_judge

NATIVE = ["anthropic", "gemini", "azure", "ollama"]
each_native = pytest.mark.parametrize("backend", NATIVE)


@each_native
def test_a_judge_runs_once_and_its_schema_arrives(provider, tmp_path, backend):
    provider.reply = perfect_judge
    for _ in range(2):
        result = rankjudge.judge(make_pairs(4), f"{backend}:m", out=tmp_path / "run")
        assert result.matches["correct"].to_pylist() == [1] * 4
    assert len(provider.requests) == 4
    assert all("verdict" in body["schema"]["properties"] for body in provider.answered)


@each_native
def test_replies_are_read(provider, backend):
    usage = {"prompt_tokens": 90, "completion_tokens": 7}
    provider.reply = in_turn(
        completion("A", usage=usage, reasoning="hm"), CUT["length"], completion("")
    )
    [whole, cut, empty], _ = run(f"{backend}:m", 3, concurrency=1)
    assert (whole.text, whole.reasoning) == ("A", "hm")
    assert (whole.prompt_tokens, whole.completion_tokens) == (90, 7)
    assert (cut.outcome, cut.cut, empty.outcome) == ("truncated", True, "error")


@pytest.mark.parametrize(
    ("backend", "response"),
    [
        *((backend, REFUSAL) for backend in ("anthropic", "gemini", "azure")),
        ("gemini", Response({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})),
        ("openrouter", Response({"choices": [{"finish_reason": "content_filter: SAFETY"}]})),
    ],
)
def test_a_refusal_is_an_answer(provider, backend, response):
    provider.reply, provider.checks = in_turn(response), False
    assert (run(f"{backend}:m")[0][0].outcome, len(provider.requests)) == ("refused", 1)


@each_native
def test_passing_faults_are_tried_again_by_us_alone(provider, backend):
    faults = [*PASSING.values(), error(529, "Overloaded")]
    provider.reply = in_turn(*(step for fault in faults for step in (fault, "fine")))
    replies, _ = run(f"{backend}:m", len(faults), concurrency=1)
    assert {reply.text for reply in replies} == {"fine"}
    assert len(provider.requests) == 2 * len(faults)


DAILY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}]


@pytest.mark.parametrize(
    ("backend", "response", "cause"),
    [
        ("anthropic", FINAL["bad_key"], "key in ANTHROPIC_API_KEY"),
        ("anthropic", error(400, "You have reached your specified API usage limits."), "quota"),
        ("anthropic", error(400, "Your credit balance is too low"), "quota"),
        ("gemini", error(400, "API key not valid."), "key in GEMINI_API_KEY"),
        ("gemini", error(429, "Quota exceeded", details=DAILY), "quota or credit"),
        ("gemini", error(429, "Wait", details=[{"retryDelay": "3600s"}]), "60 minutes"),
        ("azure", error(404, "No such deployment", code="DeploymentNotFound"), "does not serve"),
        ("ollama", error(404, "model 'm' not found"), "does not serve"),
        ("ollama", error(400, '"m" does not support thinking'), "settings"),
    ],
)
def test_a_lasting_fault_stops_the_run(provider, backend, response, cause):
    provider.reply = in_turn(response)
    _, report = run(f"{backend}:m", [question(n, SCHEMA) for n in range(5)], concurrency=1)
    assert cause in report.stopped
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("backend", "message", "cut"),
    [
        ("anthropic", "prompt is too long: 210000 tokens > 200000 maximum", False),
        ("anthropic", "input length and `max_tokens` exceed context limit: 9 + 9 > 10", False),
        ("gemini", "The input token count (9) exceeds the maximum number of tokens (8).", False),
        ("openai", "Could not finish because max_tokens or model output limit was reached.", True),
    ],
)
def test_what_does_not_fit_is_truncated(provider, backend, message, cut):
    provider.reply = in_turn(error(400, message))
    [reply], report = run({"model": f"{backend}:m", "max_tokens": 9})
    assert (reply.outcome, reply.cut, report.stopped) == ("truncated", cut, None)


def sent(provider, model, schema=None, **settings):
    run({"model": model, **settings}, [question("pair", schema)])
    return provider.requests[-1]


@pytest.mark.parametrize(
    ("setting", "claude", "gemini", "ollama"),
    [
        (False, {"type": "disabled"}, {"thinkingBudget": 0}, False),
        ("none", {"type": "disabled"}, {"thinkingBudget": 0}, False),
        (True, {"type": "adaptive"}, {"thinkingBudget": -1}, True),
        ("low", {"type": "adaptive"}, {"thinkingLevel": "LOW"}, "low"),
        (2000, {"type": "enabled", "budget_tokens": 2000}, {"thinkingBudget": 2000}, None),
    ],
)
def test_reasoning(provider, setting, claude, gemini, ollama):
    body = sent(provider, "anthropic:m", reasoning=setting)
    assert body["thinking"] == claude
    assert body.get("output_config") == ({"effort": "low"} if setting == "low" else None)
    config = sent(provider, "gemini:m", reasoning=setting)["generationConfig"]
    assert config["thinkingConfig"] == gemini
    if ollama is not None:
        assert sent(provider, "ollama:m", reasoning=setting)["think"] == ollama


def test_claude_is_asked_again_without_what_it_refuses(provider, caplog):
    provider.reply = in_turn(
        error(400, "adaptive thinking is not supported on this model"),
        error(400, "`temperature` is deprecated for this model"),
        "fine",
    )
    body = sent(provider, "anthropic:m", reasoning=True, temperature=0, max_tokens=4000)
    assert (body["thinking"]["budget_tokens"], "temperature" in body) == (2000, False)
    assert "budget of tokens" in caplog.text


@pytest.mark.parametrize("refused", ["chat_template_kwargs", "reasoning_effort"])
@pytest.mark.parametrize("setting", [False, True])
def test_a_server_gets_the_reasoning_switch_that_it_takes(server, refused, setting):
    refusal = error(400, f'Unknown name "{refused}": Cannot find field.')
    server.reply = lambda body: refusal if refused in body else "fine"
    [reply], _ = run({"model": server.model(), "reasoning": setting})
    both = {
        "chat_template_kwargs": {"enable_thinking": setting},
        "reasoning_effort": "medium" if setting else "none",
    }
    assert {name: server.requests[-1].get(name) for name in both} == both | {refused: None}
    assert reply.text == "fine"


def test_schema_dialects(server):
    number = {"type": "integer", "enum": [1, 2, 3]}
    schema = object_schema(
        {
            "minItems": {"anyOf": [number, {"type": "null"}]},
            "rounds": {"type": "array", "items": {"$ref": "#/$defs/R"}, "minItems": 3},
        }
    ) | {"$defs": {"R": object_schema({"n": number})}}
    before = json.dumps(schema)

    def fields(model):
        return sent(server, model, schema)["response_format"]["json_schema"]["schema"]["properties"]

    assert fields("openai:m") == schema["properties"]
    claude = fields("openrouter:anthropic/claude")
    assert (list(claude), "minItems" in claude["rounds"]) == (["minItems", "rounds"], False)
    gemini = fields("openrouter:google/gemini")
    assert gemini["minItems"] == {"type": "integer", "minimum": 1, "maximum": 3, "nullable": True}
    assert not any(word in json.dumps(gemini) for word in ("$ref", "enum", "anyOf"))
    assert json.dumps(schema) == before


@each_native
def test_a_key_goes_to_its_own_service_and_no_other_secret_with_it(provider, monkeypatch, backend):
    for name in (
        "ANTHROPIC_AUTH_TOKEN",
        "GOOGLE_API_KEY",
        "OPENAI_ORG_ID",
        "AZURE_OPENAI_AD_TOKEN",
    ):
        monkeypatch.setenv(name, "secret-other")
    for name in ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Gateway: secret-other")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    run(f"{backend}:m")
    secrets = [value.split()[-1] for value in provider.headers[0].values() if "secret" in value]
    assert set(secrets) == (set() if backend == "ollama" else {f"secret-key-of-{backend}"})


@pytest.mark.parametrize("backend", ["anthropic", "gemini", "openai"])
def test_a_providers_key_never_goes_to_a_gateway(provider, monkeypatch, backend):
    monkeypatch.setenv(BACKENDS[backend].rival_variable, "http://127.0.0.1:9")
    with pytest.raises(InputError, match=f"{backend}:m@URL"):
        run(f"{backend}:m")
    assert run(provider.named(backend))[0][0].text == "0"
    assert "secret" not in str(provider.headers)
    monkeypatch.setenv("RANKJUDGE_API_KEY", "of-the-gateway")
    run(provider.named(backend))
    assert "of-the-gateway" in str(provider.headers[1])


@each_native
def test_an_sdk_follows_no_redirect(provider, backend):
    with ChatServer() as other:
        provider.reply = in_turn(Response("", 307, {"Location": f"{other.url}/chat/completions"}))
        assert "redirects" in run(f"{backend}:m")[1].stopped
    assert not other.requests


@pytest.mark.parametrize("backend", [*NATIVE, "openai"])
def test_headers_are_sent_and_kept_out_of_files(provider, monkeypatch, tmp_path, backend):
    headers = {"X-Team": "evals", "X-Gate": "Bearer ${GATE}", "X-Api-Token": "typed-in-0123"}
    model = {"model": f"{backend}:m", "headers": headers}
    with pytest.raises(InputError, match="needs GATE"):
        run(model)
    monkeypatch.setenv("GATE", "from-the-env-0123")
    provider.reply = lambda body: "from-the-env-0123 typed-in-0123"
    rankjudge.judge(make_pairs(1), [model], out=tmp_path / "run")
    received = {name.lower(): value for name, value in provider.headers[0].items()}
    assert (received["x-team"], received["x-gate"]) == ("evals", "Bearer from-the-env-0123")
    stored = b"".join(path.read_bytes() for path in (tmp_path / "run").iterdir())
    assert b"-0123" not in stored + repr(Model.parse(model)).encode()


def test_azures_endpoint_and_versions(provider, monkeypatch):
    root = provider.url.removesuffix("/v1")
    monkeypatch.setitem(BACKENDS, "azure", replace(BACKENDS["azure"], url=""))
    with pytest.raises(InputError, match="Set AZURE_OPENAI_ENDPOINT"):
        run("azure:mine")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{root}/openai/v1/")
    run("azure:mine")
    dated = "/openai/deployments/mine/chat/completions?api-version=2024-10-21"
    run(f"azure:mine@{root}{dated}")
    assert provider.paths == ["/openai/v1/chat/completions", dated]
    assert provider.headers[1]["api-key"] == "secret-key-of-azure"


@pytest.mark.parametrize(
    ("host", "endpoint"),
    [
        ("", "http://localhost:11434"),
        ("box", "http://box:11434"),
        ("0.0.0.0:9", "http://0.0.0.0:9"),
    ],
)
def test_ollamas_host(monkeypatch, host, endpoint):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert Model.parse("ollama:llama3:8b").endpoint == endpoint


@pytest.mark.parametrize("knows_truncate", [True, False])
def test_ollamas_context_grows_to_fit_the_prompt(provider, knows_truncate):
    def reply(body):
        needs, context = len(echo(body)), provider.requests[-1]["options"]["num_ctx"]
        if needs > context and knows_truncate:
            return error(400, "the input length exceeds the context length")
        return completion("A", usage={"prompt_tokens": min(needs, context)})

    provider.reply = reply
    asked = [question("7" * size) for size in (50, 9000, 60)]
    replies, _ = run({"model": "ollama:m", "max_tokens": 99}, asked, concurrency=1, max_cost=0)
    assert [reply.prompt_tokens for reply in replies] == [50, 9000, 60]
    contexts = [body["options"]["num_ctx"] for body in provider.requests]
    assert contexts == [2048, 4096, 8192, 16384, 16384]


def test_a_missing_sdk_names_its_extra(provider, monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    monkeypatch.delitem(sys.modules, "rankjudge.models.services.anthropic", raising=False)
    with pytest.raises(InputError, match=r"\[anthropic\]"):
        run(["openai:m", "anthropic:m"])
    assert not provider.requests


@pytest.mark.parametrize("route", ["anthropic/claude-sonnet-4-6", "hosted_vllm/m"])
def test_litellm(provider, monkeypatch, route):
    looked_up, look_up = [], socket.getaddrinfo

    def loopback_only(host, *rest, **more):
        looked_up.append(host)
        assert host == "127.0.0.1"
        return look_up(host, *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    usage = {"prompt_tokens": 90, "completion_tokens": 7, "total_tokens": 97}
    provider.checks, provider.reply = (
        False,
        in_turn(
            PASSING["503"],
            completion("A", usage=usage),
            completion("{", "length", usage),
            error(400, "prompt is too long"),
            FINAL["bad_key"],
        ),
    )
    url = provider.url.removesuffix("/v1" * route.startswith("anthropic"))
    asked = [Request(question(n).messages, SCHEMA) for n in range(5)]
    [whole, cut, long, *_], report = run(f"litellm:{route}@{url}", asked, concurrency=1)
    assert (whole.text, whole.prompt_tokens, cut.cut, long.outcome) == ("A", 90, True, "truncated")
    assert "wants a key" in report.stopped
    assert len(provider.requests) == 5
    assert "secret" not in str(provider.headers)
    assert set(looked_up) <= {"127.0.0.1"}
