"""`litellm:`, for every provider that LiteLLM reaches, with that provider's own variables."""

import os
from importlib import import_module
from typing import Any

from rankjudge.models.body import Body
from rankjudge.models.chat import Halt
from rankjudge.models.services.base import Service
from rankjudge.models.services.connection import retry_after, timed_out
from rankjudge.models.spec import Model
from rankjudge.models.wire import ServiceError

# Left alone, LiteLLM downloads its tables and reads a .env file, and the clouds' libraries look
# for credentials at a metadata address. They read these settings when they are imported.
_STAY_AT_HOME = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
}
os.environ.update(_STAY_AT_HOME | os.environ)
litellm: Any = import_module("litellm")
litellm.suppress_debug_info = True  # which would go to standard output


class LiteLLMService(Service):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        try:
            _, provider, found_key, _ = litellm.get_llm_provider(model.model_id)
        except litellm.BadRequestError:
            raise Halt("LiteLLM knows no such provider; write litellm:PROVIDER/ID") from None
        # Without a key, LiteLLM would fall back on one that is meant for another service.
        borrows = model.url or (provider in litellm.openai_compatible_providers and not found_key)
        self._settings = {
            "api_key": self.credentials.key or ("none" if borrows else None),
            "api_base": model.endpoint if model.url else None,
            "extra_headers": self.credentials.headers or None,
            "timeout": model.timeout,
            "max_retries": 0,
        }

    async def send(self, body: Body) -> Any:
        # A copy of the messages, which LiteLLM edits and other models share.
        messages = [dict(message) for message in body["messages"]]
        try:
            response = await litellm.acompletion(**self._settings | body | {"messages": messages})
        except litellm.Timeout:
            raise timed_out(self.model) from None
        except Exception as error:  # each provider's library has errors of its own
            headers = getattr(error, "litellm_response_headers", None) or {}
            status, detail = getattr(error, "status_code", 500), " ".join(str(error).split())
            raise ServiceError(status, detail, retry_after(headers)) from None
        return response.model_dump(warnings=False)
