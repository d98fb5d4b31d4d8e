"""The words of a text, whatever their case and punctuation."""

import re
from collections.abc import Iterable

# In Chinese, Japanese, Thai, Lao, Burmese and Khmer, a character counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]++|\b'\b)+")


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold().replace("\u2019", "'"))


def phrases_in(text: str, phrases: Iterable[str]) -> list[str]:
    said = f" {' '.join(words(text))} "
    return [phrase for phrase in phrases if f" {' '.join(words(phrase))} " in said]
