"""`build` and then `judge`, once in peace and once through service faults, kills and a full disk.

Every answer carries its request's hash as its reasoning, which is stored but reaches no table.
So the store tells which requests it can answer, without any help from the code under test.
"""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from rankjudge.core.text import digest
from rankjudge.models.store import SPARE_BYTES
from tests.support.chat_server import FAULTS, ChatServer, completion
from tests.support.providers import ProviderServer
from tests.support.scripted import builder, perfect_judge, prompt_of

CALLS_PER_PAIR = 10  # six to build it, and two for each judge
FAULT_RATE = 0.3
RESULTS = ("pairs.parquet", "verification.parquet", "matches.parquet", "run.json")
_ROOM = 300_000  # bytes that can be written before the disk is full
_OWN_MOUNTS = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
_ON_TMPFS = """mkdir -p "$1" held && cp -a "$1/." held && mount -t tmpfs -o size=$0 tmpfs "$1" &&
cp -a held/. "$1" && rm -r held && out=$1 && shift && { "$@"; code=$?; }
cp -a "$out" held && umount "$out" && rm -r "$out" && mv held "$out" && exit $code"""


def full_disk_kind():
    """A tmpfs in a private mount namespace, where the system allows one."""
    probe = [*_OWN_MOUNTS, "mount -t tmpfs tmpfs ."]
    mounts = shutil.which("unshare") and not subprocess.run(probe, capture_output=True).returncode
    return "tmpfs" if mounts else "RLIMIT_FSIZE"


@dataclass
class Start:
    """One process, and what the server gave it."""

    stored: Counter  # answers in the store when it began, by request
    ending: str = "finished"
    answered: Counter = field(default_factory=Counter)
    lost: int = 0  # answers sent to it that did not reach the store


class Ordeal:
    """`faults(command)` names the faults to deal, in order. After the last, the server is well.

    With `batch`, the faulty run goes through batches, and the clean run still calls directly.
    """

    def __init__(
        self, folder, *, pairs, faults, kills, concurrency, seed=0, backend="server", batch=False
    ):
        self.folder, self.pairs, self.concurrency = Path(folder), pairs, concurrency
        self.disk = full_disk_kind()
        self.needed = Counter()  # the clean run's requests
        self.dealt = Counter()
        self.starts = []
        self._faults, self._kills, self._deck = faults, kills, iter(())
        self._seed = seed
        self._chance, self._moments = random.Random(seed), random.Random(seed + 1)
        self._answered = defaultdict(Counter)  # by process, which its API key names
        self._backend, self._batch = backend, batch
        server = ChatServer if backend == "server" else ProviderServer
        self._server = server(self._reply, delay=0.01)

    def run(self):
        with self._server:
            commands = self._commands()
            for name, command in commands.items():
                before = self.needed.total()
                assert self._launch([*command, "--out", "clean"], name).wait() == 0, self._log()
                self.needed += self._answered[name]
                self._chance.seed(self._seed)  # or earlier kills would shift the faults
                self._deck = iter(self._faults(name))
                command = [*command, *["--batch"] * self._batch]
                self._persevere([*command, "--out", "faulty"], self.needed.total() - before, name)
                self._deck = iter(())
        return self

    def differing(self):
        clean, faulty = self.folder / "clean", self.folder / "faulty"
        names = {path.name for path in [*clean.iterdir(), *faulty.iterdir()]}
        litter = [name for name in names - {"batches.sqlite"} if not (clean / name).exists()]
        return litter + [
            n for n in RESULTS if (clean / n).read_bytes() != (faulty / n).read_bytes()
        ]

    def paid_twice(self):
        """Answers to requests that the store, or that same process, had already had answered."""
        if self._batch:  # where not even a kill may lose one
            return (sum((start.answered for start in self.starts), Counter()) - self.needed).total()
        return sum((start.answered - (self.needed - start.stored)).total() for start in self.starts)

    def _commands(self):
        documents = self.folder / "documents"
        documents.mkdir()
        for number in range(self.pairs):
            (documents / f"{number}.md").write_text(f"Fact {number} holds. " * 60)
        judge = {"model": self._model("judge")}
        roster = [judge | {"both_orders": True}, judge | {"protocol": "pointwise"}]
        (self.folder / "roster.yaml").write_text(json.dumps(roster))
        generator = ["--generator", self._model("builder"), "--max-candidates", "10"]
        return {
            "build": [
                "build",
                "documents",
                *generator,
                "--planting",
                "paper",
                "--pairs",
                str(self.pairs),
            ],
            "judge": ["judge", "OUT", "--roster", "roster.yaml"],
        }

    def _model(self, name):
        server = self._server
        return (
            server.model(name) if self._backend == "server" else server.named(self._backend, name)
        )

    def _reply(self, body):
        if self._chance.random() < FAULT_RATE and (fault := next(self._deck, None)):
            self.dealt[fault] += 1
            return FAULTS[fault]
        request = digest(body)
        headers = {name.lower(): value for name, value in self._server.headers[-1].items()}
        key = headers.get("x-goog-api-key") or headers["authorization"].split()[1]
        self._answered[key][request] += 1
        # A refusal is an answer, so the clean run meets the same ones.
        if int(digest(body["messages"]), 16) % 50 == 0:
            return completion(None, refusal="I cannot help.", reasoning=request)
        text = (builder if body["model"] == "builder" else perfect_judge)(body)
        # Odd, since a count that looks like a context's size is checked by one more request.
        read = len(prompt_of(body)) | 1
        usage = {"prompt_tokens": read, "completion_tokens": len(text), "cost": 0.5}
        return completion(text, usage=usage, reasoning=request)

    def _persevere(self, command, calls, name):
        """Run the command until it exits 0. The first kill waits for a table half-written."""
        first = self._stored().total()
        moments = sorted(first + self._moments.randrange(calls) for _ in range(self._kills - 1))
        disk_is_due = write_is_due = True

        def answers():
            return start.stored.total() + start.answered.total()

        # However late this thread looks, a process cannot finish while a kill is owed.
        self._server.hold = lambda _: moments and not disk_is_due and answers() >= first + calls
        while True:
            start, key = Start(self._stored()), f"{name}{len(self.starts)}"
            self.starts.append(start)
            start.answered = self._answered[key]
            process = self._launch(command, key, self._small_disk() if disk_is_due else ())
            while not disk_is_due and process.poll() is None and start.ending == "finished":
                if write_is_due and any((self.folder / "faulty").glob(".*.parquet.*.tmp")):
                    start.ending, write_is_due = "killed", False
                elif moments and answers() > moments[0]:
                    start.ending, moments = "killed", moments[1:]
                    time.sleep(
                        self._moments.random() ** 3 * 2
                        if self._batch
                        else self._moments.random() / 50
                    )
                else:
                    time.sleep(0.0005)
            if start.ending == "killed":
                process.kill()
            code, log = process.wait(), self._log()
            assert code in (0, 1, -9) and "Traceback" not in log, log
            if "Check that the disk has room" in log:
                start.ending, disk_is_due = "full disk", False
            elif code == 1:
                start.ending = "stopped" if "Stopped." in log else "incomplete"
            # A copy, since the server may yet read a killed process's last requests.
            start.lost = (start.stored + start.answered.copy() - self._stored()).total()
            if code == 0 and "cut short" not in log:  # a prompt that did not fit is tried again
                return
            assert len(self.starts) < 300, log

    def _small_disk(self):
        if self.disk == "RLIMIT_FSIZE":
            return ["sh", "-c", f'ulimit -f {_ROOM // 512} && exec "$@"', "sh"]
        used = sum(path.stat().st_size for path in self.folder.glob("faulty/*"))
        return [*_OWN_MOUNTS, _ON_TMPFS, str(used + SPARE_BYTES + _ROOM), "faulty"]

    def _launch(self, command, key, wrapper=()):
        arguments = [command[-1] if part == "OUT" else part for part in command]
        arguments += ["--concurrency", str(self.concurrency)]
        with (self.folder / "log").open("w") as log:
            return subprocess.Popen(
                [*wrapper, sys.executable, "-m", "rankjudge", *arguments],
                cwd=self.folder,
                env=os.environ | {"RANKJUDGE_API_KEY": key, "AZURE_OPENAI_API_KEY": key},
                stdout=subprocess.DEVNULL,
                stderr=log,
            )

    def _log(self):
        return (self.folder / "log").read_text()

    def _stored(self):
        """Read from a copy, which leaves it to the next process to recover what a kill left."""
        copy = self.folder / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir()
        for path in self.folder.glob("faulty/replies.sqlite*"):
            shutil.copy(path, copy)
        with closing(sqlite3.connect(copy / "replies.sqlite")) as store:
            if not store.execute("PRAGMA user_version").fetchone()[0]:
                return Counter()
            replies = store.execute("SELECT reply FROM answers")
            return Counter(json.loads(reply)["reasoning"] for (reply,) in replies)
