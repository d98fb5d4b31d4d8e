"""How many calls may be in flight, for each model and for each endpoint."""

import asyncio

from rankjudge.core.errors import check_count
from rankjudge.models.spec import Model


class Slots:
    def __init__(self, concurrency: int | None) -> None:
        check_count("--concurrency", concurrency)
        self._concurrency = concurrency
        self._models: dict[tuple[str, int], asyncio.Semaphore] = {}
        self._endpoints: dict[str, tuple[int, asyncio.Semaphore]] = {}

    def width(self, model: Model) -> int:
        if not model.kind.live:
            return model.kind.width
        limits = [limit for limit in (model.concurrency, self._concurrency) if limit]
        return min(limits, default=model.kind.width)

    def for_model(self, model: Model) -> tuple[asyncio.Semaphore, asyncio.Semaphore]:
        """The model's own slots, and its endpoint's: `concurrency`, or its widest model's."""
        width = self.width(model)
        own = self._models.setdefault((model.model, width), asyncio.Semaphore(width))
        wanted = (model.kind.live and self._concurrency) or width
        size, shared = self._endpoints.get(model.endpoint, (0, asyncio.Semaphore(0)))
        for _ in range(wanted - size):
            shared.release()
        self._endpoints[model.endpoint] = max(size, wanted), shared
        return own, shared
