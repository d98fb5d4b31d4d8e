"""Publishing the metric as a static Space, which `evaluate.load` opens from its id."""

from pathlib import Path
from tempfile import TemporaryDirectory

from rankjudge import METRIC
from rankjudge.core.errors import InputError
from rankjudge.release.upload import Published, upload_folder


def publish_metric(repo: str, *, public: bool = False) -> Published:
    name = repo.rpartition("/")[2]  # `evaluate` looks for a script with the Space's own name
    if name == "rankjudge" or "." in name:
        raise InputError(
            f"`evaluate` cannot load a metric called {name!r}. Try OWNER/rankjudge_metric."
        )
    staged = {
        "rankjudge_metric.py": f"{name}.py",
        "README.md": "README.md",
        "index.html": "index.html",
    }
    with TemporaryDirectory() as stage:
        for source, target in staged.items():
            text = Path(METRIC, source).read_text("utf-8")
            Path(stage, target).write_text(text.replace('"OWNER/NAME"', f'"{repo}"'), "utf-8")
        return upload_folder(
            Path(stage), repo, "space", message="Publish the metric", public=public
        )
