"""From chat messages to token ids."""

import re
import uuid
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer

from rankjudge.core.conversations import Message
from rankjudge.core.errors import InputError
from rankjudge.models.chat import without_system_role

_BREAK = uuid.uuid4().hex  # splits a control token's spelling while the template is applied


def encode_chat(
    tokenizer: Any, messages: Sequence[Message], *, thinking: bool = False, open_reply: bool = True
) -> list[int]:
    """The messages, uncut, and with `open_reply` the start of the assistant's reply.

    Only the template can produce control tokens: `<|im_end|>` in a message stays text.
    """
    controls, plain = _controls(tokenizer)
    broken = [
        Message(role=message["role"], content=controls.sub(_break, message["content"]))
        for message in messages
    ]
    text = _render(tokenizer, broken, thinking, open_reply)
    if _BREAK not in text:
        return _encode(tokenizer, text)
    tokens = []
    for piece in controls.split(text):
        if _BREAK in piece:
            tokens += plain.encode(piece.replace(_BREAK, "")).ids
        else:
            tokens += _encode(tokenizer, piece)
    return tokens


def _break(control: re.Match[str]) -> str:
    return control[0][0] + _BREAK + control[0][1:]


def _encode(tokenizer: Any, text: str) -> list[int]:
    return list(tokenizer.encode(text, add_special_tokens=False, verbose=False))


@lru_cache(maxsize=2)
def _controls(tokenizer: Any) -> tuple[re.Pattern[str], Tokenizer]:
    """A pattern for the control tokens' spellings, and a tokenizer that knows none of them."""
    spellings = [
        token.content
        for token in tokenizer.added_tokens_decoder.values()
        if token.special or re.fullmatch(r"<.+>", token.content)  # Qwen's <think> is not special
    ]
    longest_first = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    full = tokenizer.backend_tokenizer
    plain = Tokenizer(full.model)
    plain.normalizer, plain.pre_tokenizer = full.normalizer, full.pre_tokenizer
    return re.compile(f"({longest_first or '(?!)'})"), plain


def _render(tokenizer: Any, messages: list[Message], thinking: bool, open_reply: bool) -> str:
    try:
        return str(
            tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=open_reply, enable_thinking=thinking
            )
        )
    except TemplateError as error:
        if (folded := without_system_role(messages)) == messages:
            raise InputError(f"The model's chat template refuses the prompt: {error}") from error
    return _render(tokenizer, folded, thinking, open_reply)
