"""One reply while it is being written: choosing its tokens, and knowing when it has ended."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from rankjudge.models.chat import Reply, Request
from rankjudge.models.local.grammar import JsonGuide, Vocabulary

_LONGEST_GUESS = 8


@dataclass(frozen=True)
class Thinking:
    """The tokens that open and close a model's thoughts, and the most it may spend on them."""

    opening: list[int]  # empty where the chat template has opened them
    closing: list[int]
    limit: int


class Draft:
    def __init__(
        self,
        request: Request,
        vocabulary: Vocabulary,
        limit: int,
        temperature: float,
        thinking: Thinking | None,
    ) -> None:
        self._vocabulary = vocabulary
        self._limit = limit
        self._temperature = temperature
        self._thinking = thinking
        self._guide = None if request.schema is None else JsonGuide(vocabulary, request.schema)
        seed = json.dumps([request.messages, request.schema, request.attempt], sort_keys=True)
        self._random = np.random.default_rng(list(hashlib.sha256(seed.encode()).digest()))
        self._stopped = False
        self._answer_start = None if thinking else 0
        self._problem = ""
        self.tokens = list(thinking.opening) if thinking else []
        self._add_forced()

    @property
    def done(self) -> bool:
        return self._ended or self._room <= 0 or bool(self._problem)

    @property
    def _ended(self) -> bool:
        return self._stopped or (self._guide is not None and self._guide.finished)

    @property
    def _room(self) -> int:
        return self._limit - len(self.tokens)

    def advance(self, logits: npt.NDArray[np.float32]) -> list[int]:
        """Add the model's next token and those that it forces; return them."""
        start = len(self.tokens)
        if np.isnan(logits).any():
            self._problem = "the model's output is not a number; its weights may be damaged"
            return []
        if self._temperature:  # the Gumbel-max way of sampling
            logits = logits + np.float32(self._temperature) * self._noise(len(logits))
        if self._thinking and self._answer_start is None:
            token = int(logits.argmax())
            if token == self._thinking.closing[0] or token in self._vocabulary.stops:
                self._end_thoughts(self._thinking)
            else:
                self.tokens.append(token)
        elif self._guide:
            token = int(np.where(self._guide.allowed(), logits, -np.inf).argmax())
            if self._guide.take(token, self._room):
                self._add(token)
            elif not self._add_forced():
                self._guide.take(token, self._room)
                self._add(token)
        else:
            self._add(int(logits.argmax()))
        self._add_forced()
        return self.tokens[start:]

    def guess(self, prompt: npt.NDArray[np.int32]) -> list[int]:
        """How it may go on: as its last tokens did before, since judges quote and repeat."""
        text = np.append(prompt, np.array(self.tokens, np.int32))
        places, matched = np.arange(_LONGEST_GUESS, len(text)), 0
        while len(places) and matched < _LONGEST_GUESS:
            longer = places[text[places - 1 - matched] == text[-1 - matched]]
            if not len(longer):
                break
            places, matched = longer, matched + 1
        # The longer the match, the further it is likely to hold.
        count = min(matched - 1, self._room - 1)
        return list(text[places[-1] : places[-1] + count].tolist()) if count > 0 else []

    def _noise(self, size: int) -> npt.NDArray[np.float32]:
        return self._random.gumbel(size=size).astype(np.float32)

    def _add(self, token: int) -> None:
        self.tokens.append(token)
        self._stopped = token in self._vocabulary.stops

    def _end_thoughts(self, thinking: Thinking) -> None:
        self.tokens += thinking.closing
        self._answer_start = len(self.tokens)

    def _add_forced(self) -> bool:
        start = len(self.tokens)
        if self._thinking and self._answer_start is None:
            reserve = len(self._thinking.closing) + (self._guide.reserve if self._guide else 0)
            if len(self.tokens) < self._thinking.limit and self._room > reserve:
                return False
            self._end_thoughts(self._thinking)
        while self._guide and not self.done and (tokens := self._guide.forced(self._room)):
            self.tokens += tokens
        return len(self.tokens) > start

    def reply(self, prompt_tokens: int) -> Reply:
        tokens = self.tokens[: self._limit]
        answer_start = len(tokens) if self._answer_start is None else self._answer_start
        problem = self._problem or (self._guide.failure if self._guide else "")
        complete = self._ended and self._room >= 0
        return Reply(
            outcome="error" if problem else "complete" if complete else "truncated",
            text=self._text(tokens[answer_start:]),
            reasoning=self._text(tokens[:answer_start]) if self._thinking else None,
            error=problem or (None if complete else f"the reply needs over {self._limit} tokens"),
            prompt_tokens=prompt_tokens,
            completion_tokens=len(tokens),
            cut=not problem and not complete,
        )

    def _text(self, tokens: list[int]) -> str:
        marks = self._thinking.opening[:1] + self._thinking.closing[:1] if self._thinking else []
        words = self._vocabulary.tokens
        kept = [
            token
            for token in tokens
            if token not in (*marks, *self._vocabulary.stops) and not words.is_special_token(token)
        ]
        return words.decode_bytes(kept).decode(errors="replace").strip()
