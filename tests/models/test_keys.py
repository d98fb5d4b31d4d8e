import base64
import logging

import pytest

from rankjudge.core.errors import InputError
from tests.models.asking import run
from tests.support.chat_server import ChatServer, Response, completion, error, in_turn

KEY = "sk-0123456789/abcdef"


@pytest.mark.parametrize("service", ["openai", "openrouter", "hf"])
def test_a_service_gets_its_own_key(server, service):
    run(f"{service}:m")
    assert server.headers[0]["Authorization"] == f"Bearer secret-key-of-{service}"


def test_a_server_gets_only_a_key_meant_for_it(server, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password secret-of-netrc")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("OPENAI_ORG_ID", "secret-organisation")
    run(server.model())
    assert "Authorization" not in server.headers[0]
    assert "secret" not in str(server.headers)
    monkeypatch.setenv("RANKJUDGE_API_KEY", " general\r\n")
    monkeypatch.setenv("MY_KEY", "named")
    run(server.model())
    run({"model": server.model(), "api_key_env": "MY_KEY"})
    assert [sent["Authorization"] for sent in server.headers[1:]] == [
        "Bearer general",
        "Bearer named",
    ]


def test_a_key_for_another_base_url_is_not_sent_to_openai(server, monkeypatch):
    with ChatServer() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        with pytest.raises(InputError, match="OPENAI_BASE_URL"):
            run("openai:m")
        run(server.model())
    assert (len(server.requests), other.requests) == (1, [])


def test_a_redirect_is_not_followed(server):
    with ChatServer() as other:
        location = {"Location": f"{other.url}/chat/completions"}
        server.reply = in_turn(Response("", 307, location))
        _, report = run("openai:m")
    assert "redirects" in report.stopped
    assert not other.requests


def test_a_missing_key_is_named_before_anything_is_paid(server, monkeypatch, tmp_path):
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(InputError, match="set OPENAI_API_KEY"):
        run(["openrouter:m", "openai:m"], 3, tmp_path)
    assert not server.requests
    assert run("openai:m", 3, dry_run=True)[1].planned["openai:m"].calls == 3


def test_only_new_calls_need_the_key(server, monkeypatch, tmp_path):
    run("openai:m", 3, tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY")
    assert run("openai:m", 3, tmp_path)[1].reused == 3
    with pytest.raises(InputError, match="set OPENAI_API_KEY"):
        run("openai:m", 9, tmp_path)


def test_a_mangled_key_is_named_but_not_shown(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-one\nsk-two")
    with pytest.raises(InputError, match="OPENAI_API_KEY holds") as caught:
        run("openai:m")
    assert "sk-" not in str(caught.value)


@pytest.mark.parametrize("place", ["variable", "login", "query"])
def test_an_echoed_key_reaches_no_file_log_or_message(server, monkeypatch, tmp_path, caplog, place):
    caplog.set_level(logging.DEBUG)
    quoted = KEY.replace("/", "%2F")
    model = {
        "variable": server.model(),
        "login": server.model().replace("://", f"://me:{quoted}@"),
        "query": f"{server.model()}?key={quoted}",
    }[place]
    if place == "variable":
        monkeypatch.setenv("RANKJUDGE_API_KEY", KEY)
    server.reply = in_turn(
        completion(f"You sent {KEY}", reasoning=KEY),
        error(400, "x" * 475 + KEY),
        error(400, f"maximum context length, for {quoted}"),
        error(401, f"Bad key {KEY}"),
    )
    replies, report = run(model, 4, tmp_path, concurrency=1)
    received = f"{server.headers[0].get('Authorization')} {server.paths[0]}"
    basic = base64.b64encode(f"me:{KEY}".encode()).decode()
    assert any(form in received for form in (KEY, quoted, basic))
    files = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"You sent [hidden]" in files
    assert "01234" not in f"{replies} {report.to_dict()} {caplog.text} {files}"


def test_a_placeholder_key_does_not_alter_replies(server, monkeypatch):
    monkeypatch.setenv("RANKJUDGE_API_KEY", "EMPTY")
    server.reply = in_turn("The list is EMPTY.")
    assert run(server.model())[0][0].text == "The list is EMPTY."
