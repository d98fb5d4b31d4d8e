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
from rankjudge.models.local.forward import BLOCK, Memory, reader_for, reading
from rankjudge.models.local.grammar import Vocabulary
from rankjudge.models.local.loading import free_bytes
from rankjudge.models.local.worker import Job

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
    guess: list[int] = field(default_factory=list)  # of the tokens that will follow `unread`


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
            self._start(max(self._waiting, key=lambda s: self._shared(s, self._last_prompt)))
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
        self._read_prompt(sequence)
        self._active.append(sequence)

    def _read_prompt(self, sequence: _Sequence) -> None:
        """All but its last token, which steps with the replies: no other needs the last layer."""
        tokens = sequence.prompt.tolist() + sequence.draft.tokens
        last, forks = len(tokens) - 1, self._take_prefix(sequence)
        memory = sequence.memory
        while sequence.job.wanted and memory.length < last:
            end = min(
                last, memory.length + self._reader.span, *(n for n in forks if n > memory.length)
            )
            sequence.unread = tokens[memory.length : end]
            self._read([sequence], predict=False)
            if sequence.job.wanted and end in forks:
                self._prefixes.append(memory.fork(end))
        if self._reader.flexible:
            self._prefixes = [memory.fork(memory.length)] if sequence.job.wanted else []
        sequence.unread = tokens[last:]

    def _take_prefix(self, sequence: _Sequence) -> set[int]:
        """Begin from what the last prompt left. Return the lengths to leave for those waiting."""
        if not self._reader.shares_prefixes:
            return set()
        known, self._last_prompt = self._shared(sequence, self._last_prompt), sequence.prompt
        if not self._reader.flexible:
            self._prefixes = [prefix for prefix in self._prefixes if prefix.length <= known]
        if self._prefixes:
            sequence.memory = self._prefixes[-1].fork(min(known, self._prefixes[-1].length))
        if self._reader.flexible:
            return set()
        return {self._shared(other, sequence.prompt) for other in self._waiting}

    def _shared(self, sequence: _Sequence, other: npt.NDArray[np.int32]) -> int:
        """The tokens that a prompt can take from another. Its last is never shared."""
        same = _common(sequence.prompt[:-1], other)
        return same if self._reader.flexible else same // BLOCK * BLOCK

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
        sequences = self._active
        if self._reader.flexible:
            for sequence in sequences:
                sequence.guess = sequence.draft.guess(sequence.prompt)
        elif run := next((s for s in sequences if len(s.unread) > 1), None):
            sequences = [run]  # of forced tokens, which needs a pass of its own
        logits = self._read(sequences, predict=True) if sequences else None
        if logits is None:
            return
        rows = logits.float().cpu().split([1 + len(sequence.guess) for sequence in sequences])
        for sequence, own in zip(sequences, rows, strict=True):
            self._advance(sequence, own.numpy())

    def _advance(self, sequence: _Sequence, logits: npt.NDArray[np.float32]) -> None:
        """Each token that was guessed right has its logits already, which saves a pass."""
        draft, guess = sequence.draft, sequence.guess
        added = draft.advance(logits[0])
        while not draft.done and added == guess[: len(added)]:
            added += draft.advance(logits[len(added)])
        right = _common(np.array(added), np.array(guess))
        sequence.memory.length -= len(guess) - right
        sequence.unread = added[right:]
        if draft.done:
            sequence.job.finish(draft.reply(len(sequence.prompt)))

    def _read(self, sequences: list[_Sequence], *, predict: bool) -> Any:
        memories, tokens = [s.memory for s in sequences], [s.unread + s.guess for s in sequences]
        predictions = [1 + len(s.guess) if predict else 0 for s in sequences]
        try:
            return self._reader.read(memories, tokens, predictions)
        except torch.OutOfMemoryError:
            self._prefixes.clear()
            for sequence in sequences:
                error = f"out of memory on {self._model.device}"
                sequence.job.finish(Reply("error", error=error, prompt_tokens=len(sequence.prompt)))
            return None


def _common(first: npt.NDArray[np.int32], second: npt.NDArray[np.int32]) -> int:
    """How many tokens both begin with."""
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length


def _stops(model: Any, tokenizer: Any) -> list[int]:
    named = model.generation_config.eos_token_id
    stops = [tokenizer.eos_token_id, *(named if isinstance(named, list) else [named])]
    return [token for token in dict.fromkeys(stops) if token is not None]
