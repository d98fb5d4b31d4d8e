"""The HTTP connection to one service. The makers' SDKs send through it too."""

import json
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import orjson
import truststore

from rankjudge.models.chat import Halt, Transient
from rankjudge.models.credentials import Credentials
from rankjudge.models.spec import Model
from rankjudge.models.wire import ServiceError, failure

if TYPE_CHECKING:
    import httpx2

# An SDK adds other headers from the environment, which may be meant for another service.
_SDK_HEADERS = {"accept", "content-type", "user-agent", "anthropic-version", "x-goog-api-client"}


class Connection:
    """It follows no redirect, and sends to no host but the model's own."""

    def __init__(self, model: Model, credentials: Credentials) -> None:
        self._model = model
        self._credentials = credentials
        self._url = url = model.url or urlsplit("")
        self._reached = False
        tls = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if url.scheme == "https" else None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=tls or True),
            timeout=aiohttp.ClientTimeout(total=model.timeout, sock_connect=20),
            proxy=proxy_for(url.scheme, url.hostname or ""),
        )

    async def close(self) -> None:
        await self._session.close()

    async def fetch(self, path: str, body: Any = None) -> bytes:
        """GET, or POST a form or JSON, below the model's URL and with its key as a bearer."""
        key = self._credentials.key
        headers = {"authorization": f"Bearer {key}"} if key else {}
        if isinstance(body, dict):
            body, headers["content-type"] = orjson.dumps(body), "application/json"
        path, _, query = path.partition("?")
        method = "GET" if body is None else "POST"
        return await self._send(method, self._url.path + path, query, headers, body)

    def for_sdk(self) -> "httpx2.AsyncClient":
        """Our own errors pass through an SDK; `unwrapped` brings them out again."""
        import httpx2

        key = self._credentials.key

        async def handle(request: httpx2.Request) -> httpx2.Response:
            headers = {
                name: value
                for name, value in request.headers.items()
                if name in _SDK_HEADERS or (key and key in value)
            }
            path, _, query = request.url.raw_path.decode().partition("?")
            body = await self._send(request.method, path, query, headers, request.content or None)
            return httpx2.Response(200, headers={"content-type": "application/json"}, content=body)

        class Transport(httpx2.AsyncBaseTransport):
            handle_async_request = staticmethod(handle)

        return httpx2.AsyncClient(transport=Transport(), trust_env=False)

    async def _send(
        self, method: str, path: str, query: str, headers: dict[str, str], body: Any
    ) -> bytes:
        """The body of a success. Raises `ServiceError` for any other response."""
        host = self._url.netloc.rpartition("@")[2]
        query = "&".join(dict.fromkeys(filter(None, [query, *self._url.query.split("&")])))
        try:
            async with self._session.request(
                method,
                self._url._replace(netloc=host, path=path, query=query).geturl(),
                data=aiohttp.BytesPayload(body) if isinstance(body, bytes) else body,
                # Per request: the session's own headers would be shown to a proxy as well.
                headers=headers | self._credentials.headers,
                allow_redirects=False,
            ) as response:
                self._reached = True
                content = await response.read()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = self._credentials.hide(f"cannot reach {self._model.endpoint} ({error})")
            tries = Transient.tries if self._reached else 3  # a wrong address, or a restart
            raise Transient(cause, tries=tries, halts=True) from None
        except aiohttp.ClientHttpProxyError as error:
            raise Halt(f"the proxy refused the connection (HTTP {error.status})") from None
        except TimeoutError:
            raise timed_out(self._model) from None
        except aiohttp.ClientError as error:
            raise Transient(f"the connection broke ({type(error).__name__})") from None
        if response.status >= 300:
            raise failure(response.status, decoded(content), retry_after(response.headers))
        return content


@contextmanager
def unwrapped() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error.__cause__, ServiceError | Transient | Halt):
            raise error.__cause__ from None
        raise


def decoded(content: bytes) -> Any:
    """JSON, or else text."""
    text = content.decode(errors="replace")
    try:
        return json.loads(text)
    except ValueError:
        return text


def timed_out(model: Model) -> Transient:
    # Few tries, since a call that we gave up on may still be billed.
    return Transient(f"no reply in {model.timeout:g} s; raise its timeout", tries=3)


def proxy_for(scheme: str, host: str) -> str | None:
    # aiohttp's `trust_env` would do this on every call, and send logins from ~/.netrc too.
    if host in ("", "localhost", "127.0.0.1", "::1") or proxy_bypass(host):
        return None
    proxy = getproxies().get(scheme)
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, from a number or a date."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    date = parsedate_tz(value)
    return max(0.0, mktime_tz(date) - time.time()) if date else None
