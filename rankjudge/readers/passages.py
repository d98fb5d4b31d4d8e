"""Splitting long text at paragraph and sentence ends, in any script."""

import math
import re
from collections.abc import Iterator

PASSAGE_WORDS = 12_000  # so that 10,000 words stay whole, long ones too
_BYTES_PER_WORD = 8
_CLOSERS = "\"')\\]\u2019\u201d\u300d\u300f\uff09"
# Full stops that need no space after them: CJK, Devanagari, Arabic, Ethiopic, Myanmar, Khmer.
_FULL_STOPS = "\u3002\uff01\uff1f\uff61\u0964\u0965\u061f\u06d4\u1362\u104b\u17d4"
_SENTENCE_END = re.compile(
    rf"[.!?\u2026][{_CLOSERS}]{{0,3}}\s++(?![a-z])|[{_FULL_STOPS}][{_CLOSERS}]{{0,3}}\s*"
)
# Places to cut, best first.
_BOUNDARIES = (
    re.compile(r"\n[^\S\n]*+\n\s*"),
    _SENTENCE_END,
    re.compile(r"\n"),
    re.compile(r"\s+|[\u3001\uff0c\uff1b\u200b]"),
    re.compile(r"(?s).{1,100}\W{0,3}"),  # combining marks stay with their letter
    re.compile(r"(?s).\W{0,3}"),
)


def length_in_words(text: str) -> float:
    """Words between spaces, or one for every 8 bytes of UTF-8 if that is more, as in Chinese."""
    return max(len(text.split()), len(text.encode()) / _BYTES_PER_WORD)


def split_passages(text: str, passage_words: int) -> list[str]:
    """Passages of about equal length, none over `passage_words`, that hold all of the text."""
    if length_in_words(text) <= passage_words:
        return [text]
    pieces = list(_pieces(text, passage_words / 2))
    left = sum(length for _, length in pieces)
    passages: list[list[str]] = []
    filled, target = math.inf, 0.0
    for piece, length in pieces:
        if filled + length > passage_words or filled + length / 2 > target:
            passages.append([])
            filled, target = 0.0, left / max(math.ceil(left / passage_words), 1)
        passages[-1].append(piece)
        filled += length
        left -= length
    return [joined for passage in passages if (joined := "".join(passage).strip())]


def cut_at_sentence(text: str, characters: int) -> str:
    """At most `characters` from the start, ending with a sentence unless that loses half."""
    if len(text) <= characters:
        return text
    ends = [end.end() for end in _SENTENCE_END.finditer(text, characters // 2, characters)]
    return text[: ends[-1] if ends else characters].rstrip()


def _pieces(text: str, longest: float, level: int = 0) -> Iterator[tuple[str, float]]:
    length = length_in_words(text)
    if length <= longest or level == len(_BOUNDARIES):
        yield text, length
        return
    start = 0
    for end in [*(cut.end() for cut in _BOUNDARIES[level].finditer(text)), len(text)]:
        piece = text[start:end]
        is_heading = level == 0 and piece.startswith("#") and "\n" not in piece.strip()
        if piece and (end == len(text) or not is_heading):  # a heading stays with what it heads
            yield from _pieces(piece, longest, level + 1)
            start = end
