"""An adapter's model card, and publishing the adapter with it."""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import jinja2

from rankjudge.core.errors import InputError
from rankjudge.judging.adapters import ADAPTER_RECORD
from rankjudge.models.local.checkpoints import ADAPTER_CONFIG, locate
from rankjudge.probe.folder import read_json, write_json
from rankjudge.probe.plan import Arm
from rankjudge.readers.files import read_text, write_file

if TYPE_CHECKING:
    from rankjudge.release.upload import Published

_COPIED = ("adapter_model.safetensors", ADAPTER_RECORD)
_CARD, _BASE = "README.md", "base_model_name_or_path"
_PLACEHOLDER = "local:PATH_OR_HUB_ID"


def adapter_card(arm: Arm, replicate: int, result: dict[str, Any]) -> str:
    """`replicate` is the position of the arm's seed among the probe's."""
    base = Path(locate(result["recipe"]["model"])[0])
    template: jinja2.Template = jinja2.Template(
        read_text(Path(__file__).with_name("card.md.jinja")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return template.render(
        result,
        arm=arm,
        replicate=replicate,
        on_hub=not base.is_dir(),
        base=base.name if base.is_dir() else base.as_posix(),
        judge=_PLACEHOLDER,
    )


def publish_adapter(folder: Path, repo: str, *, public: bool = False) -> "Published":
    """Upload the adapter's own four files, and nothing else that may lie beside them."""
    from rankjudge.release.upload import upload_folder

    needed = (ADAPTER_CONFIG, *_COPIED, _CARD)
    if missing := [name for name in needed if not (folder / name).is_file()]:
        raise InputError(
            f"{folder} is not an adapter from `rankjudge probe`: it lacks {missing[0]}. "
            "Give one of the folders under the probe's adapters/."
        )
    config, notes = read_json(folder / ADAPTER_CONFIG), []
    if (base := Path(config.get(_BASE) or "")).is_absolute():
        config[_BASE] = base.name  # a path on this machine is nobody else's business
        notes.append(
            f"The base model is a local folder, and was published as just {base.name!r}. To load "
            f"the adapter elsewhere, set {_BASE} in {ADAPTER_CONFIG} to a Hub id and publish again."
        )
    with TemporaryDirectory() as scratch:
        stage = Path(scratch)
        for name in _COPIED:
            shutil.copyfile(folder / name, stage / name)
        write_json(stage / ADAPTER_CONFIG, config)
        write_file(stage / _CARD, read_text(folder / _CARD).replace(_PLACEHOLDER, f"local:{repo}"))
        published = upload_folder(stage, repo, "model", message="Add adapter", public=public)
    return replace(published, notes=(*published.notes, *notes))
