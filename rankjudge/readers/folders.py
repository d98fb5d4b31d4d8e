"""Finding the files in a folder of documents or logs, and naming all that cannot be read."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rankjudge.core.errors import InputError

_DEPENDENCIES = (
    *("node_modules", "bower_components", "jspm_packages"),
    *("site-packages", "dist-packages", "__pycache__", "__pypackages__", "venv"),
)
# What package managers leave in a folder whose name says nothing, such as `env` or `vendor`.
_DEPENDENCY_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "autoload.php")
# A folder of such a name holds dependencies only in a software project; elsewhere it is a topic.
_VENDORED = ("vendor", "third_party", "third-party", "deps", "Pods")
_PROJECT_FILES = (
    *("package.json", "pyproject.toml", "setup.py", "go.mod", "Cargo.toml", "Gemfile"),
    *("composer.json", "mix.exs", "Podfile", "CMakeLists.txt", "Makefile"),
)
_OUR_FILES = ("run.json", "replies.sqlite", "pairs.parquet", "matches.parquet")


def folder_files(
    folder: Path, wanted: Callable[[Path], bool], notes: list[str], dependencies: bool = False
) -> list[Path]:
    """The `wanted` files. They go to paid services, so what is in doubt is left out."""
    if _is_our_output(folder):
        raise InputError(f"{folder} is a run or release folder; keep documents in another one.")

    found = []
    closed: list[OSError] = []
    skipped: dict[str, list[str]] = {}
    inside = folder.resolve()
    for parent, folders, files in os.walk(folder, onerror=closed.append):
        entered = []
        for name in sorted(folders + files):
            path = Path(parent, name)
            if name.startswith((".", "~$", "__MACOSX")):
                why = "hidden"
            elif path.is_symlink() and not (path.is_file() and inside in path.resolve().parents):
                why = "a link to somewhere else"
            elif path.is_dir() and _is_our_output(path):
                why = "a run or release folder"
            elif path.is_dir() and not dependencies and _holds_dependencies(path):
                why = "a folder of dependencies"
            elif path.is_dir():
                entered.append(name)
                continue
            elif path.is_file() and wanted(path):
                found.append(path)
                continue
            else:
                why = "not a known kind of file"
            skipped.setdefault(why, []).append(str(path))
        folders[:] = entered
    refuse_all([f"Cannot read {error.filename}: {error.strerror}." for error in closed])
    notes += [f"Skipped as {why}: {some(paths)}." for why, paths in skipped.items()]
    return found


@contextmanager
def noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems.append(str(error))


def refuse_all(problems: list[str]) -> None:
    """Name every file that cannot be read, so that one round of mending is enough."""
    if problems := list(dict.fromkeys(problems)):
        heading = [f"{len(problems):,} files cannot be read:"] if problems[1:] else []
        raise InputError("\n  ".join([*heading, *problems]))


def some(names: list[str]) -> str:
    return "; ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def _is_our_output(folder: Path) -> bool:
    release = _has(folder, ["manifest.json"]) and (folder / "pairs").is_dir()
    return release or _has(folder, _OUR_FILES)


def _holds_dependencies(folder: Path) -> bool:
    installed = folder.name in _DEPENDENCIES or folder.suffix in (".egg-info", ".dist-info")
    vendored = folder.name in _VENDORED and _has(folder.parent, _PROJECT_FILES)
    return installed or vendored or _has(folder, _DEPENDENCY_MARKS)


def _has(folder: Path, names: Iterable[str]) -> bool:
    return os.access(folder, os.X_OK) and any((folder / name).exists() for name in names)
