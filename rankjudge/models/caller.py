"""The one way to ask a model: from the store if possible, else by a call that is then stored."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Self

from rankjudge.core.errors import InputError
from rankjudge.models.batch import BatchFolder
from rankjudge.models.budget import Budget
from rankjudge.models.chat import EMPTY, Backend, CallFailed, Deferred, Halt, Reply, Request
from rankjudge.models.credentials import credentials
from rankjudge.models.report import CallReport, Plan, assumed_reply_tokens
from rankjudge.models.retries import Retrying
from rankjudge.models.slots import Slots
from rankjudge.models.spec import Model
from rankjudge.models.store import Store, has_answers_from, request_keys, sole_use
from rankjudge.models.tokens import estimate_prompt

logger = logging.getLogger(__name__)


@dataclass
class _Lane:
    """What is worked out once for each model."""

    model: Model
    identity: str
    is_service: bool
    own_slots: asyncio.Semaphore
    endpoint_slots: asyncio.Semaphore
    other_limits: dict[str, int | None] | None = None  # `max_tokens` in the store, by identity


class Caller:
    """An async context manager. With `folder` None, replies are kept only in memory."""

    def __init__(
        self,
        folder: Path | None,
        *,
        concurrency: int | None = None,
        max_cost: float | None = None,
        dry_run: bool = False,
    ) -> None:
        if max_cost is not None and not max_cost >= 0:
            raise InputError("--max-cost must be a number of dollars, 0 or more.")
        self._folder = folder
        self._dry_run = dry_run
        self._slots = Slots(concurrency)
        self._budget = None if max_cost is None else Budget(max_cost)
        self._batch = BatchFolder(folder) if folder else None
        self._lanes: dict[int, _Lane] = {}
        self._backends: dict[tuple[object, ...], Backend] = {}
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # by endpoint
        self._calls: dict[str, tuple[_Lane, asyncio.Task[Reply]]] = {}
        self._failures: dict[str, Reply] = {}
        self._unsaved: list[tuple[str, Reply]] = []
        self._stopping = asyncio.Event()
        self._report = CallReport()
        self._reused = self._deferred = 0
        self._planned: dict[str, Plan] = {}
        self._planned_keys: set[str] = set()

    @property
    def report(self) -> CallReport:
        planned = dict(self._planned)
        return replace(self._report, reused=self._reused, deferred=self._deferred, planned=planned)

    def width(self, model: Model) -> int:
        """How many asks to keep in flight for this model."""
        return self._slots.width(model)

    def check(self, models: Iterable[Model]) -> None:
        """Raise `InputError` for what can be known before anything is paid."""
        for model in models:
            if not self._lane(model).is_service or self._dry_run:
                continue
            if self._budget and model.kind.needs_prices and model.input_price is None:
                raise InputError(
                    f"--max-cost cannot be kept, because {model.label} does not state its cost. "
                    "Give it input_price and output_price (USD per million tokens) in a roster."
                )
            try:
                credentials(model)
            except InputError:
                # A run that has begun may have finished, and then it needs no key.
                if not has_answers_from(self._folder, model.public_model):
                    raise

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            if self._folder and not self._dry_run:
                await stack.enter_async_context(sole_use(self._folder))
            self._store = Store(self._folder, read_only=self._dry_run)
            stack.callback(self._store.close)
            if self._batch:
                self._batch.take_in(self._store)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        async with self._stack:
            self._stopping.set()
            await self._finish_calls()
            self._save_unsaved()
            if self._batch and not failure:  # an interrupted run does not know all that it lacks
                self._close_batch(self._batch)

    async def ask(self, model: Model, request: Request, *, backend: Backend | None = None) -> Reply:
        """The model's reply, which is in the store by then. Raises `Deferred` if there is none."""
        lane = self._lane(model)
        [key] = request_keys([lane.identity], request)
        try:
            return model.priced(await self._reply(lane, key, request, backend)).to(request)
        except Deferred:
            self._deferred += 1
            raise

    async def answer(self, model: Model, request: Request) -> Reply:
        """As `ask`, but a reply that is not the model's last word raises `CallFailed`."""
        reply = await self.ask(model, request)
        if not reply.answered:
            raise CallFailed(f"{model.label}: {reply.error}")
        return reply

    def stored(self, model: Model, request: Request) -> Reply | None:
        """The final reply, if the store has one. It never calls."""
        lane = self._lane(model)
        [key] = request_keys([lane.identity], request)
        if reply := self._store.final(key) or self._whole(lane, request):
            self._reused += 1
            return model.priced(reply).to(request)
        return None

    async def _reply(
        self, lane: _Lane, key: str, request: Request, backend: Backend | None
    ) -> Reply:
        model, batch = lane.model, self._batch
        if reply := self._store.final(key) or self._failures.get(key) or self._whole(lane, request):
            if batch and batch.claim(key) and not self._dry_run:
                self._count(model, reply)
            else:
                self._reused += 1
            return reply
        if self._dry_run:
            if key not in self._planned_keys:
                self._planned_keys.add(key)
                plan = self._planned.get(model.label, Plan())
                tokens = estimate_prompt(request), assumed_reply_tokens(model)
                self._planned[model.label] = plan.adding(model, *tokens)
            raise Deferred
        if batch and model.backend == "batch" and not backend:
            batch.want(key, model, request)
            if key in batch.failures:
                return batch.failures[key]
            raise Deferred
        if shared := key in self._calls:
            call = self._calls[key][1]
        elif self._stopping.is_set():
            raise Deferred
        else:
            call = asyncio.create_task(self._call(lane, key, request, backend))
            call.add_done_callback(partial(self._forget, key))
            self._calls[key] = lane, call
        reply = await asyncio.shield(call)  # a call is paid for even if its asker has gone
        self._reused += shared
        return reply

    def _whole(self, lane: _Lane, request: Request) -> Reply | None:
        """An answer that was given under another `max_tokens`, and that no limit touched."""
        model = lane.model
        if model.kind.fingerprint:
            return None  # `local:` squeezes a reply into its limit instead of cutting it
        if lane.other_limits is None:
            unlimited = model.with_limit(None).identity()
            others = self._store.limits(unlimited) - {model.max_tokens}
            lane.other_limits = {model.with_limit(limit).identity(): limit for limit in others}
            self._store.note_limit(unlimited, model.max_tokens)
        if not lane.other_limits:
            return None
        keys = request_keys(lane.other_limits, request)
        limits = dict(zip(keys, lane.other_limits.values(), strict=True))
        return self._store.whole_answer(limits, model.max_tokens)

    async def _call(self, lane: _Lane, key: str, request: Request, given: Backend | None) -> Reply:
        model = lane.model

        async def complete() -> Reply:
            if self._stopping.is_set():
                raise Deferred
            self._store.keep_spare_room()
            return (await (given or self._backend(lane)).complete(request)).to(request)

        try:
            async with lane.own_slots, lane.endpoint_slots:
                for _ in range(2):  # an empty reply is billed, so each try is counted and stored
                    if self._budget and lane.is_service:
                        reply = await self._budget.spend(model, request, complete)
                    else:
                        reply = await complete()
                    self._count(model, reply)
                    self._save(key, model, reply)
                    if reply.error != EMPTY:
                        break
            if not reply.answered:
                self._failures[key] = reply
            return reply
        except Halt as halt:
            self._stop(f"{model.label}: {halt}")
            raise Deferred from None
        except InputError:
            self._stopping.set()  # the calls behind this one would only meet the same
            raise

    def _forget(self, key: str, call: "asyncio.Task[Reply]") -> None:
        del self._calls[key]
        if not call.cancelled():
            call.exception()  # or asyncio would report it, where the asker has gone

    def _lane(self, model: Model) -> _Lane:
        if id(model) not in self._lanes:  # the lane keeps the model alive, and so its id unique
            if model.backend == "batch":
                if not self._batch:
                    raise InputError(f"{model.label} needs a folder for its files: give --out.")
                self._batch.enrol(model)
            is_service = model.chat_url is not None
            slots = self._slots.for_model(model)
            self._lanes[id(model)] = _Lane(model, model.identity(), is_service, *slots)
        return self._lanes[id(model)]

    def _backend(self, lane: _Lane) -> Backend:
        model = lane.model
        alike = (lane.identity, model.model, model.api_key_env, model.timeout)
        if alike not in self._backends:
            if not model.kind.opener:
                raise InputError(f"{model.label} cannot answer a prompt; name a language model.")
            backend = resolve_name(model.kind.opener)(model)
            self._stack.push_async_callback(backend.close)
            self._backends[alike] = Retrying(backend, self._stopping, self._turns[model.endpoint])
        return self._backends[alike]

    def _count(self, model: Model, reply: Reply) -> None:
        self._report = self._report.adding(model.priced(reply))

    def _stop(self, reason: str) -> None:
        self._report = replace(self._report, stopped=self._report.stopped or reason)
        self._stopping.set()

    def _save(self, key: str, model: Model, reply: Reply) -> None:
        for _ in range(2):
            try:
                return self._store.add([(key, reply)], model.public_model)
            except InputError as error:
                self._stop(str(error))
                self._store.free_spare_room()
        self._unsaved.append((key, reply))
        raise Deferred

    def _save_unsaved(self) -> None:
        try:
            self._store.add(self._unsaved)
        except InputError:
            note = f"{len(self._unsaved):,} replies found no room and will be asked for again."
            self._report = replace(self._report, notes=(note,))

    async def _finish_calls(self) -> None:
        for lane, call in self._calls.values():
            if not lane.model.kind.live:
                call.cancel()
        if paid := sum(lane.model.kind.live for lane, _ in self._calls.values()):
            logger.warning("Waiting for up to %d calls in flight; Ctrl-C abandons them.", paid)
        await asyncio.gather(*(call for _, call in self._calls.values()), return_exceptions=True)

    def _close_batch(self, batch: BatchFolder) -> None:
        if not self._dry_run:
            try:
                batch.write_requests(self._store)
            except OSError as error:
                self._stop(f"Cannot write the batch requests ({error})")
        notes = (*self._report.notes, *batch.notes())
        self._report = replace(self._report, request_files=batch.request_files, notes=notes)
