"""Which files a model id means, and whether they have changed."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rankjudge.core.text import digest

if TYPE_CHECKING:
    from rankjudge.models.spec import Model

ADAPTER_CONFIG = "adapter_config.json"
_MODEL_FILES = (
    "*config.json",
    "*.safetensors",
    "*model*.bin",
    "tokenizer*",
    "chat_template*",
    "vocab*",
    "merges.txt",
)
_HASHED_BYTES = 32 << 20  # larger files are known by their size and modification time


def locate(model_id: str) -> tuple[str, str | None]:
    """The folder or Hub repository that `model_id` names, and its revision."""
    folder = Path(model_id).expanduser()
    if folder.is_dir():
        return str(folder.resolve()), None
    repository, _, revision = model_id.partition("@")
    return repository, revision or None


def local_identity(model: "Model") -> str:
    """A fingerprint of a folder's weights, or else the Hub id. It never touches the network."""
    return _fingerprint(model.model_id)


def _fingerprint(model_id: str, *, with_base: bool = True) -> str:
    folder = Path(model_id).expanduser()
    if not folder.is_dir():
        return model_id
    fingerprint = hashlib.sha256()
    for path in sorted({path for name in _MODEL_FILES for path in folder.glob(name)}):
        if not path.is_file():
            continue
        status = path.stat()
        fingerprint.update(f"{path.name} {status.st_size} ".encode())
        small = status.st_size <= _HASHED_BYTES
        fingerprint.update(path.read_bytes() if small else str(status.st_mtime_ns).encode())
    if with_base and (base := adapter_base(folder / ADAPTER_CONFIG)):
        fingerprint.update(_fingerprint(base, with_base=False).encode())
    return fingerprint.hexdigest()


def hub_marks(model_id: str) -> list[str]:
    """What tells one state of a Hub model, or of an adapter's Hub base, from another.

    One mark is of the commits and, if the Hub answers, one of the model's files, which a new
    README leaves alone. There is none for a folder, or offline for a model that is not cached.
    """
    own, base = _hub_state(model_id)
    states = [state for state in (own, _hub_state(base)[0] if base else []) if state]
    return [digest(marks) for marks in zip(*states, strict=False)]


def _hub_state(model_id: str) -> tuple[list[str], str | None]:
    """The commit and the files that loading would get, and the base if it is an adapter."""
    source, revision = locate(model_id)
    if Path(source).is_dir():
        return [], adapter_base(Path(source, ADAPTER_CONFIG))
    from httpx2 import HTTPError
    from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache

    with suppress(OSError, ValueError, HTTPError):
        info = model_info(source, revision=revision, files_metadata=True, timeout=10)
        files = {
            file.rfilename: file.blob_id or info.sha
            for file in info.siblings or ()
            if any(map(Path(file.rfilename).match, _MODEL_FILES))
        }
        config = ADAPTER_CONFIG in files and hf_hub_download(
            source, ADAPTER_CONFIG, revision=info.sha
        )
        base = adapter_base(Path(config)) if config else None
        return [str(info.sha), digest(sorted(files.items()))], base
    for name in (ADAPTER_CONFIG, "config.json"):
        with suppress(ValueError):  # it is no Hub id either, as loading will say
            if isinstance(cached := try_to_load_from_cache(source, name, revision=revision), str):
                return [Path(cached).parent.name], adapter_base(Path(cached))
    return [], None


def adapter_base(config_file: Path) -> str | None:
    """The id of the model that an adapter was trained on, if this file names one."""
    try:
        config = json.loads(config_file.read_bytes())
    except (OSError, ValueError):
        return None
    base, revision = config.get("base_model_name_or_path"), config.get("revision")
    return f"{base}@{revision}" if base and revision and not Path(base).is_dir() else base or None
