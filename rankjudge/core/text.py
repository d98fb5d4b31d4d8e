"""Text in messages, the spellings of a name, and hashes."""

import hashlib
import re
from typing import Any
from unicodedata import normalize

import orjson

# From U+0900 on lie the scripts of South and Southeast Asia, whose vowel signs \w leaves out.
_NOT_SPELLING = re.compile(r"[^\w\u0900-\u0963\u0966-\u1cff]+|_+")


def counted(number: int, noun: str) -> str:
    """Such as `1 call` or `2,000 matches`."""
    plural = noun + ("es" if noun.endswith("ch") else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def percent_interval(share: float, low: float, high: float) -> str:
    return f"{share:.1%} ({low:.1%} to {high:.1%})"


def encodable(text: str) -> str:
    """A cut emoji leaves half a surrogate pair, which no file or request holds. It becomes `?`."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def is_encodable(text: str) -> bool:
    return encodable(text) == text


def plain_name(name: str) -> str:
    """Without what cannot be seen: spaces around it, no-break spaces, other forms of an accent."""
    return (name if name.isascii() else normalize("NFC", name).replace("\u00a0", " ")).strip()


def name_key(name: object) -> str:
    """What spellings of a name or a header share: `Self-contradiction` is `self_contradiction`."""
    return _NOT_SPELLING.sub("", str(name).casefold())


def digest(value: Any) -> str:
    """SHA-256 of a JSON-like value. The order of keys counts, as it does in a reply schema."""
    return hashlib.sha256(orjson.dumps(value)).hexdigest()
