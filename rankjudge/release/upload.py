"""Committing files to a Hub repository, which is private unless asked otherwise."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, errors, metadata_load

from rankjudge.core.errors import InputError

RepoType = Literal["dataset", "model", "space"]
# What a Space of ours may hold, and one of the other kind that replaces it must not keep.
_OF_A_SPACE = ("app.py", "requirements.txt", "rankjudge/", "releases/", "index.html", "plotly.js")


@dataclass(frozen=True)
class Published:
    repo: str
    url: str
    private: bool
    commit: str
    changed: bool  # False when the repository already held exactly this
    tag: str | None = None
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """What `publish --json` prints."""
        return asdict(self)


def upload_folder(
    folder: Path, repo: str, repo_type: RepoType, *, message: str, public: bool = False
) -> Published:
    """Upload a staged folder in one commit. A Space has the `sdk` that its README names.

    What the repository has in the staged subfolders and the stage lacks is removed.
    """
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = {path.relative_to(folder).as_posix(): path for path in paths}
    ours = tuple(f"{path.name}/" for path in folder.iterdir() if path.is_dir())
    sdk = None
    if repo_type == "space":
        sdk = (metadata_load(folder / "README.md") or {})["sdk"]
        ours += _OF_A_SPACE
    with hub_repository(repo, repo_type, public, sdk) as target:
        earlier = [name for name in target.files if name.startswith(ours)]
        return target.published(target.commit(files, earlier, message))


class Repository:
    """A repository as it was when it was opened."""

    def __init__(self, repo: str, repo_type: RepoType, public: bool, sdk: str | None) -> None:
        self._api, self._type, self._public = HfApi(), repo_type, public
        self.url = self._api.create_repo(
            repo, repo_type=repo_type, private=not public, exist_ok=True, space_sdk=sdk
        )
        self.name = self.url.repo_id
        info: Any = self._api.repo_info(self.name, repo_type=repo_type)
        self.private, self.head = bool(info.private), str(info.sha)
        self.files = [sibling.rfilename for sibling in info.siblings or ()]
        if not self.private and not public:
            raise InputError(
                f"{self.name} is public, so everyone could read what is uploaded. Nothing was. "
                "Add --public if that is meant, or choose another --repo."
            )

    def read(self, name: str, commit: str) -> bytes | None:
        with TemporaryDirectory() as cache:
            try:
                path = self._api.hf_hub_download(
                    self.name, name, repo_type=self._type, revision=commit, cache_dir=cache
                )
            except errors.RemoteEntryNotFoundError:
                return None
            return Path(str(path)).read_bytes()

    def tags(self) -> list[str]:
        return [tag.name for tag in self._api.list_repo_refs(self.name, repo_type=self._type).tags]

    def resolve(self, tag: str) -> str:
        return str(self._api.repo_info(self.name, repo_type=self._type, revision=tag).sha)

    def commit(
        self, files: Mapping[str, Path | bytes], earlier: Iterable[str], message: str
    ) -> str:
        """Add `files`, and remove the `earlier` ones that are not among them.

        The client makes no commit when nothing differs; the head is then returned.
        """
        gone = sorted(set(earlier).intersection(self.files) - files.keys())
        operations = [CommitOperationAdd(name, content) for name, content in files.items()]
        return self._api.create_commit(
            self.name,
            [*operations, *map(CommitOperationDelete, gone)],
            repo_type=self._type,
            commit_message=message,
            parent_commit=self.head,
        ).oid

    def tag(self, tag: str, commit: str) -> None:
        self._api.create_tag(self.name, repo_type=self._type, tag=tag, revision=commit)

    def published(self, commit: str) -> Published:
        notes = []
        if self.private and self._public:
            notes.append(
                f"{self.name} was private and stays so, because its history would be exposed too. "
                f"It can be made public at {self.url}/settings."
            )
        changed = commit != self.head
        return Published(self.name, str(self.url), self.private, commit, changed, None, (*notes,))


@contextmanager
def hub_repository(
    repo: str, repo_type: RepoType, public: bool, sdk: str | None = None
) -> Iterator[Repository]:
    """Open or create it. A refusal becomes `InputError`, and what may pass `ConnectionError`."""
    try:
        yield Repository(repo, repo_type, public, sdk)
    except InputError:
        raise
    except errors.HFValidationError as error:
        raise InputError(f"{repo!r} is not a Hub id, such as OWNER/NAME.") from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        answer = f"{status} {error.server_message or error.response.reason_phrase}".rstrip(".")
        if status in (401, 403):
            raise InputError(
                f"The Hub refused access to {repo} ({answer}). "
                "Run `hf auth login`, or set HF_TOKEN, with a token that may write there."
            ) from error
        if status == 402 and sdk == "gradio":
            raise InputError(
                f"The Hub runs Gradio Spaces only on paid plans ({answer}). "
                "Add --static to publish the leaderboard as files, which is free."
            ) from error
        if status in (400, 402, 404, 413, 422):
            raise InputError(f"The Hub refused the upload to {repo} ({answer}).") from error
        raise ConnectionError(f"Publishing to {repo} did not finish ({answer})") from error
    except Exception as error:  # the client lets its transports' own errors through
        cause = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".")
        raise ConnectionError(f"Publishing to {repo} did not finish ({cause})") from error
