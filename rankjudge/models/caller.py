"""The one way to ask a model: from the store if possible, else by a call that is then stored."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from hashlib import blake2b
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

from rankjudge.core.errors import InputError, needs_extra
from rankjudge.models.batch import BatchFolder
from rankjudge.models.budget import Budget
from rankjudge.models.caching import Prefixes
from rankjudge.models.chat import EMPTY, Backend, CallFailed, Deferred, Halt, Reply, Request
from rankjudge.models.credentials import credentials
from rankjudge.models.ledger import Ledger
from rankjudge.models.local.checkpoints import hub_marks
from rankjudge.models.pacing import Retrying, Slots, Turns
from rankjudge.models.prices import priced, rates
from rankjudge.models.report import CallReport, Plan, assumed_reply_tokens
from rankjudge.models.spec import Model
from rankjudge.models.store import Store, has_answers_from, request_keys, sole_use
from rankjudge.models.tokens import estimate_prompt

logger = logging.getLogger(__name__)

MOST_BATCHED = 100_000  # asks that wait for batches at once, each with its prompt in memory


@dataclass
class _Lane:
    """What is worked out once for each model."""

    model: Model
    plain_identity: str
    store: Callable[[], Store]  # which may not be open yet
    batched: bool
    own_slots: asyncio.Semaphore
    endpoint_slots: asyncio.Semaphore
    prefixes: Prefixes = field(default_factory=Prefixes)
    other_limits: dict[str, int | None] | None = None  # `max_tokens` in the store, by identity
    _tied: dict[Store, str] = field(default_factory=dict)

    @cached_property
    def identity(self) -> str:
        return self.identity_in(self.store())

    def identity_in(self, store: Store) -> str:
        """A Hub id can come to mean other weights, and each store knows which it has seen."""
        if self.model.kind.fingerprint and store not in self._tied:
            self._tied[store] = store.tied(self.plain_identity, self._marks)
        return self._tied.get(store, self.plain_identity)

    @cached_property
    def _marks(self) -> list[str]:
        return hub_marks(self.model.model_id)

    def hashed(self, alias: str) -> bytes:
        return blake2b((self.identity + alias).encode(), digest_size=16).digest()


class Caller:
    """An async context manager. With `folder` None, replies are kept only in memory.

    With `batch`, models that can go through their provider's batches, which are awaited for `wait`
    minutes, or to their end. The stores in the folders of `borrow` are read, and never written.
    """

    def __init__(
        self,
        folder: Path | None,
        *,
        concurrency: int | None = None,
        max_cost: float | None = None,
        dry_run: bool = False,
        batch: bool = False,
        wait: float | None = None,
        borrow: Iterable[Path] = (),
    ) -> None:
        if max_cost is not None and not max_cost >= 0:
            raise InputError("--max-cost must be a number of dollars, 0 or more.")
        if wait is not None and not wait >= 0:
            raise InputError("--wait must be a number of minutes, 0 or more.")
        if batch and not folder:
            raise InputError("--batch needs a folder to keep track of its batches: give --out.")
        self._folder = folder
        self._lenders = [other for other in borrow if other != folder]
        self._dry_run = dry_run
        self._batch = batch
        self._deadline = math.inf if wait is None else time.monotonic() + 60 * wait
        self._slots = Slots(concurrency)
        self._budget = None if max_cost is None else Budget(max_cost)
        self._files = BatchFolder(folder) if folder else None
        self._ledger: Ledger | None = None
        self._lanes: dict[int, _Lane] = {}
        self._backends: dict[tuple[object, ...], Backend] = {}
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # by endpoint
        self._in_process = Turns()
        self._calls: dict[str, tuple[_Lane, asyncio.Task[Reply]]] = {}
        self._failures: dict[str, Reply] = {}
        self._unsaved: dict[str, Reply] = {}
        self._stopping = asyncio.Event()
        self._report = CallReport()
        self._reused = self._deferred = 0
        self._planned: dict[str, Plan] = {}
        self._planned_keys: set[str] = set()

    @property
    def report(self) -> CallReport:
        planned = dict(self._planned)
        return replace(self._report, reused=self._reused, deferred=self._deferred, planned=planned)

    def is_batched(self, model: Model) -> bool:
        return self._batch and model.kind.batches

    def width(self, model: Model) -> int:
        """How many asks to keep open for this model. Some wait for a cache, and make no call."""
        if self.is_batched(model):
            return MOST_BATCHED
        return self._slots.width(model) * (3 if model.kind.caches else 1)

    def check(self, models: Iterable[Model]) -> None:
        """Raise `InputError` for what can be known before anything is paid."""
        lanes = [self._lane(model) for model in models]
        direct = [lane.model.label for lane in lanes if not (lane.batched or lane.model.kind.free)]
        if self._batch and direct:
            cause = f"--batch is for openai: and anthropic:, not for {', '.join(direct)}"
            if not any(lane.batched for lane in lanes):
                raise InputError(f"{cause}.")
            logger.warning("%s, which will be called directly.", cause)
        for model in (lane.model for lane in lanes if not self._dry_run):
            if self._budget and model.kind.needs_prices and not rates(model):
                raise InputError(
                    f"--max-cost cannot be kept, because the price of {model.label} is not known. "
                    "Give it input_price and output_price (USD per million tokens) in a roster."
                )
            # A run that has begun may have finished, and then it needs no key and no SDK.
            if model.kind.url is not None and not any(
                has_answers_from(folder, model.public_model)
                for folder in (self._folder, *self._lenders)
            ):
                credentials(model)
                if model.kind.extra:
                    _opener(model)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            if self._folder and not self._dry_run:
                await stack.enter_async_context(sole_use(self._folder))
                if self._batch or Ledger.is_in(self._folder):
                    self._ledger = Ledger(self._folder)
                    stack.callback(self._ledger.finish, self._unsaved)
            self._store = Store(self._folder, read_only=self._dry_run)
            stack.callback(self._store.close)
            if self._files:
                self._files.take_in(self._store)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        async with self._stack:
            self._stopping.set()
            await self._finish_calls()
            self._save_unsaved()
            if self._ledger:
                self._note(*self._ledger.notes())
            if self._files and not failure:  # an interrupted run does not know all that it lacks
                self._close_files(self._files)

    async def ask(
        self, model: Model, request: Request, *, backend: Backend | None = None, alias: str = ""
    ) -> Reply:
        """The model's reply, which is in the store by then. Raises `Deferred` if there is none.

        An `alias` must change with all that changes the request. `recall` then finds the answer.
        """
        lane = self._lane(model)
        [key] = request_keys([lane.identity], request)
        try:
            reply = await self._reply(lane, key, request, backend)
        except Deferred:
            self._deferred += 1
            raise
        if alias:
            self._store.add_alias(lane.hashed(alias), key)
        return priced(model, reply).to(request)

    def recall(self, model: Model, alias: str) -> Reply | None:
        """The stored answer to what was asked under `alias`, without making the request again."""
        found = self._store.aliased(self._lane(model).hashed(alias))
        return found and priced(model, self._served(model, *found))

    async def answer(self, model: Model, request: Request) -> Reply:
        """As `ask`, but a reply that is not the model's whole say raises `CallFailed`."""
        reply = await self.ask(model, request)
        if not reply.answered:
            raise CallFailed(f"{model.label}: {reply.error}")
        return reply

    def stored(self, model: Model, request: Request) -> Reply | None:
        """The final reply, if the store has one. It never calls."""
        if reply := self.peek(model, request):
            self._reused += 1
        return reply

    def peek(self, model: Model, request: Request) -> Reply | None:
        """As `stored`, but the report does not count it."""
        lane = self._lane(model)
        [key] = request_keys([lane.identity], request)
        reply = self._find(lane, key, request)
        return reply and priced(model, reply).to(request)

    def _find(self, lane: _Lane, key: str, request: Request) -> Reply | None:
        if reply := self._store.final(key):
            return reply
        for store in self._borrowed:
            theirs = lane.identity_in(store)
            keys = [key] if theirs == lane.identity else request_keys([theirs], request)
            if reply := store.final(*keys):
                return reply
        model, stores = lane.model, [self._store, *self._borrowed]
        if model.kind.fingerprint:
            return None  # `local:` squeezes a reply into its limit instead of cutting it
        if lane.other_limits is None:
            unlimited = model.with_limit(None).identity()
            used = {limit for store in stores for limit in store.limits(unlimited)}
            others = used - {model.max_tokens}
            lane.other_limits = {model.with_limit(limit).identity(): limit for limit in others}
            self._store.note_limit(unlimited, model.max_tokens)
        if not lane.other_limits:
            return None
        keys = request_keys(lane.other_limits, request)
        limits = dict(zip(keys, lane.other_limits.values(), strict=True))
        return next(filter(None, (s.whole_answer(limits, model.max_tokens) for s in stores)), None)

    @cached_property
    def _borrowed(self) -> list[Store]:
        stores = [Store(folder, read_only=True) for folder in self._lenders]
        for store in stores:
            self._stack.callback(store.close)
        return stores

    def _served(self, model: Model, key: str, reply: Reply) -> Reply:
        """A batch's result counts as a call, in the run that first takes it from the store."""
        if self._files and self._files.claim(key) and not self._dry_run:
            self._count(model, reply)
        else:
            self._reused += 1
        return reply

    async def _reply(
        self, lane: _Lane, key: str, request: Request, backend: Backend | None
    ) -> Reply:
        model, files = lane.model, self._files
        if reply := self._find(lane, key, request) or self._failures.get(key):
            return self._served(model, key, reply)
        if self._dry_run:
            if key not in self._planned_keys:
                self._planned_keys.add(key)
                plan = self._planned.get(model.label, Plan())
                tokens = estimate_prompt(request), assumed_reply_tokens(model)
                self._planned[model.label] = plan.adding(model, *tokens, lane.batched)
            raise Deferred
        if files and model.backend == "batch" and not backend:
            files.want(key, model, request)
            if key in files.failures:
                return files.failures[key]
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

    async def _call(self, lane: _Lane, key: str, request: Request, given: Backend | None) -> Reply:
        model = lane.model
        is_metered = not given and (not model.kind.free or (model.kind.live and model.input_price))

        async def complete() -> Reply:
            if self._stopping.is_set():
                raise Deferred
            self._store.keep_spare_room()
            return (await (given or self._backend(lane)).complete(marked())).to(request)

        try:
            async with (
                lane.prefixes.turn(model, request, wait=not lane.batched) as marked,
                nullcontext() if lane.batched else lane.own_slots,
                nullcontext() if lane.batched else lane.endpoint_slots,
                self._in_process.turn(model),
            ):
                for _ in range(2):  # an empty reply is billed, so each try is counted and stored
                    if self._budget and is_metered:
                        reply = await self._budget.spend(model, request, complete, lane.batched)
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
                if not self._files:
                    raise InputError(f"{model.label} needs a folder for its files: give --out.")
                self._files.enrol(model)
            slots = self._slots.for_model(model)
            self._lanes[id(model)] = _Lane(
                model, model.identity(), lambda: self._store, self.is_batched(model), *slots
            )
        return self._lanes[id(model)]

    def _backend(self, lane: _Lane) -> Backend:
        model = lane.model
        alike = (lane.identity, model.model, model.api_key_env, model.timeout, str(model.headers))
        if alike not in self._backends:
            backend = _opener(model)(model)
            self._stack.push_async_callback(backend.close)
            if self._ledger and model.kind.batches:
                backend.use_batches(self._ledger, self._stopping, self._batch, self._deadline)
            self._backends[alike] = Retrying(backend, self._stopping, self._turns[model.endpoint])
        return self._backends[alike]

    def _count(self, model: Model, reply: Reply) -> None:
        self._report = self._report.adding(priced(model, reply))

    def _note(self, *notes: str) -> None:
        self._report = replace(self._report, notes=(*self._report.notes, *notes))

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
        self._unsaved[key] = reply
        raise Deferred

    def _save_unsaved(self) -> None:
        try:
            self._store.add(self._unsaved.items())
        except InputError:
            self._note(f"{len(self._unsaved):,} replies found no room and will be asked for again.")

    async def _finish_calls(self) -> None:
        for lane, call in self._calls.values():
            if not lane.model.kind.live:
                call.cancel()
        lanes = [lane for lane, _ in self._calls.values()]
        if paid := sum(lane.model.kind.live and not lane.batched for lane in lanes):
            logger.warning("Waiting for up to %d calls in flight; Ctrl-C abandons them.", paid)
        await asyncio.gather(*(call for _, call in self._calls.values()), return_exceptions=True)

    def _close_files(self, files: BatchFolder) -> None:
        if not self._dry_run:
            try:
                files.write_requests(self._store)
            except OSError as error:
                self._stop(f"Cannot write the batch requests ({error})")
        self._note(*files.notes())
        self._report = replace(self._report, request_files=files.request_files)


def _opener(model: Model) -> Any:
    if not model.kind.opener:
        raise InputError(f"{model.label} cannot answer a prompt; name a language model.")
    with needs_extra(model.kind.extra, model.label) if model.kind.extra else nullcontext():
        return resolve_name(model.kind.opener)
