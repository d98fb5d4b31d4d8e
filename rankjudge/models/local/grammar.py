"""Keeping a reply inside its JSON schema, and ending it in time."""

import json
from functools import lru_cache
from typing import Any

import numpy as np
import numpy.typing as npt
from llguidance import LLMatcher
from llguidance.hf import from_tokenizer

from rankjudge.core.errors import InputError

# The layout of json.dumps. With no optional white space, all text between values is forced.
JSON_LAYOUT: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_ENDINGS_FIRST = b'"]},0' + bytes(range(32, 256))
# One of these is legal wherever a value could go on for ever: in a number or a free string,
# the middle of an escape or of a UTF-8 character included.
_RAMBLES = [
    lead + b"000" for lead in (b"", b"\\", b"\x80", b"\x80\x80", b"\xa0\x80", b"\x80\x80\x80")
] + [b"\xa0\x80\x80000"]


class Vocabulary:
    """A model's tokens as bytes, and the schemas compiled for them."""

    def __init__(self, tokenizer: Any, size: int, stops: list[int]) -> None:
        self.size = size
        self.stops = stops
        self.tokens = from_tokenizer(tokenizer, n_vocab=max(size, len(tokenizer)), eos_token=stops)
        self.spellings = [self.tokens.decode_bytes([token]) for token in range(size)]
        self.byte_tokens = {
            spelling[0]: token
            for token, spelling in enumerate(self.spellings)
            if len(spelling) == 1
        }
        self.matcher = lru_cache(maxsize=64)(self._compile)

    def _compile(self, schema: str) -> LLMatcher:
        grammar = LLMatcher.grammar_from_json_schema(schema, overrides=JSON_LAYOUT)
        matcher = LLMatcher(self.tokens, grammar, log_level=0)
        if matcher.is_error():
            raise InputError(f"The reply schema cannot be enforced: {matcher.get_error()}")
        return matcher


class JsonGuide:
    """Which tokens may come next in one reply.

    It knows how many tokens the shortest ending takes. Once only that many are left it hurries:
    it closes free strings, numbers and lists at once, and leaves enums and booleans to the model.
    """

    def __init__(self, vocabulary: Vocabulary, schema: dict[str, Any]) -> None:
        self._vocabulary = vocabulary
        self._matcher = vocabulary.matcher(json.dumps(schema)).deep_copy()
        self._slack = 8 + _longest_choices(schema)  # the model may not choose the shortest
        self._ending = self._ending_length(self._matcher.deep_copy())
        self._hurrying = False
        self._in_number = False

    @property
    def finished(self) -> bool:
        return self._matcher.is_stopped()

    @property
    def failure(self) -> str:
        return self._matcher.get_error()

    @property
    def reserve(self) -> int:
        """The tokens to keep for ending the reply."""
        return self._ending + self._slack

    def allowed(self) -> npt.NDArray[np.bool_]:
        bias = np.frombuffer(self._matcher.compute_logit_bias(), dtype=np.uint8)
        return bias[: self._vocabulary.size] > 0

    def forced(self, room: int) -> list[int]:
        """Take the tokens that need no model, if there are any."""
        self._hurrying |= room <= self.reserve
        tokens = self._matcher.compute_ff_tokens()
        if not tokens and self._hurrying:
            if any(self._accepts(self._matcher, ramble) for ramble in _RAMBLES):
                tokens = self._first_legal(self._matcher, _ENDINGS_FIRST)
            elif not self._in_number:  # closing after "1" would rule out "10"
                tokens = self._first_legal(self._matcher, b"]}")
        self._consume(tokens)
        return tokens

    def take(self, token: int, room: int) -> bool:
        """Accept the model's choice, unless it opens more than there is room to close."""
        if not self._hurrying and set(self._vocabulary.spellings[token]) & set(b'",[{'):
            trial = self._matcher.deep_copy()
            trial.consume_token(token)
            ending = self._ending_length(trial)
            if ending + self._slack >= room:
                self._hurrying = True
                return False
            self._ending = ending
        self._consume([token])
        return True

    def _consume(self, tokens: list[int]) -> None:
        if tokens:
            self._matcher.consume_tokens(tokens)
            self._in_number = self._vocabulary.spellings[tokens[-1]][-1:].isdigit()

    def _ending_length(self, matcher: LLMatcher) -> int:
        length = 0
        while not matcher.is_accepting() and length < 4096:  # a pattern may never let it end
            tokens = matcher.compute_ff_tokens() or self._first_legal(matcher, _ENDINGS_FIRST)
            if not tokens or not matcher.consume_tokens(tokens):
                break
            length += len(tokens)
        return length

    def _first_legal(self, matcher: LLMatcher, candidates: bytes) -> list[int]:
        for byte in candidates:
            if self._accepts(matcher, bytes([byte])):
                return [self._vocabulary.byte_tokens[byte]]
        return []

    def _accepts(self, matcher: LLMatcher, text: bytes) -> bool:
        known = self._vocabulary.byte_tokens
        tokens = [known[byte] for byte in text if byte in known]
        return matcher.validate_tokens(tokens) == len(text)


def _longest_choices(schema: Any) -> int:
    """The bytes in the longest value of each enum in `schema`, summed."""
    if isinstance(schema, list):
        return sum(map(_longest_choices, schema))
    if not isinstance(schema, dict):
        return 0
    if isinstance(choices := schema.get("enum"), list):
        return max(len(str(choice).encode()) for choice in choices)
    return sum(map(_longest_choices, schema.values()))
