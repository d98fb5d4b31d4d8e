"""The one thread on which every local model runs, with one model in memory at a time."""

import gc
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import Protocol

from rankjudge.models.chat import Reply, Request

_GATHER_SECONDS = 0.02
_LINGER_SECONDS = 0.25  # before giving up a model whose replies may bring follow-up requests


@dataclass(eq=False)
class Job:
    """A request on its way to the model's thread, and the way back for its reply."""

    request: Request
    temperature: float
    max_tokens: int | None
    thinking: bool
    future: Future[Reply] = field(default_factory=Future)

    @property
    def wanted(self) -> bool:
        """Neither answered nor cancelled."""
        return not self.future.done()

    def finish(self, outcome: Reply | BaseException) -> None:
        with suppress(InvalidStateError):  # cancelled meanwhile
            if isinstance(outcome, Reply):
                self.future.set_result(outcome)
            else:
                self.future.set_exception(outcome)


class Runner(Protocol):
    """A loaded model that works through its jobs a step at a time."""

    @property
    def busy(self) -> bool: ...

    def running(self) -> AbstractContextManager[None]:
        """Entered around each run of steps."""

    def add(self, job: Job) -> None: ...

    def step(self) -> None: ...


@dataclass(frozen=True)
class Weights:
    """Back ends whose weights have equal keys share one engine."""

    key: Hashable
    load: Callable[[], Runner] = field(compare=False)


class Worker:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="rankjudge-local")
        self._lock = threading.Lock()
        self._inbox: dict[Weights, list[Job]] = {}
        self._users: Counter[Weights] = Counter()
        self._loaded: tuple[Weights, Runner] | None = None

    def open(self, weights: Weights) -> None:
        with self._lock:
            self._users[weights] += 1

    def submit(self, weights: Weights, job: Job) -> None:
        with self._lock:
            idle = not self._inbox
            self._inbox.setdefault(weights, []).append(job)
        if idle:
            self._thread.submit(self._drain)

    def close(self, weights: Weights) -> Future[None]:
        """Free the weights, unless another back end uses them."""
        with self._lock:
            self._users -= Counter([weights])
        return self._thread.submit(self._unload_unused)

    def _drain(self) -> None:
        while self._inbox:
            time.sleep(_GATHER_SECONDS)
            if self._loaded and self._loaded[0] not in self._inbox:
                time.sleep(_LINGER_SECONDS)
            with self._lock:
                stay = self._loaded[0] if self._loaded else None
                weights = stay if stay in self._inbox else next(iter(self._inbox))
            self._serve(weights)

    def _serve(self, weights: Weights) -> None:
        jobs = self._collect(weights)
        if not any(job.wanted for job in jobs):
            return
        try:
            engine = self._engine(weights)
            new = list(jobs)
            with engine.running():
                while new or engine.busy:
                    for job in new:
                        engine.add(job)
                    engine.step()
                    if new := self._collect(weights):
                        jobs = [job for job in jobs if job.wanted] + new
        except BaseException as error:  # a panic in a Rust library is not an Exception
            self._loaded = None
            for job in jobs + self._collect(weights):
                job.finish(error)

    def _collect(self, weights: Weights) -> list[Job]:
        with self._lock:
            return self._inbox.pop(weights, [])

    def _engine(self, weights: Weights) -> Runner:
        if self._loaded is None or self._loaded[0] != weights:
            self._unload()
            self._loaded = weights, weights.load()
        return self._loaded[1]

    def _unload_unused(self) -> None:
        if self._loaded and not self._users[self._loaded[0]]:
            self._unload()

    def _unload(self) -> None:
        if self._loaded:
            self._loaded = None
            gc.collect()


WORKER = Worker()
