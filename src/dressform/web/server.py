"""Open the listening socket, print the server's URLs, and run it."""

import asyncio
import re
import secrets
import socket
import sys

import psutil
import segno
import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from dressform.errors import DressformError
from dressform.web.guard import is_loopback

MIN_TOKEN_LENGTH = 16
STALL_TIMEOUT_SECONDS: float = 20


class StallTimeoutProtocol(H11Protocol):
    """Aborts a connection that has no request in progress for `STALL_TIMEOUT_SECONDS`, unless it is reading a response.

    Uvicorn's keep-alive timer starts only after a response, and any byte cancels it. It therefore never closes a
    connection that is silent from the start, leaves its headers unfinished, or keeps sending a rejected body.
    """

    _stall_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_stall_timer()

    def on_response_complete(self) -> None:
        self._start_stall_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_stall_timer()
        super().connection_lost(exc)

    def _cancel_stall_timer(self) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()

    def _start_stall_timer(self) -> None:
        self._cancel_stall_timer()
        unsent_bytes = self.transport.get_write_buffer_size()
        self._stall_timer = self.loop.call_later(STALL_TIMEOUT_SECONDS, self._abort_if_stalled, unsent_bytes)

    def _abort_if_stalled(self, previous_unsent_bytes: int) -> None:
        is_handling_request = self.cycle is not None and not self.cycle.response_complete
        if is_handling_request or self.transport.get_write_buffer_size() < previous_unsent_bytes:
            self._start_stall_timer()
        else:
            self.transport.abort()


def resolve_token(host: str, given: str | None) -> str | None:
    """Return the `given` token, or generate one if other machines can reach `host`."""
    if given is not None and not re.fullmatch(rf"[A-Za-z0-9._~+/=-]{{{MIN_TOKEN_LENGTH},}}", given):
        raise DressformError(f"a token needs at least {MIN_TOKEN_LENGTH} characters: letters, digits and . _ ~ + / = -")
    return given or (None if is_loopback(host) else secrets.token_urlsafe(24))


def open_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=_get_address_family(host))
    except (OSError, OverflowError, UnicodeError) as error:
        raise DressformError(f"cannot listen on {host!r}, port {port}: {getattr(error, 'strerror', error)}") from error
    # asyncio sets TCP_NODELAY only on sockets that it creates. Without it, a small response is delayed by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def format_urls(host: str, port: int, token: str | None) -> list[str]:
    """Return a URL for each address of `host`. `token` goes in the fragment, which browsers do not send."""
    hosts = [host]
    if host in ("0.0.0.0", "::"):
        addresses = [
            entry.address
            for interface in psutil.net_if_addrs().values()
            for entry in interface
            if entry.family == _get_address_family(host) and "%" not in entry.address
        ]
        hosts = sorted(addresses, key=is_loopback)
    fragment = f"#token={token}" if token else ""
    return [f"http://{f'[{name}]' if ':' in name else name}:{port}/{fragment}" for name in hosts]


def create_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=StallTimeoutProtocol,
        log_level="warning",
        access_log=False,  # its lines would contain the ids of prepared photos
        server_header=False,
        proxy_headers=False,
        ws="none",
    )
    return uvicorn.Server(config)


def print_qr_code(url: str) -> None:
    """Use block characters if standard output can encode them, else spaces with ANSI colors."""
    has_block_characters = all(block.encode(sys.stdout.encoding, "ignore") for block in "▀▄█")
    segno.make(url, micro=False).terminal(compact=has_block_characters)


def run_server(app: FastAPI, listener: socket.socket, token: str | None, title: str, hint: str) -> None:
    host, port = listener.getsockname()[:2]
    first_url, *other_urls = format_urls(host, port, token)
    print(f"{title}: {first_url}", *(f"or {url}" for url in other_urls), sep="\n")
    print(hint)
    if not is_loopback(host):
        print_qr_code(first_url)
        print("This is plain HTTP, which others on the network can read. Beyond a trusted one, put TLS in front.")
    print(end="", flush=True)
    create_server(app).run([listener])


def _get_address_family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET
