"""Authorize and limit each request before its body is read."""

import asyncio
import hmac
import ipaddress
import re
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dressform.errors import DressformError
from dressform.web.errors import ApiError
from dressform.web.limits import Limits

API_PREFIX = "/v1/"
# Forbids resources from other origins, and embedding in a frame.
PAGE_CSP = "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
DOCS_CSP = f"{PAGE_CSP}; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"
ORIGIN_PATTERN = re.compile(r"(https?)://([a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?/?")
DEFAULT_PORTS = {"http": 80, "https": 443}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def parse_origin(text: str) -> str:
    """Return `text` as a browser's `Origin` header has it: in lower case, with no default port or trailing slash."""
    if not (match := ORIGIN_PATTERN.fullmatch(text.strip().lower())):
        raise DressformError(
            f"an origin is a scheme, an ASCII host and an optional port, such as https://shop.example, "
            f"with no path or wildcard; got {text!r}"
        )
    scheme, host, port = match.groups()
    return f"{scheme}://{host}:{int(port)}" if port and int(port) != DEFAULT_PORTS[scheme] else f"{scheme}://{host}"


class GuardMiddleware:
    def __init__(self, app: ASGIApp, token: str | None, limits: Limits, allowed_origins: Collection[str] = ()) -> None:
        self._app = app
        self._token = token
        self._limits = limits
        self._allowed_origins = allowed_origins
        self._active_request_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["content-security-policy"] = DOCS_CSP if scope["path"] == "/docs" else PAGE_CSP
                headers["cache-control"] = "no-store" if scope["path"].startswith(API_PREFIX) else "no-cache"
                headers.update({"x-content-type-options": "nosniff", "referrer-policy": "same-origin"})
            await send(message)

        is_counted = scope["path"].startswith(API_PREFIX) and scope["method"] != "DELETE"
        try:
            self._check_access(scope["path"], Headers(scope=scope))
            self._check_size(int(Headers(scope=scope).get("content-length", 0)))
            if is_counted and self._active_request_count >= self._limits.workers * self._limits.requests_per_worker:
                raise ApiError(503, "busy", "the server is busy; try again in a moment", retry_after="1")
        except ApiError as error:
            return await error.to_response()(scope, receive, send_with_security_headers)
        self._active_request_count += is_counted
        try:
            await self._app(scope, self._limit_body(receive), send_with_security_headers)
        finally:
            self._active_request_count -= is_counted

    def _check_access(self, path: str, headers: Headers) -> None:
        if self._token is not None:
            scheme, _, credentials = headers.get("authorization", "").partition(" ")
            is_valid = scheme.lower() == "bearer" and hmac.compare_digest(credentials.encode(), self._token.encode())
            if path.startswith(API_PREFIX) and not is_valid:
                advice = "open the link that the server printed, or send `Authorization: Bearer TOKEN`"
                raise ApiError(401, "unauthorized", f"this server needs its token: {advice}", www_authenticate="Bearer")
            return
        # Another site's page can reach loopback directly, or through DNS rebinding.
        host = headers.get("host", "")
        if not is_loopback(re.sub(r":\d+$", "", host)):
            raise ApiError(403, "forbidden", "without a token, this server answers only as localhost")
        origin = headers.get("origin", f"http://{host}")
        is_cross_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if headers.get("origin") in self._allowed_origins:
            return
        if origin != f"http://{host}" or (is_cross_site and path.startswith(API_PREFIX)):
            raise ApiError(403, "forbidden", "requests from other sites' pages are refused")

    def _check_size(self, byte_count: int) -> None:
        if byte_count > self._limits.request_bytes:
            raise ApiError(413, "too_large", f"the upload is over the limit of {self._limits.request_bytes / 1e6:g} MB")

    def _limit_body(self, receive: Receive) -> Receive:
        """Enforce `request_bytes` and `upload_seconds` while reading, because a chunked body declares no length."""
        byte_count = 0
        deadline = asyncio.get_running_loop().time() + self._limits.upload_seconds

        async def receive_within_limits() -> Message:
            nonlocal byte_count
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise ApiError(408, "too_slow", "the upload took too long") from None
            byte_count += len(message.get("body", b""))
            self._check_size(byte_count)
            return message

        return receive_within_limits
