"""Answering many requests with one loaded model."""

from collections import deque
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from rankjudge.models.chat import Reply
from rankjudge.models.local.draft import Draft, Thinking
from rankjudge.models.local.encoding import encode_chat
from rankjudge.models.local.forward import Memory, reader_for, reading
from rankjudge.models.local.grammar import Vocabulary
from rankjudge.models.local.loading import free_bytes
from rankjudge.models.local.worker import Job

# Prompts share whole blocks only. A prompt is then read in the same pieces, and so rounded in
# the same way, whether or not another has left a prefix for it.
BLOCK = 256
_LOOKAHEAD = 1024  # waiting prompts that are encoded and searched for shared prefixes
_DEFAULT_TOKENS = 2048
_DEFAULT_THOUGHT_TOKENS = 4096
_SMALLEST_DEFAULT = 256  # the default limit shrinks to fit the context, down to this


@dataclass(eq=False)
class _Sequence:
    job: Job
    prompt: npt.NDArray[np.int32]
    limit: int
    draft: Draft = field(init=False)
    memory: Memory = field(default_factory=Memory)
    unread: list[int] = field(default_factory=list)


class Engine:
    """Prompts are read one at a time, each after the one it shares most with. Replies are
    decoded together, and the place of a finished one is filled at once."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model = model
        self._tokenizer = tokenizer
        self._reader = reader_for(model)
        config = model.config.get_text_config()
        self._context: int = getattr(config, "max_position_embeddings", None) or 1 << 30
        self._vocabulary = Vocabulary(tokenizer, config.vocab_size, _stops(model, tokenizer))
        self._queued: deque[Job] = deque()
        self._waiting: list[_Sequence] = []
        self._active: list[_Sequence] = []
        self._last_prompt = np.empty(0, np.int32)
        self._prefixes: list[Memory] = []  # of the last prompt, shortest first

    @property
    def busy(self) -> bool:
        return bool(self._queued or self._waiting or self._active)

    def running(self) -> AbstractContextManager[None]:
        return reading(self._model, self._reader)

    def add(self, job: Job) -> None:
        self._queued.append(job)

    def step(self) -> None:
        """Read one prompt if there is room for it; otherwise extend each reply."""
        while self._queued and len(self._waiting) < _LOOKAHEAD:
            self._encode(self._queued.popleft())
        self._waiting = [sequence for sequence in self._waiting if sequence.job.wanted]
        if self._waiting and self._has_room():
            self._start(max(self._waiting, key=lambda s: _shared(s, self._last_prompt)))
        else:
            self._decode()
        self._active = [sequence for sequence in self._active if sequence.job.wanted]

    def _encode(self, job: Job) -> None:
        if not job.wanted:
            return
        prompt = encode_chat(self._tokenizer, job.request.messages, thinking=job.thinking)
        room = self._context - len(prompt)
        needed = job.max_tokens or _SMALLEST_DEFAULT
        if room < needed:
            error = (
                f"the prompt's {len(prompt):,} tokens and {needed:,} for the reply do not fit "
                f"the model's context of {self._context:,}"
            )
            job.finish(Reply("truncated", error=error, prompt_tokens=len(prompt)))
            return
        thoughts = _DEFAULT_THOUGHT_TOKENS if job.thinking else 0
        limit = job.max_tokens or min(room, _DEFAULT_TOKENS + thoughts)
        self._waiting.append(_Sequence(job, np.array(prompt, np.int32), limit))

    def _has_room(self) -> bool:
        if not self._active:
            return True
        if len(self._active) >= self._reader.width:
            return False
        sizes = [sequence.memory.size for sequence in self._active]
        return free_bytes(self._model.device) > sum(sizes) + 3 * max(sizes)

    def _start(self, sequence: _Sequence) -> None:
        self._waiting.remove(sequence)
        job = sequence.job
        sequence.draft = Draft(
            job.request, self._vocabulary, sequence.limit, job.temperature, self._thinking(sequence)
        )
        if sequence.draft.done:
            job.finish(sequence.draft.reply(len(sequence.prompt)))
            return
        forks: set[int] = set()
        if self._reader.shares_prefixes:
            known = _shared(sequence, self._last_prompt)
            self._prefixes = [prefix for prefix in self._prefixes if prefix.length <= known]
            self._last_prompt = sequence.prompt
            forks = {_shared(other, sequence.prompt) for other in self._waiting}
            if self._prefixes:
                sequence.memory = self._prefixes[-1].fork()
        tokens, memory = sequence.prompt.tolist() + sequence.draft.tokens, sequence.memory
        while job.wanted:
            ends = [memory.length + self._reader.span, *(n for n in forks if n > memory.length)]
            sequence.unread = tokens[memory.length : min(ends)]
            if min(ends) >= len(tokens):
                self._advance([sequence])
                self._active.append(sequence)
                return
            self._read([sequence], predict=False)
            if job.wanted and memory.length in forks:
                self._prefixes.append(memory.fork())

    def _thinking(self, sequence: _Sequence) -> Thinking | None:
        marks = self._tokenizer.get_added_vocab()
        if "<think>" not in marks or "</think>" not in marks:
            return None
        # Some templates open the thoughts themselves, a few even when asked not to.
        opened = self._tokenizer.decode(sequence.prompt[-4:]).rstrip().endswith("<think>")
        job = sequence.job
        if not (opened or job.thinking):
            return None
        return Thinking(
            opening=[] if opened else [marks["<think>"]],
            closing=[marks["</think>"], *self._vocabulary.tokens.tokenize_str("\n\n")],
            limit=sequence.limit * 3 // 4 if job.thinking else 0,
        )

    def _decode(self) -> None:
        # A run of forced tokens is read in one pass of its own; the rest step together.
        if run := next((s for s in self._active if len(s.unread) > 1), None):
            self._advance([run])
        elif self._active:
            self._advance(self._active)

    def _advance(self, sequences: list[_Sequence]) -> None:
        logits = self._read(sequences, predict=True)
        if logits is None:
            return
        for sequence, row in zip(sequences, logits.float().cpu().numpy(), strict=True):
            sequence.unread = sequence.draft.advance(row)
            if sequence.draft.done:
                sequence.job.finish(sequence.draft.reply(len(sequence.prompt)))

    def _read(self, sequences: list[_Sequence], *, predict: bool) -> Any:
        memories, tokens = [s.memory for s in sequences], [s.unread for s in sequences]
        try:
            return self._reader.read(memories, tokens, predict)
        except torch.OutOfMemoryError:
            self._prefixes.clear()
            for sequence in sequences:
                error = f"out of memory on {self._model.device}"
                sequence.job.finish(Reply("error", error=error, prompt_tokens=len(sequence.prompt)))
            return None


def _shared(sequence: _Sequence, other: npt.NDArray[np.int32]) -> int:
    """The tokens, in whole blocks, that a prompt shares with another. Its last is never shared."""
    length = min(len(sequence.prompt) - 1, len(other))
    differences = np.flatnonzero(sequence.prompt[:length] != other[:length])
    return int(differences[0] if len(differences) else length) // BLOCK * BLOCK


def _stops(model: Any, tokenizer: Any) -> list[int]:
    named = model.generation_config.eos_token_id
    stops = [tokenizer.eos_token_id, *(named if isinstance(named, list) else [named])]
    return [token for token in dict.fromkeys(stops) if token is not None]
