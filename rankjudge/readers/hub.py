"""Datasets on the Hugging Face Hub, and folders laid out like them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.readers.files import read_text
from rankjudge.readers.limits import HUB
from rankjudge.readers.table_files import TABLE_SUFFIXES, is_table, table_suffix

_HUB_ID = re.compile(
    r"(?P<repo>[A-Za-z0-9][\w.-]*/[\w.-]+)(?::(?P<config>[\w.-]+(?:/[\w.-]+)?))?(?:@(?P<revision>\S+))?",
    re.ASCII,
)
_FILE_SUFFIXES = (*TABLE_SUFFIXES, ".txt", ".md", ".pdf", ".docx", ".html", ".htm")


@dataclass(frozen=True)
class HubDataset:
    repo: str
    config: str | None = None
    revision: str | None = None

    def download(self, patterns: Sequence[str]) -> Path:
        """The folder in the Hub cache that holds the files matching `patterns`."""
        from huggingface_hub import errors, snapshot_download

        patterns = _for_client(patterns)
        unknown = f"{self.repo}: no such file or folder, and"
        try:
            folder = snapshot_download(
                self.repo, repo_type="dataset", revision=self.revision, allow_patterns=patterns
            )
        except errors.RevisionNotFoundError as error:
            raise InputError(f"{self.repo} has no revision {self.revision} on the Hub.") from error
        except errors.GatedRepoError as error:
            raise InputError(
                f"{self.repo} is gated; accept its terms on the Hub and run `hf auth login`."
            ) from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise InputError(
                f"{unknown} no dataset of that name on the Hub. "
                "If it is private, run `hf auth login`."
            ) from error
        except Exception as error:  # the client lets its transport's own errors through
            raise InputError(
                f"{unknown} it could not be fetched from the Hub ({type(error).__name__})."
            ) from error
        return Path(folder)

    def download_within_limit(self, patterns: Sequence[str]) -> Path:
        from huggingface_hub import HfApi

        size, wanted = 0, _for_client(patterns)
        with suppress(Exception):  # `download` reports failures, and works offline from the cache
            for entry in HfApi().list_repo_tree(
                self.repo, repo_type="dataset", revision=self.revision, recursive=True
            ):
                if any(fnmatchcase(entry.path, pattern) for pattern in wanted):
                    size += getattr(entry, "size", 0)
                if size > HUB.most:
                    break
        HUB.check(size, self.repo)
        return self.download(patterns)


def _for_client(patterns: Sequence[str]) -> list[str]:
    """In a card `**/` may stand for no folder at all; for the client it needs one."""
    return [*patterns, *(p.replace("**/", "") for p in patterns if "**/" in p)]


def hub_dataset(source: str | Path) -> HubDataset:
    """The dataset that `source` names, given that there is no such local path."""
    found = _HUB_ID.fullmatch(source) if isinstance(source, str) else None
    if not found or table_suffix(Path(source)) in _FILE_SUFFIXES or _is_in_local_folder(found[0]):
        raise InputError(f"{source}: no such file or folder.")
    return HubDataset(**found.groupdict())


def _is_in_local_folder(source: str) -> bool:
    """`runs/frist` is a slip where `runs` is a folder. A revision always means the Hub."""
    return "@" not in source and Path(source.partition(":")[0]).parent.is_dir()


def card_configs(folder: Path) -> dict[str, list[str]]:
    """Each config in the card's front matter with its file patterns, the default config first."""
    return {
        config: [pattern for patterns in splits.values() for pattern in patterns]
        for config, splits in _card_splits(folder).items()
    }


def chosen_split(dataset: HubDataset) -> list[Path]:
    """The table files of one split. `dataset.config` is `CONFIG`, `SPLIT` or `CONFIG/SPLIT`."""
    configs = _card_splits(dataset.download(["README.md"]))
    config, _, split = (dataset.config or "").partition("/")
    if config not in configs and not split:
        config, split = next(iter(configs), ""), config
    splits = configs.get(config, {"": ["**"]})
    # Where the card names no splits, the files' own names do.
    if (configs and config not in configs) or ("" not in splits and split not in ("", *splits)):
        raise _choose(dataset, [f"{c}/{s}".strip("/") for c in configs for s in configs[c]])
    if not split and len(splits) > 1:
        raise _choose(dataset, [f"{config}/{name}" for name in splits])
    patterns = splits.get(split) or next(iter(splits.values()))
    if patterns == ["**"]:
        patterns = [f"**/*{suffix}{packed}" for suffix in TABLE_SUFFIXES for packed in ("", ".gz")]
    folder = dataset.download_within_limit(patterns)
    files: dict[str, list[Path]] = {}
    for path in data_files(folder, patterns):
        if is_table(path) and not path.name.startswith("dataset_info"):
            stem = re.sub(
                r"(-\d+-of-\d+[^/]*|\.[^/.]+(\.gz)?)$", "", path.relative_to(folder).as_posix()
            )
            files.setdefault(stem.removeprefix("data/") if "" in splits else split, []).append(path)
    if not files:
        raise InputError(f"{dataset.repo} holds no table.")
    if wanted := [
        name for name in files if name in (split, dataset.config) or not (split or len(files) > 1)
    ]:
        return files[wanted[0]]
    raise _choose(dataset, list(files))


def _choose(dataset: HubDataset, parts: list[str]) -> InputError:
    return InputError(
        f"Say which part of {dataset.repo} to read, as in {dataset.repo}:{parts[0]}. "
        f"It has: {', '.join(parts):.400}."
    )


def _card_splits(folder: Path) -> dict[str, dict[str, list[str]]]:
    card = folder / "README.md"
    front = re.match(r"\s*---\n(.*?)\n---", read_text(card), re.DOTALL) if card.is_file() else None
    if not front:
        return {}
    from rankjudge.readers.yaml_text import parse_yaml

    try:
        configs = (parse_yaml(front[1], f"The front matter of {card}") or {}).get("configs") or []
        configs.sort(key=lambda config: not _is_default(config))
        return {
            str(config.get("config_name", "default")): {
                split: [str(PurePosixPath(config.get("data_dir", ""), p)) for p in patterns]
                for split, patterns in _splits(config.get("data_files", "**")).items()
            }
            for config in configs
        }
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"The configs in the front matter of {card} cannot be read.") from error


def data_files(folder: Path, patterns: Sequence[str]) -> list[Path]:
    """The files that the patterns match. A card cannot point outside its own folder."""
    found: set[Path] = set()
    for pattern in patterns:
        if pattern.startswith("/") or ".." in pattern.split("/") or ":" in pattern:
            raise InputError(f"The card in {folder} points outside its folder: {pattern}")
        found.update(folder.glob(re.sub(r"\*\*(?!/)", "**/*", pattern)))
    visible = (p for p in found if not any(n[0] == "." for n in p.relative_to(folder).parts))
    return sorted(path for path in visible if path.is_file())


def _is_default(config: dict[str, Any]) -> bool:
    return str(config.get("default")).lower() == "true" or config.get("config_name") == "default"


def _splits(files: Any) -> dict[str, list[str]]:
    if isinstance(files, list) and all(isinstance(e, dict) and "split" in e for e in files):
        return {str(entry["split"]): _patterns(entry) for entry in files}
    return {"": _patterns(files)}


def _patterns(files: Any) -> list[str]:
    """`data_files` is a pattern, a list of them, or a list of splits that each have a `path`."""
    if isinstance(files, str):
        return [files]
    if isinstance(files, dict):
        return _patterns(files["path"] if "path" in files else list(files.values()))
    return [pattern for entry in files for pattern in _patterns(entry)]
