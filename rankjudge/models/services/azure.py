"""`azure:`, on OpenAI's SDK."""

import os
from typing import Any
from urllib.parse import parse_qs

from openai import AsyncAzureOpenAI, AsyncOpenAI

from rankjudge.models.body import Body
from rankjudge.models.services.base import Service
from rankjudge.models.services.connection import decoded
from rankjudge.models.spec import Model


class AzureService(Service):
    """It uses Azure's v1 API, unless the URL or OPENAI_API_VERSION names a dated one."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        query = parse_qs(model.url.query if model.url else "")
        version = query.get("api-version", [os.environ.get("OPENAI_API_VERSION", "")])[0]
        shared: dict[str, Any] = {
            "api_key": self.credentials.key or "none",
            "max_retries": 0,
            "http_client": self.connection.for_sdk(),
        }
        self._completions = (
            AsyncAzureOpenAI(azure_endpoint=model.endpoint, api_version=version, **shared)
            if version[:1].isdigit()
            else AsyncOpenAI(base_url=f"{model.endpoint}/openai/v1", **shared)
        ).chat.completions

    async def send(self, body: Body) -> Any:
        response = await self._completions.with_raw_response.create(
            model=body["model"], messages=[], extra_body=body
        )
        return decoded(response.http_response.content)
