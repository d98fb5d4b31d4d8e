"""Judging the evaluation pairs by the ordinary path, with the model that is already in memory."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rankjudge.core.records import Item
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.judging.matching import Matcher
from rankjudge.judging.roster import Judge
from rankjudge.models.blocking import run_blocking
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Backend, Reply, Request
from rankjudge.models.local import LocalBackend
from rankjudge.models.running import working
from rankjudge.models.spec import Model


class _ResidentCaller(Caller):
    resident: Backend

    async def ask(self, model: Model, request: Request, *, backend: Backend | None = None) -> Reply:
        return await super().ask(model, request, backend=self.resident)


def judge_pairs(
    judge: Judge, loaded: tuple[Any, Any], pairs: Sequence[Item], taxonomy: Taxonomy, store: Path
) -> list[dict[str, Any]]:
    """Match rows before credit. `loaded` is the model and tokenizer that `judge` names."""
    matcher, caller = Matcher(judge, taxonomy), _ResidentCaller(store)
    caller.resident = LocalBackend(judge, loaded=loaded)

    async def play_all() -> list[dict[str, Any]]:
        try:
            async with working(caller, "Judging", len(pairs), progress=False) as work:
                return (await work.each(pairs, partial(matcher.match, caller=caller), [judge])).done
        finally:
            await caller.resident.close()

    return run_blocking(play_all())
