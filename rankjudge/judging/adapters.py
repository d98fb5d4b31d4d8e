"""The set-up that an adapter was trained in, which its folder records."""

from pathlib import Path

import orjson

from rankjudge.core.errors import InputError
from rankjudge.models.local.checkpoints import locate
from rankjudge.readers.files import read_text

ADAPTER_RECORD = "rankjudge.json"


def trained_setup(model_id: str) -> dict[str, bool]:
    """What the adapter `model_id` was trained without, as a judge's settings. Else nothing."""
    if (path := _record(model_id)) is None:
        return {}
    try:
        setup = orjson.loads(read_text(path))["judge"]
        return {name: False for name in ("context", "analysis") if not setup[name]}
    except (orjson.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a rankjudge adapter record.") from error


def _record(model_id: str) -> Path | None:
    source, revision = locate(model_id)
    if Path(source).is_dir():
        return path if (path := Path(source) / ADAPTER_RECORD).exists() else None
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(source, ADAPTER_RECORD, revision=revision))
    except (OSError, errors.EntryNotFoundError, errors.HFValidationError):
        return None  # if the model itself is out of reach, loading it says so
