"""The back ends for `local:` and `reward:` models."""

import asyncio
from typing import TYPE_CHECKING, Any

from rankjudge.core.errors import needs_extra
from rankjudge.models.chat import Reply, Request
from rankjudge.models.local.checkpoints import local_identity
from rankjudge.models.local.worker import WORKER, Job, Runner, Weights

if TYPE_CHECKING:
    from rankjudge.models.spec import Model


class LocalBackend:
    """Takes any number of concurrent requests; the more it sees at once, the more they share.

    The weights are loaded at the first request. Pass `loaded=(model, tokenizer)` to use a
    transformers or PEFT model that is already in memory, and leave it alone until `close`.

    A batched model is then left with transformers' `sdpa` attention. Batching and sharing prefixes
    apply to `llama`, `mistral`, `qwen2`, `qwen3`, `qwen3_moe`, `qwen3_5_text`, `gemma3_text`,
    `granite`, `olmo2` and `smollm3`, without dynamic or LongRoPE scaling. Up to 16 replies (32 on
    a GPU) are decoded together, and one model is in memory at a time. Prefixes are shared in blocks
    of 256 tokens. In fp32 on a CPU, but for Qwen3.5, they are shared to the token, and text that a
    reply quotes or repeats is checked several tokens at a time.

    In fp32 a reply is that of greedy `generate`, unless two tokens tie to about five digits. In
    bf16 on a CPU with the same processor, threads and libraries, it does not depend on the requests
    beside it. On a GPU, and for mixtures of experts, rounding can tip a near tie. Running out of
    memory, or NaN, is an `error`. A control token spelled in a message is ordinary text.
    """

    def __init__(self, model: "Model", *, loaded: tuple[Any, Any] | None = None) -> None:
        self._model = model
        self._loaded = loaded
        # A model in memory may have been trained since it was last wrapped, so it shares nothing.
        key = object() if loaded else (model.backend, local_identity(model), model.dtype)
        self._weights = Weights(key, self._load)
        self._jobs: set[Job] = set()
        self._open = False

    async def complete(self, request: Request) -> Reply:
        if not self._open:
            self._open = True
            WORKER.open(self._weights)
        job = Job(
            request,
            temperature=self._model.temperature or 0.0,
            max_tokens=self._model.max_tokens,
            thinking=self._model.reasoning not in (None, False, "none"),
        )
        self._jobs.add(job)
        try:
            WORKER.submit(self._weights, job)
            return await asyncio.wrap_future(job.future)
        finally:
            self._jobs.discard(job)

    async def close(self) -> None:
        for job in self._jobs:
            job.future.cancel()
        if self._open:
            self._open = False
            await asyncio.wrap_future(WORKER.close(self._weights))

    def _load(self) -> Runner:
        with needs_extra("local", f"local:{self._model.model_id}"):
            from rankjudge.models.local.engine import Engine
            from rankjudge.models.local.loading import load_model

            return Engine(*(self._loaded or load_model(self._model.model_id, dtype=self._dtype())))

    def _dtype(self) -> Any:
        import torch

        return self._model.dtype and getattr(torch, self._model.dtype)


class RewardBackend(LocalBackend):
    """A request's messages are a whole conversation, and the reply's text is its score."""

    def _load(self) -> Runner:
        with needs_extra("local", self._model.model):
            from rankjudge.models.local.loading import load_reward_model
            from rankjudge.models.local.scoring import Scorer

            return Scorer(*load_reward_model(self._model.model_id, self._dtype()))
