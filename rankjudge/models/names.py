"""Which names mean one model, and which models are of one family."""

import re
from collections.abc import Iterable

from rankjudge.models.backends import BACKENDS

# The back end before a name, and the set-up or number that a leaderboard puts after it.
_AROUND = re.compile(rf"^({'|'.join(BACKENDS)}):|( \(.*\)| #\d+)+$")
_KIN = {
    "gpt": ("openai", "chatgpt", "o"),
    "claude": ("anthropic",),
    "gemini": ("google", "gemma", "palm"),
    "llama": ("meta", "codellama"),
    "mistral": ("mixtral", "ministral", "magistral", "codestral"),
    "qwen": ("qwq",),
}
_FAMILY_OF_WORD = {word: family for family, words in _KIN.items() for word in words}


def model_key(name: str) -> str:
    """A model without its route: `openrouter:openai/x` and `server:x@URL (pointwise)` are `x`."""
    return _AROUND.sub("", name.casefold()).split("@")[0].rstrip("/").rsplit("/", 1)[-1]


def family_of(name: str) -> str:
    """The first word of a model's name: `gpt-4` and `openai:gpt-3.5-turbo` are both `gpt`."""
    found = re.search(r"[^\W\d_]+", key := model_key(name))
    return _FAMILY_OF_WORD.get(found[0], found[0]) if found else key


def in_families(name: str, families: Iterable[str]) -> bool:
    """Each of `families` is a family's word, such as `claude`, or one model's name."""
    # An MT-Bench folder writes the / of a Hub id as _.
    spellings = {name, name.replace("_", "/", 1)}
    return any(
        family_of(spelling) == family_of(family)
        if family.isalpha()
        else model_key(spelling) == model_key(family)
        for spelling in spellings
        for family in families
    )
