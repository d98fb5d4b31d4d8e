"""Making a Gradio Space's folder run by itself.

A Space installs its requirements before it copies the repository, and rankjudge is not on PyPI.
So the package is copied beside the app, and the requirements are the package's own.
"""

import shutil
import tomllib
from pathlib import Path

from rankjudge import PROJECT_FILES

_PACKAGE = Path(__file__).parents[1]


def stage_space(template: Path, folder: Path) -> None:
    """Fill `folder` with a Space's own files, the package and its requirements."""
    leftovers = shutil.ignore_patterns("__pycache__", ".*")
    shutil.copytree(template, folder, ignore=leftovers, dirs_exist_ok=True)
    shutil.copytree(_PACKAGE, folder / _PACKAGE.name, ignore=leftovers, dirs_exist_ok=True)
    # Not the installed metadata, which in an editable install may be older than the code.
    project = tomllib.loads((PROJECT_FILES / "pyproject.toml").read_text("utf-8"))["project"]
    needed = project["dependencies"] + project["optional-dependencies"]["space"]
    (folder / "requirements.txt").write_text("\n".join(sorted(needed)) + "\n", "utf-8")
