"""`anthropic:`, on Anthropic's SDK."""

from collections.abc import AsyncIterator, Mapping
from typing import Any

from anthropic import AsyncAnthropic

from rankjudge.models.body import Body, schema_in
from rankjudge.models.ledger import Batch, Result
from rankjudge.models.services.base import chat_completion, system_and_turns
from rankjudge.models.services.batches import BatchingService
from rankjudge.models.services.connection import decoded
from rankjudge.models.spec import Model
from rankjudge.models.wire import ServiceError

DEFAULT_LIMIT = 16_384  # the API has none
_ENDINGS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "schema_enforcement_failed": "error",
}
_STATUS_OF_ERROR = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
}


class AnthropicService(BatchingService):
    most_requests, most_bytes = 100_000, 256_000_000

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._messages = AsyncAnthropic(
            api_key=self.credentials.key or "none",
            base_url=model.endpoint,
            timeout=model.timeout,
            max_retries=0,
            http_client=self.connection.for_sdk(),
        ).messages

    def native(self, body: Body) -> Body:
        system, turns = system_and_turns(body)
        limit, reasoning = self.model.max_tokens or DEFAULT_LIMIT, body.get("reasoning", {})
        native, output = {"model": body["model"], "max_tokens": limit, "messages": turns}, {}
        if budget := reasoning.get("max_tokens"):
            # A budget is at least 1,024 tokens, and must leave room for the answer.
            budget = max(budget if budget < limit else limit // 2, 1024)
            native["thinking"] = {"type": "enabled", "budget_tokens": budget}
        elif reasoning:
            native["thinking"] = {"type": "adaptive" if any(reasoning.values()) else "disabled"}
        if effort := reasoning.get("effort"):
            output["effort"] = "low" if effort == "minimal" else effort
        if schema := schema_in(body):
            output["format"] = {"type": "json_schema", "schema": schema}
        optional = {"system": system, "output_config": output or None}
        optional["temperature"] = body.get("temperature")
        return native | {name: value for name, value in optional.items() if value is not None}

    async def send(self, body: Body) -> Any:
        response = await self._messages.with_raw_response.create(
            model=body["model"], max_tokens=body["max_tokens"], messages=[], extra_body=body
        )
        return decoded(response.http_response.content)

    def completion(self, response: Any) -> Any:
        usage, blocks, ending = response["usage"], response["content"], response["stop_reason"]
        read = usage.get("cache_read_input_tokens") or 0
        written = usage.get("cache_creation_input_tokens") or 0
        return chat_completion(
            _ENDINGS.get(ending, ending),
            {
                "prompt_tokens": usage["input_tokens"] + read + written,
                "completion_tokens": usage["output_tokens"],
                "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
            },
            content=blocks,
            reasoning="".join(block.get("thinking", "") for block in blocks) or None,
        )

    async def submit(self, bodies: Mapping[str, Body], token: str) -> str:
        requests = [{"custom_id": key, "params": body} for key, body in bodies.items()]
        batch = await self._messages.batches.create(requests=[], extra_body={"requests": requests})
        return batch.id

    async def candidates(self, batch: Batch) -> AsyncIterator[str]:
        # A batch bears no mark of ours, so only its results can prove whose it is.
        async for listed in self._messages.batches.list(limit=100):
            if listed.created_at.timestamp() < batch.earliest:
                return
            if sum(listed.request_counts.model_dump().values()) == batch.size:
                yield listed.id

    async def results(self, batch_id: str) -> dict[str, Result] | None:
        batch = await self._messages.batches.retrieve(batch_id)
        if batch.processing_status != "ended":
            return None
        if not batch.results_url:
            raise ServiceError(404, "its results are no longer kept")
        rows = await self._messages.batches.results(batch_id)
        return {row.custom_id: _result(row.result.to_dict(mode="json")) async for row in rows}


def _result(result: Body) -> Result:
    if result["type"] == "succeeded":
        return 200, result["message"]
    if result["type"] == "errored":
        return _STATUS_OF_ERROR.get(result["error"]["error"]["type"], 500), result["error"]
    return (408 if result["type"] == "expired" else 499), f"the batch request was {result['type']}"
