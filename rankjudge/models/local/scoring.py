"""Scoring many conversations with one loaded reward model."""

import math
from contextlib import AbstractContextManager
from itertools import count
from typing import Any

import torch

from rankjudge.core.conversations import Message
from rankjudge.models.chat import Reply
from rankjudge.models.local.encoding import encode_chat
from rankjudge.models.local.worker import Job

_CPU_TOKENS, _ACCELERATOR_TOKENS = 2048, 16384  # in one batch, padding included

Inputs = dict[str, list[int]]


class Scorer:
    """Conversations of like length are read together. A reply's text is the score."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model = model
        self._tokenizer = tokenizer
        self._config = model.config.get_text_config()
        self._padding: int | None = self._config.pad_token_id
        self._context: int = getattr(self._config, "max_position_embeddings", None) or 1 << 30
        if not tokenizer.chat_template:  # some encoders keep a few positions for themselves
            self._context = min(self._context, tokenizer.model_max_length)
        self._room = _CPU_TOKENS if model.device.type == "cpu" else _ACCELERATOR_TOKENS
        self._waiting: list[tuple[Job, Inputs]] = []

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def running(self) -> AbstractContextManager[None]:
        return torch.inference_mode()

    def add(self, job: Job) -> None:
        inputs = self._encode([_in_words(message) for message in job.request.messages])
        if (size := len(inputs["input_ids"])) <= self._context:
            self._waiting.append((job, inputs))
            return
        error = f"the conversation's {size:,} tokens do not fit a context of {self._context:,}"
        job.finish(Reply("truncated", error=error, prompt_tokens=size))

    def step(self) -> None:
        waiting = [(job, inputs) for job, inputs in self._waiting if job.wanted]
        waiting.sort(key=lambda entry: -len(entry[1]["input_ids"]))
        rows = max(1, self._room // len(waiting[0][1]["input_ids"])) if waiting else 0
        batch, self._waiting = waiting[:rows], waiting[rows:]
        scores = self._scores([inputs for _, inputs in batch]) if batch else []
        for (job, inputs), score in zip(batch, scores, strict=True):
            if math.isfinite(score):
                job.finish(Reply("complete", repr(score), prompt_tokens=len(inputs["input_ids"])))
            else:
                job.finish(Reply("error", error="the model's score is not a number"))

    def _encode(self, messages: list[Message]) -> Inputs:
        if self._tokenizer.chat_template:
            return {"input_ids": encode_chat(self._tokenizer, messages, open_reply=False)}
        # Reward models without a template were trained on a prompt and an answer as a text pair.
        prompt = "\n\n".join(message["content"] for message in messages[:-1])
        encoded = self._tokenizer(
            prompt,
            messages[-1]["content"],
            truncation=False,
            split_special_tokens=True,
            verbose=False,
        )
        return {name: encoded[name] for name in ("input_ids", "token_type_ids") if name in encoded}

    def _scores(self, batch: list[Inputs]) -> list[float]:
        padding = self._padding
        if padding is None:  # the score is read at the last token that is not this one
            used = {inputs["input_ids"][-1] for inputs in batch}
            padding = next(token for token in count() if token not in used)
        self._model.config.pad_token_id = self._config.pad_token_id = padding
        width = len(batch[0]["input_ids"])
        masked = [inputs | {"attention_mask": [1] * len(inputs["input_ids"])} for inputs in batch]
        tensors = {}
        for name in masked[0]:
            filler = [padding if name == "input_ids" else 0] * width
            rows = [(inputs[name] + filler)[:width] for inputs in masked]
            tensors[name] = torch.tensor(rows, device=self._model.device)
        return list(self._model(**tensors).logits[:, 0].float().tolist())


def _in_words(message: Message) -> Message:
    """Tool calls and results as plain turns, since many chat templates silently skip them."""
    if message["role"] == "tool":
        return Message(role="user", content=f"Tool result: {message['content']}")
    calls = [call["function"] for call in message.get("tool_calls", [])]
    lines = [message["content"], *(f"Tool call: {c['name']}({c['arguments']})" for c in calls)]
    return Message(role=message["role"], content="\n".join(filter(None, lines)))
