"""Back ends that are not services."""

import asyncio
from dataclasses import replace

import pytest

from rankjudge.core.errors import InputError
from rankjudge.models.backends import BACKENDS
from rankjudge.models.blocking import run_blocking
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Reply
from rankjudge.models.spec import Model
from tests.models.asking import question, run


class Toy:
    """Answers at once, except to "never"."""

    def __init__(self, model=None):
        events.append("opened")

    async def complete(self, request):
        await asyncio.sleep(600 * (request.messages[-1]["content"] == "never"))
        return Reply("complete", "toy")

    async def close(self):
        events.append("closed")


events = []


@pytest.fixture(autouse=True)
def _toy_backend(monkeypatch):
    events.clear()
    kind = replace(BACKENDS["local"], form="toy:ID", opener=f"{__name__}:Toy", fingerprint=None)
    monkeypatch.setitem(BACKENDS, "toy", kind)


def test_one_row_adds_a_back_end_which_opens_once_and_only_if_needed(tmp_path):
    models = ["toy:m", {"model": "toy:m", "name": "again"}]
    for _ in range(2):
        replies, _ = run(models, 3, tmp_path, max_cost=0)
        assert [reply.text for reply in replies] == ["toy"] * 6
        assert events == ["opened", "closed"]


def test_free_calls_are_not_awaited_on_the_way_out():
    async def main():
        async with Caller(None) as caller:
            asking = asyncio.create_task(caller.ask(Model.parse("toy:m"), question("never")))
            while not (events or asking.done()):
                await asyncio.sleep(0)
        await asking

    with pytest.raises(asyncio.CancelledError):
        run_blocking(main())
    assert events == ["opened", "closed"]


def test_a_given_back_end_is_used_and_its_reply_stored():
    model = Model.parse("python:f")

    async def main():
        async with Caller(None) as caller:
            first = await caller.ask(model, question(1), backend=Toy())
            assert await caller.ask(model, question(1)) == first
            await caller.ask(model, question(2))

    with pytest.raises(InputError, match="cannot answer a prompt"):
        run_blocking(main())
