"""`--batch`: calls gather into a provider's batches, which the reply store keeps track of.

A batch is written down before it is submitted. If the run dies before it learns the batch's id,
the next run looks for it among the provider's batches, and submits again only if it is not there.
"""

import asyncio
import logging
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace

import orjson

from rankjudge.core.errors import InputError
from rankjudge.core.text import counted
from rankjudge.models.body import Body
from rankjudge.models.chat import Deferred, Halt, Reply, Request, Transient
from rankjudge.models.ledger import Batch, Ledger, Result
from rankjudge.models.pacing import pause
from rankjudge.models.services.base import Service
from rankjudge.models.services.connection import unwrapped
from rankjudge.models.store import request_keys
from rankjudge.models.wire import ServiceError, failure

logger = logging.getLogger(__name__)

QUIET = 0.5  # seconds without a new request, after which those gathered are submitted
LONGEST_PAUSE = 60  # seconds between looks at a batch
TIME_TO_APPEAR = 30  # seconds that a submitted batch may take to be listed
_LINE_BYTES = 120  # around each request's body


class QueueFull(Exception):
    """The provider ran none of the batch, because too many tokens were waiting."""


class BatchingService(Service, ABC):
    most_requests: int
    most_bytes: int
    _batcher: "Batcher | None" = None

    def use_batches(
        self, ledger: Ledger, stopping: asyncio.Event, submits: bool, deadline: float
    ) -> None:
        """Unless it `submits`, it only collects the batches of earlier runs."""
        self._batcher = Batcher(self, ledger, stopping, submits, deadline)

    @abstractmethod
    async def submit(self, bodies: Mapping[str, Body], token: str) -> str:
        """The id of a new batch of these native requests, by key."""

    @abstractmethod
    def candidates(self, batch: Batch) -> AsyncIterator[str]:
        """The ids of the provider's batches that may be this one."""

    @abstractmethod
    async def results(self, batch_id: str) -> dict[str, Result] | None:
        """By key; None while the batch runs."""

    async def deliver(self, request: Request, body: Body) -> Reply:
        if not (self._batcher and (result := await self._batcher.result(request, body))):
            return await super().deliver(request, body)
        status, response = result
        if status != 200:
            raise failure(status, response)
        return replace(self.read(response), batched=True)


class Batcher:
    """One model's batches."""

    def __init__(
        self,
        service: BatchingService,
        ledger: Ledger,
        stopping: asyncio.Event,
        submits: bool,
        deadline: float,
    ) -> None:
        self._service, self._ledger, self._stopping = service, ledger, stopping
        self._submits, self._deadline = submits, deadline
        self._identity, self._label = service.model.identity(), service.model.public_model
        self._waiting: dict[str, tuple[Body, asyncio.Future[Result | None]]] = {}
        self._arrivals = 0
        self._room = float("inf")  # bytes that the provider lets wait at once
        self._failures = 0
        self._told: set[str] = set()
        self._worker: asyncio.Task[None] | None = None

    async def result(self, request: Request, body: Body) -> Result | None:
        """None if the request is in no batch, and is not to be put in one."""
        [key] = request_keys([self._identity], request)
        if not (self._submits or self._ledger.holds(key)):
            return None
        if result := self._ledger.take(key):
            return result
        future: asyncio.Future[Result | None] = asyncio.Future()
        self._waiting[key] = body, future
        self._arrivals += 1
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await future

    async def _work(self) -> None:
        seconds = QUIET
        ending: Exception = Deferred()
        try:
            while self._waiting:
                seen = -1
                while seen != self._arrivals:
                    seen = self._arrivals
                    await pause(QUIET, self._stopping)
                waited = len(self._waiting) - self._arrivals
                await self._step()
                left = self._deadline - time.monotonic()
                if len(self._waiting) - self._arrivals < waited:  # some have their results
                    seconds = QUIET
                elif left > 0:
                    await pause(min(seconds, left), self._stopping)
                    seconds = min(seconds * 1.5, LONGEST_PAUSE)
                elif seen == self._arrivals:
                    return
        except InputError as error:  # a full disk, from which the run can go on
            ending = Halt(str(error))
        except Exception as error:
            ending = error
        finally:
            while self._waiting:
                if not (future := self._waiting.popitem()[1][1]).done():
                    future.set_exception(ending)

    async def _step(self) -> None:
        """Collect what has ended, and submit what waits. A passing fault is left to the next."""
        try:
            try:
                for batch in self._ledger.open_batches(self._identity):
                    await self._collect(batch)
            finally:
                self._hand_out()
            await self._submit()
        except (ServiceError, Transient) as error:
            self._failures += 1
            try:
                if isinstance(error, Transient):
                    raise
                raise Halt(f"its batch was refused ({self._service.failed(error).error})")
            except Transient as passing:
                if self._failures >= passing.tries:
                    raise Halt(passing.reason) from None
        else:
            self._failures = 0

    def _hand_out(self) -> None:
        for key in list(self._waiting):
            result = self._ledger.take(key)
            is_over = result or not (self._submits or self._ledger.holds(key))
            if is_over and not (future := self._waiting.pop(key)[1]).done():
                future.set_result(result)

    async def _collect(self, batch: Batch) -> None:
        if batch.id:
            ids = [batch.id]
        else:
            known, is_late = self._ledger.known_ids(), time.time() > batch.time + TIME_TO_APPEAR
            with unwrapped():
                ids = [one async for one in self._service.candidates(batch) if one not in known]
            if not ids and is_late:
                self._ledger.close(batch, {})
        for batch_id in ids:
            try:
                with unwrapped():
                    results = await self._service.results(batch_id)
            except QueueFull as full:
                self._ledger.close(replace(batch, id=batch_id), {})
                others = sum(other.bytes for other in self._ledger.open_batches(self._identity))
                if batch.size == 1 and not others:
                    raise Halt(f"the provider's batch queue is full ({full})") from None
                self._room = min(self._room, max(others, batch.bytes / 2))
                return
            except ServiceError as error:
                if error.status == 404:  # as it would be for another account's key
                    raise Halt(
                        f"batch {batch_id} is not there ({error.detail:.200}). Use the key that "
                        f"submitted it, or delete {self._ledger.path} to submit its requests again"
                    ) from None
                if error.status == 400:
                    self._ledger.close(replace(batch, id=batch_id), {})
                raise
            if results is None:
                self._tell(batch_id, batch.size)
            elif batch.id or self._ledger.keys(batch) & results.keys():
                self._ledger.close(replace(batch, id=batch_id), results)
                return
            else:
                self._ledger.disown(batch_id)

    async def _submit(self) -> None:
        lacking = [key for key in self._waiting if not self._ledger.holds(key)]
        sizes = {key: len(orjson.dumps(self._waiting[key][0])) + _LINE_BYTES for key in lacking}
        while lacking and self._submits and not self._stopping.is_set():
            queued = sum(batch.bytes for batch in self._ledger.open_batches(self._identity))
            room, size = min(self._service.most_bytes, self._room - queued), 0
            keys: list[str] = []
            for key in lacking[: self._service.most_requests]:
                if size + sizes[key] > room and (keys or queued):
                    break
                size += sizes[key]
                keys.append(key)
            if not keys:
                return
            batch = Batch(uuid.uuid4().hex, self._identity, len(keys), size, time.time())
            self._ledger.open(batch, keys)
            try:
                bodies = {key: self._waiting[key][0] for key in keys}
                with unwrapped():
                    batch_id = await self._service.submit(bodies, batch.token)
            except ServiceError as error:
                if 400 <= error.status < 500:
                    self._ledger.close(batch, {})  # after any other failure, it may yet exist
                raise
            self._ledger.name(batch, batch_id)
            self._tell(batch_id, len(keys))
            lacking = lacking[len(keys) :]

    def _tell(self, batch_id: str, size: int) -> None:
        if batch_id not in self._told:
            self._told.add(batch_id)
            logger.warning(
                "%s has %s in batch %s. If you stop, the same command collects it later.",
                *(self._label, counted(size, "request"), batch_id),
            )
