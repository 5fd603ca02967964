"""Download one image over HTTP or HTTPS, with limits on its size, duration, redirects, retries and destination."""

import http.client
import ipaddress
import socket
import ssl
import string
import threading
import time
from contextlib import closing, suppress
from functools import cache
from urllib.parse import quote, urljoin, urlsplit

from dressform.errors import DataError

MAX_DOWNLOAD_BYTES = 50_000_000
TIMEOUT_SECONDS = 60.0  # for one attempt, including its redirects
CONNECT_TIMEOUT_SECONDS = 10.0
MAX_REDIRECTS = 5
RETRY_DELAYS_SECONDS = (1.0, 4.0)
REDIRECT_STATUSES = (301, 302, 303, 307, 308)
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
REQUEST_HEADERS = {"User-Agent": "dressform", "Accept": "image/jpeg, image/png, image/*;q=0.8"}
NAT64_NETWORK = ipaddress.ip_network("64:ff9b::/96")


def download_file(url: str, allow_private_addresses: bool = False) -> bytes:
    """Return the body at `url`. Connection errors, timeouts and `TRANSIENT_STATUSES` are retried."""
    delays = list(RETRY_DELAYS_SECONDS)
    while True:
        try:
            return _follow_redirects(url, allow_private_addresses)
        except (ValueError, http.client.InvalidURL) as error:  # includes certificate errors
            raise DataError(f"{url!r}: cannot be downloaded: {error}") from error
        except (OSError, http.client.HTTPException) as error:
            if not delays:
                raise DataError(
                    f"{url!r}: cannot be downloaded: {' '.join(ascii(str(error))[1:-1].split())}"
                ) from error
            time.sleep(delays.pop(0))


def is_public_address(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        ip = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF) if ip in NAT64_NETWORK else ip.ipv4_mapped or ip
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or getattr(ip, "is_site_local", False))


def _follow_redirects(url: str, allow_private_addresses: bool) -> bytes:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    for _ in range(MAX_REDIRECTS + 1):
        content, location = _send_request(url, deadline, allow_private_addresses)
        if location is None:
            return content
        url = urljoin(url, location)
    raise ValueError(f"more than {MAX_REDIRECTS} redirects")


def _send_request(url: str, deadline: float, allow_private_addresses: bool) -> tuple[bytes, str | None]:
    """Return the response's body, and its Location if it is a redirect."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"expected an http or https URL, got {url!r}")
    is_secure = parts.scheme == "https"
    connection = http.client.HTTPConnection(parts.hostname, parts.port or (443 if is_secure else 80))
    connection.default_port = 443 if is_secure else 80
    connection.sock = _connect_socket(connection.host, connection.port, deadline, allow_private_addresses)
    # A socket timeout limits each read, not their sum, so a timer shuts the socket down at the deadline.
    with closing(connection), connection.sock.dup() as timer_socket:
        timer = threading.Timer(deadline - time.monotonic(), _interrupt_socket, [timer_socket])
        timer.start()
        try:
            if is_secure:
                connection.sock = _get_tls_context().wrap_socket(connection.sock, server_hostname=parts.hostname)
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            connection.request("GET", quote(target, string.punctuation), headers=REQUEST_HEADERS)
            with connection.getresponse() as response:
                return _read_response(response)
        finally:
            timer.cancel()
            if time.monotonic() >= deadline:  # an interrupted body without a length looks complete
                raise TimeoutError(f"timed out after {TIMEOUT_SECONDS:g} s")


def _read_response(response: http.client.HTTPResponse) -> tuple[bytes, str | None]:
    if response.status in REDIRECT_STATUSES and (location := response.getheader("Location")):
        return b"", location
    if response.status != 200:
        raise (ConnectionError if response.status in TRANSIENT_STATUSES else ValueError)(f"HTTP {response.status}")
    if (response.length or 0) > MAX_DOWNLOAD_BYTES or len(
        content := response.read(MAX_DOWNLOAD_BYTES + 1)
    ) > MAX_DOWNLOAD_BYTES:
        raise ValueError(f"larger than the limit of {MAX_DOWNLOAD_BYTES / 1e6:g} MB")
    if response.length:
        raise ConnectionError(f"the connection closed with {response.length} bytes remaining")
    return content, None


def _connect_socket(host: str, port: int, deadline: float, allow_private_addresses: bool) -> socket.socket:
    """Connect to an address that was checked. Resolving `host` a second time could give another."""
    addresses = [str(entry[4][0]) for entry in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    if not (allow_private_addresses or all(map(is_public_address, addresses))):
        raise ValueError(f"{host!r} is not a public address; pass --allow-private-addresses if you trust the table")
    last_error: OSError = TimeoutError(f"timed out after {TIMEOUT_SECONDS:g} s")
    for address in addresses:
        if (remaining_seconds := deadline - time.monotonic()) > 0:
            try:
                connection = socket.create_connection((address, port), min(remaining_seconds, CONNECT_TIMEOUT_SECONDS))
                connection.settimeout(TIMEOUT_SECONDS)
                return connection
            except OSError as error:
                last_error = error
    raise last_error


def _interrupt_socket(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


@cache
def _get_tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()
