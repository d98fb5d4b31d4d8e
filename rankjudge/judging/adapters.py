"""How and on what an adapter was trained, which its folder records."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import orjson

from rankjudge.core.errors import InputError
from rankjudge.core.records import Item
from rankjudge.core.text import digest
from rankjudge.judging.judges import Judge
from rankjudge.models.local.checkpoints import locate
from rankjudge.readers.files import read_text

ADAPTER_RECORD = "rankjudge.json"


def trained_setup(model_id: str) -> dict[str, Any]:
    """What the adapter `model_id` was trained on and without, as a judge's settings."""
    if (path := _record(model_id)) is None:
        return {}
    try:
        setup = orjson.loads(read_text(path))["judge"]
        without = {name: False for name in ("context", "analysis") if not setup[name]}
        return without | {"trained_on": setup.get("trained_on", ())}
    except (orjson.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a rankjudge adapter record.") from error


def text_hashes(item: Item) -> set[str]:
    """Its document and conversations, each of which other items can share."""
    return {digest(text)[:16] for text in (item.context, *item.conversations) if text}


def unseen_by(judges: Iterable[Judge], items: Sequence[Item]) -> Sequence[Item]:
    """The items that share no text with any that these judges were trained on."""
    seen = {text for judge in judges for text in judge.trained_on}
    return [item for item in items if seen.isdisjoint(text_hashes(item))] if seen else items


def _record(model_id: str) -> Path | None:
    source, revision = locate(model_id)
    if Path(source).is_dir():
        return path if (path := Path(source) / ADAPTER_RECORD).exists() else None
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(source, ADAPTER_RECORD, revision=revision))
    except (OSError, errors.EntryNotFoundError, errors.HFValidationError):
        return None  # if the model itself is out of reach, loading it says so
