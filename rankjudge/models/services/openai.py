"""`openai:`, with its Batch API."""

from collections.abc import AsyncIterator, Mapping
from typing import Any

import aiohttp
import orjson

from rankjudge.models.batch import MOST_BYTES, MOST_LINES, request_line, result_in
from rankjudge.models.body import Body
from rankjudge.models.ledger import Batch, Result
from rankjudge.models.services.batches import BatchingService, QueueFull
from rankjudge.models.wire import ServiceError, failure


class OpenAIService(BatchingService):
    most_requests, most_bytes = MOST_LINES, MOST_BYTES

    async def submit(self, bodies: Mapping[str, Body], token: str) -> str:
        form = aiohttp.FormData({"purpose": "batch"})
        lines = b"".join(request_line(key, body) for key, body in bodies.items())
        form.add_field("file", lines, filename=f"rankjudge-{token}.jsonl")
        batch = {
            "input_file_id": (await self._json("/files", form))["id"],
            "endpoint": "/v1/chat/completions",
            "completion_window": "24h",
            "metadata": {"rankjudge": token},
        }
        return str((await self._json("/batches", batch))["id"])

    async def candidates(self, batch: Batch) -> AsyncIterator[str]:
        page = await self._json("/batches?limit=100")
        while True:
            for listed in page["data"]:
                if (listed.get("metadata") or {}).get("rankjudge") == batch.token:
                    yield listed["id"]
            if not page.get("has_more") or page["data"][-1]["created_at"] < batch.earliest:
                return
            page = await self._json(f"/batches?limit=100&after={page['data'][-1]['id']}")

    async def results(self, batch_id: str) -> dict[str, Result] | None:
        batch = await self._json(f"/batches/{batch_id}")
        if batch["status"] == "failed":
            errors = (batch.get("errors") or {}).get("data") or []
            if any(error.get("code") == "token_limit_exceeded" for error in errors):
                raise QueueFull(errors[0].get("message"))
            raise failure(400, {"error": errors[:1] or "the batch failed"})
        if batch["status"] not in ("completed", "expired", "cancelled"):
            return None
        results = {}
        for file in filter(None, (batch.get("error_file_id"), batch.get("output_file_id"))):
            for line in (await self.connection.fetch(f"/files/{file}/content")).splitlines():
                try:
                    key, result = result_in(line)
                except ValueError as error:
                    raise ServiceError(200, f"a line of {file} is unreadable: {error}") from None
                results[key] = result
        return results

    async def _json(self, path: str, body: Any = None) -> Any:
        try:
            return orjson.loads(await self.connection.fetch(path, body))
        except ValueError:
            raise ServiceError(200, "the body is not JSON") from None
