"""`gemini:`, on Google's SDK."""

from typing import Any

from google.genai import Client, types

from rankjudge.models.body import Body, schema_in
from rankjudge.models.services.base import Service, chat_completion, system_and_turns
from rankjudge.models.services.connection import decoded
from rankjudge.models.spec import Model

_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")
_ENDINGS = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"}
_ENDINGS |= dict.fromkeys(_BLOCKED, "content_filter")


class GeminiService(Service):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        options = types.HttpOptions(
            base_url=model.endpoint,
            api_version="v1beta",
            httpx_async_client=self.connection.for_sdk(),
        )
        key = self.credentials.key or "none"
        self._client = Client(vertexai=False, api_key=key, http_options=options)

    def native(self, body: Body) -> Body:
        system, turns = system_and_turns(body)
        config = {
            "temperature": body.get("temperature"),
            "maxOutputTokens": self.model.max_tokens,
            "responseMimeType": "application/json" if "response_format" in body else None,
            "responseJsonSchema": schema_in(body),
            "thinkingConfig": _thinking(body.get("reasoning")),
        }
        roles = {"assistant": "model"}
        native = {
            "contents": [
                {"role": roles.get(turn["role"], "user"), "parts": [{"text": turn["content"]}]}
                for turn in turns
            ],
            "generationConfig": {name: got for name, got in config.items() if got is not None},
        }
        return native | ({"systemInstruction": {"parts": [{"text": system}]}} if system else {})

    async def send(self, body: Body) -> Any:
        rest = {name: value for name, value in body.items() if name != "contents"}
        config = types.GenerateContentConfig(
            http_options=types.HttpOptions(extra_body=rest),
            should_return_http_response=True,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        response = await self._client.aio.models.generate_content(
            model=self.model.model_id, contents=body["contents"], config=config
        )
        return decoded((getattr(response.sdk_http_response, "body", None) or "").encode())

    def completion(self, response: Any) -> Any:
        counts = response.get("usageMetadata", {})
        written = counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0)
        usage = {
            "prompt_tokens": counts.get("promptTokenCount"),
            "completion_tokens": written if counts else None,
            "prompt_tokens_details": {"cached_tokens": counts.get("cachedContentTokenCount")},
        }
        if response.get("promptFeedback", {}).get("blockReason"):
            return chat_completion("content_filter", usage)
        candidate = response["candidates"][0]
        parts = candidate.get("content", {}).get("parts", [])
        said, thought = (
            "".join(part.get("text", "") for part in parts if bool(part.get("thought")) is thinks)
            for thinks in (False, True)
        )
        ending = _ENDINGS.get(candidate.get("finishReason", "STOP"), "error")
        # Thoughts with nothing after them are a summary, and never the answer.
        return chat_completion(ending, usage, content=said, reasoning=(said and thought) or None)


def _thinking(reasoning: Body | None) -> Body | None:
    if not reasoning:
        return None
    if effort := reasoning.get("effort"):
        return {"thinkingLevel": "HIGH" if effort == "max" else effort.upper()}
    # A budget of -1 leaves it to the model.
    return {"thinkingBudget": reasoning.get("max_tokens", -1 if reasoning.get("enabled") else 0)}
