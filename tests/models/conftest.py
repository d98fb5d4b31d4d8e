from dataclasses import replace

import pytest

from rankjudge.models import pacing
from rankjudge.models.backends import BACKENDS
from rankjudge.models.services import batches
from tests.models.asking import echo
from tests.support.chat_server import ChatServer
from tests.support.providers import ProviderServer


@pytest.fixture
def server(monkeypatch):
    """A loopback server that also stands in for every named service."""
    monkeypatch.setattr(pacing, "back_off", lambda tries: 0)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with ChatServer(echo) as server:
        for name, kind in BACKENDS.items():
            if kind.url and not kind.own_path:
                monkeypatch.setitem(BACKENDS, name, replace(kind, url=server.url))
                monkeypatch.setenv(kind.key_variable, f"secret-key-of-{name}")
        yield server


@pytest.fixture
def provider(monkeypatch):
    """A loopback server at the address of every provider, with a key for each."""
    monkeypatch.setattr(pacing, "back_off", lambda tries: 0)
    monkeypatch.setattr(batches, "QUIET", 0.02)
    monkeypatch.setattr(batches, "TIME_TO_APPEAR", 0.1)
    with ProviderServer(echo) as server:
        for name, kind in BACKENDS.items():
            for variable in filter(None, (kind.url_variable, kind.rival_variable)):
                monkeypatch.delenv(variable, raising=False)
            if kind.key_variable:
                monkeypatch.setenv(kind.key_variable, f"secret-key-of-{name}")
            if kind.url or kind.url_variable:
                monkeypatch.setitem(
                    BACKENDS,
                    name,
                    replace(kind, url=server.url.removesuffix("/v1" if kind.own_path else "")),
                )
        yield server
