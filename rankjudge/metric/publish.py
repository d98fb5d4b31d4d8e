"""Publishing the metric as a Space that `evaluate.load` can name."""

from pathlib import Path
from tempfile import TemporaryDirectory

from rankjudge import METRIC
from rankjudge.core.errors import InputError
from rankjudge.release.staging import stage_space
from rankjudge.release.upload import Published, upload_folder


def stage_metric(folder: Path, name: str) -> None:
    """`evaluate` looks for a script with the Space's own name."""
    if name in ("rankjudge", "app") or "." in name:
        raise InputError(
            f"`evaluate` cannot load a metric called {name!r}. Try OWNER/rankjudge_metric."
        )
    stage_space(Path(METRIC), folder)
    (folder / "rankjudge_metric.py").rename(folder / f"{name}.py")


def publish_metric(repo: str, *, public: bool = False) -> Published:
    with TemporaryDirectory() as stage:
        stage_metric(Path(stage), repo.rpartition("/")[2])
        return upload_folder(
            Path(stage), repo, "space", message="Publish the metric", public=public
        )
