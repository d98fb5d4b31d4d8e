"""A stand-in for the Hugging Face Hub on loopback: datasets, Spaces and models.

    with HubServer() as hub:
        cli("publish", "dataset", "release", "--repo", "me/pairs", env=hub.env(tmp_path / "hf"))
        assert "README.md" in hub.repos["dataset", "me/pairs"].files("v1.0.0")

The clients read `HF_ENDPOINT` when they are imported, so run them in a subprocess with `env`.
Large files travel through LFS, in parts above `part_size`. Xet is not spoken; `env` turns it off.
"""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import yaml

TOKEN, USER = "hf_stand_in", "me"
LFS_SUFFIXES = (".parquet", ".safetensors", ".bin")

_ID = r"(?P<name>[^/]+/[^/]+)"
_API = rf"/api/(?P<kind>dataset|space|model)s/{_ID}"
_WEB = rf"(?:/(?P<kind>dataset|space)s)?/{_ID}"
ROUTES = {
    "whoami": ("GET", "/api/whoami-v2"),
    "create": ("POST", "/api/repos/create"),
    "validate": ("POST", "/api/validate-yaml"),
    "info": ("GET", rf"{_API}(?:/revision/(?P<revision>[^/]+))?"),
    "refs": ("GET", rf"{_API}/refs"),
    "tree": ("GET", rf"{_API}/tree/(?P<revision>[^/]+)(?:/(?P<path>.*))?"),
    "paths_info": ("POST", rf"{_API}/paths-info/(?P<revision>[^/]+)"),
    "preupload": ("POST", rf"{_API}/preupload/(?P<revision>[^/]+)"),
    "commit": ("POST", rf"{_API}/commit/main"),
    "tag": ("POST", rf"{_API}/tag/(?P<revision>[^/]+)"),
    "lfs_batch": ("POST", rf"{_WEB}\.git/info/lfs/objects/batch"),
    "lfs_put": ("PUT", r"/lfs/(?P<oid>\w+)(?:/(?P<part>\d+))?"),
    "lfs_complete": ("POST", r"/lfs/(?P<oid>\w+)"),
    "download": ("GET", rf"{_WEB}/resolve/(?P<revision>[^/]+)/(?P<path>.+)"),
}


class Refusal(Exception):
    def __init__(self, status, message, code=None, **fields):
        headers = {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {})
        self.answer = status, {"error": message, **fields}, headers


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def is_lfs(path, size):
    return size > 0 and (path.endswith(LFS_SUFFIXES) or size > 10_000_000)


def blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def etag(path, content):
    return sha256(content) if is_lfs(path, len(content)) else blob_id(content)


@dataclass
class Repo:
    kind: str
    name: str
    private: bool
    sdk: str | None = None
    commits: dict = field(default_factory=dict)  # files by commit id, oldest first
    tags: dict = field(default_factory=dict)

    def commit(self, files):
        content = [self.name, len(self.commits), {path: sha256(c) for path, c in files.items()}]
        oid = blob_id(json.dumps(content).encode())
        self.commits[oid] = files
        return oid

    def resolve(self, revision="main"):
        oid = list(self.commits)[-1] if revision == "main" else self.tags.get(revision, revision)
        if oid not in self.commits:
            raise Refusal(404, "Invalid rev id", "RevisionNotFound")
        return oid

    def files(self, revision="main"):
        return self.commits[self.resolve(revision)]


@dataclass
class Call:
    body: bytes
    query: dict
    signed_in: bool
    repo: Repo | None = None

    @property
    def json(self):
        return json.loads(self.body)


class HubServer:
    def __init__(self, part_size=1_000_000, paid=True):
        self.paid = paid  # a free account gets 402 for any Space but a static one
        self.repos = {}  # by kind and name
        self.lfs = {}  # uploaded large files, by SHA-256
        self.calls = []  # the route of each request
        self._part_size, self._parts, self._faults = part_size, {}, {}
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def env(self, home, token=TOKEN):
        """Variables that point the clients here, with their caches under `home`."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_TOKEN": token or "",
            "HF_HOME": str(home),
            "HF_HUB_CACHE": f"{home}/hub",
            "HF_DATASETS_CACHE": f"{home}/datasets",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "NO_PROXY": "127.0.0.1",
        }

    def add(self, name, files=(), kind="dataset", private=False, sdk=None):
        """A repository that exists already. `files` maps paths to bytes."""
        repo = self.repos[kind, name] = Repo(kind, name, private, sdk)
        repo.commit({".gitattributes": b"*.parquet filter=lfs\n"} | dict(files))
        return repo

    def fail(self, route, status=500, times=1, after=False):
        """Fail the next calls to one of `ROUTES`; a `status` of None hangs up.

        With `after`, the call takes effect and only its answer is lost.
        """
        assert route in ROUTES
        self._faults[route] = [(status, after)] * times

    def answer(self, method, target, body, authorization):
        url = urlsplit(target)
        call = Call(body, dict(parse_qsl(url.query)), authorization == f"Bearer {TOKEN}")
        for route, (verb, pattern) in ROUTES.items():
            if verb == method and (found := re.fullmatch(pattern, url.path)):
                parts = {key: unquote(text) for key, text in found.groupdict().items() if text}
                with self._lock:
                    return self._routed(route, call, parts)
        return Refusal(404, f"The stand-in has no {method} {url.path}").answer

    def _routed(self, route, call, parts):
        self.calls.append(route)
        fault = self._faults[route].pop() if self._faults.get(route) else None
        try:
            writes = route in ("create", "preupload", "commit", "tag", "lfs_batch")
            if (writes or route == "whoami") and not call.signed_in:
                raise Refusal(401, "Invalid username or password.")
            if "name" in parts:
                call.repo = self.repos.get((parts.pop("kind", "model"), parts.pop("name")))
                if not call.repo or (call.repo.private and not call.signed_in):
                    status = 404 if call.signed_in else 401
                    raise Refusal(status, "Repository not found", "RepoNotFound")
            if not fault or fault[1]:
                result = getattr(self, f"_{route}")(call, **parts)
            if fault:
                raise Refusal(fault[0], "Injected failure")
        except Refusal as refusal:
            return refusal.answer
        return result if isinstance(result, tuple) else (200, result, {})

    def _page(self, repo):
        return f"{self.url}/{'' if repo.kind == 'model' else f'{repo.kind}s/'}{repo.name}"

    def _whoami(self, call):
        return {"type": "user", "name": USER, "orgs": []}

    def _create(self, call):
        asked = call.json
        key = asked.get("type", "model"), f"{asked['organization'] or USER}/{asked['name']}"
        if key[0] == "space" and asked.get("sdk") != "static" and not self.paid:
            raise Refusal(402, "Payment required")
        if key in self.repos:
            raise Refusal(409, "You already created this repo", url=self._page(self.repos[key]))
        private = asked.get("visibility") == "private" or bool(asked.get("private"))
        return {"url": self._page(self.add(key[1], (), key[0], private, asked.get("sdk")))}

    def _validate(self, call):
        front = re.match(r"---\n(.*?)\n---\n", call.json["content"], re.DOTALL)
        try:
            yaml.safe_load(front[1] if front else "")
        except yaml.YAMLError as error:
            raise Refusal(400, "Invalid YAML", errors=[{"message": str(error)}]) from error
        return {"errors": [], "warnings": []}

    def _info(self, call, revision="main"):
        repo = call.repo
        return {
            "id": repo.name,
            "sha": repo.resolve(revision),
            "private": repo.private,
            "sdk": repo.sdk,
            "tags": [],
            "siblings": [
                {"rfilename": path}
                | ({"blobId": blob_id(content)} if "blobs" in call.query else {})
                for path, content in repo.files(revision).items()
            ],
        }

    def _refs(self, call):
        def listed(kind, targets):
            return [{"name": n, "ref": f"refs/{kind}/{n}", "targetCommit": c} for n, c in targets]

        branches = listed("heads", [("main", call.repo.resolve())])
        return {
            "branches": branches,
            "converts": [],
            "tags": listed("tags", call.repo.tags.items()),
        }

    def _entries(self, files):
        entries = {}
        for path, content in sorted(files.items()):
            for slash in re.finditer("/", path):
                folder = path[: slash.start()]
                entries[folder] = {"type": "directory", "path": folder, "oid": "0" * 40}
            size = len(content)
            entries[path] = {"type": "file", "path": path, "oid": blob_id(content), "size": size}
            if is_lfs(path, size):
                entries[path]["lfs"] = {"oid": sha256(content), "size": size, "pointerSize": 130}
        return entries

    def _tree(self, call, revision, path=""):
        entries, prefix = self._entries(call.repo.files(revision)), path and f"{path}/"
        if path and path not in entries:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        deep = call.query.get("recursive", "").lower() in ("true", "1")
        inside = (name for name in entries if name.startswith(prefix))
        return [entries[name] for name in inside if deep or "/" not in name[len(prefix) :]]

    def _paths_info(self, call, revision):
        entries = self._entries(call.repo.files(revision))
        asked = [value for key, value in parse_qsl(call.body.decode()) if key == "paths"]
        return [entries[path] for path in asked if path in entries]

    def _download(self, call, revision, path):
        headers = {"X-Repo-Commit": call.repo.resolve(revision)}
        if (content := call.repo.files(revision).get(path)) is None:
            return 404, b"", headers | {"X-Error-Code": "EntryNotFound"}
        return 200, content, headers | {"ETag": f'"{etag(path, content)}"'}

    def _preupload(self, call, revision):
        files = call.repo.files(revision)
        answers = [
            {
                "path": (path := asked["path"]),
                "uploadMode": "lfs" if is_lfs(path, asked["size"]) else "regular",
                "shouldIgnore": False,
                "oid": etag(path, files[path]) if path in files else None,
            }
            for asked in call.json["files"]
        ]
        return {"files": answers}

    def _lfs_batch(self, call):
        objects = call.json["objects"]
        for entry in (entry for entry in objects if entry["oid"] not in self.lfs):
            upload = {"href": (href := f"{self.url}/lfs/{entry['oid']}")}
            if (count := -(-entry["size"] // self._part_size)) > 1:
                upload["header"] = {str(n): f"{href}/{n}" for n in range(1, count + 1)}
                upload["header"]["chunk_size"] = str(self._part_size)
            entry["actions"] = {"upload": upload}
        return {"transfer": "basic", "objects": objects}

    def _lfs_put(self, call, oid, part=None):
        if not part:
            return self._store(oid, call.body)
        self._parts[oid, int(part)] = call.body
        return 200, b"", {"ETag": blob_id(call.body)}

    def _lfs_complete(self, call, oid):
        numbers = [part["partNumber"] for part in call.json["parts"]]
        return self._store(oid, b"".join(self._parts.get((oid, n), b"") for n in numbers))

    def _store(self, oid, content):
        if sha256(content) != oid:
            raise Refusal(400, "The upload does not match its hash")
        self.lfs[oid] = content
        return {}

    def _commit(self, call):
        repo, files = call.repo, dict(call.repo.files())
        for line in map(json.loads, call.body.splitlines()):
            key, value = line["key"], line["value"]
            path = value.get("path")
            if key == "header":
                if value.get("parentCommit", repo.resolve()) != repo.resolve():
                    raise Refusal(412, "A commit has happened since")
            elif key == "file":
                files[path] = base64.b64decode(value["content"])
            elif key == "lfsFile":
                if value["oid"] not in self.lfs:
                    raise Refusal(400, "An LFS pointer names a file that does not exist")
                files[path] = self.lfs[value["oid"]]
            elif key == "deletedFolder":
                files = {p: c for p, c in files.items() if not p.startswith(path.rstrip("/") + "/")}
            elif files.pop(path, None) is None:
                raise Refusal(404, "A file with this name doesn't exist", "EntryNotFound")
        oid = repo.commit(files)
        return {"commitOid": oid, "commitUrl": f"{self._page(repo)}/commit/{oid}"}

    def _tag(self, call, revision):
        if call.json["tag"] in call.repo.tags:
            raise Refusal(409, "Tag reference exists already")
        call.repo.tags[call.json["tag"]] = call.repo.resolve(revision)
        return {}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        method = "GET" if self.command == "HEAD" else self.command
        status, content, headers = self.server.hub.answer(
            method, self.path, body, self.headers.get("Authorization")
        )
        if status is None:
            return
        if not isinstance(content, bytes):
            content, headers = (
                json.dumps(content).encode(),
                headers | {"Content-Type": "application/json"},
            )
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if wanted and status == 200:
            start, size = int(wanted[1]), len(content)
            status, content = 206, content[start : int(wanted[2] or size) + 1]
            headers["Content-Range"] = f"bytes {start}-{start + len(content) - 1}/{size}"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = _serve

    def log_message(self, *_):
        pass
