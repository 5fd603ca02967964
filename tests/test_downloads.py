"""`--download`, against a server that each test starts on loopback."""

import io
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from PIL import Image
from store_exports import read_rows

from dressform.datasets import downloads
from dressform.datasets.image_urls import ImageResolver


class ImageHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.partition("?")[0].strip("/")
        self.server.request_counts[name] += 1
        content = self.server.content
        status, headers, body = {
            "missing": (404, {}, b""),
            "unavailable": (503, {}, b""),
            "flaky": (429 if self.server.request_counts[name] == 1 else 200, {}, content),
            "moved": (302, {"Location": "/é a.png"}, b""),
            "loop": (302, {"Location": "/loop"}, b""),
            "other-scheme": (302, {"Location": f"ftp://127.0.0.1:{self.server.server_port}/a"}, b""),
            "page": (200, {}, b"<html>"),
            "truncated": (200, {"Content-Length": len(content) + 1}, content),
            "declared-large": (200, {"Content-Length": 10**12}, b""),
            "large": (200, {}, bytes(downloads.MAX_DOWNLOAD_BYTES + 1)),
        }.get(name, (200, {}, content))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)
            while name == "endless" and not threading.Event().wait(0.02):
                self.wfile.write(b"0")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch, garment_images):
    monkeypatch.setattr(downloads, "RETRY_DELAYS_SECONDS", (0, 0))
    monkeypatch.setattr(downloads, "MAX_DOWNLOAD_BYTES", 200_000)
    Image.fromarray(garment_images["tank"]).reduce(2).save(file := io.BytesIO(), "JPEG")
    with ThreadingHTTPServer(("127.0.0.1", 0), ImageHandler) as server:
        server.content, server.request_counts = file.getvalue(), Counter()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def download_image(url, directory, allow_private_addresses=True):
    resolver = ImageResolver(None, directory, allow_private_addresses)
    path = resolver.resolve_cell(Path(), url)
    return path, resolver.complete_files().get(path)


@pytest.mark.parametrize(("name", "request_count"), [("a.jpg?v=1", 1), ("flaky", 2), ("moved", 2)])
def test_download_is_cached(server, tmp_path, name, request_count):
    for _ in range(2):
        path, error_message = download_image(f"{server.url}/{name}", tmp_path)
        assert (error_message, path.read_bytes()) == (None, server.content)
    assert server.request_counts.total() == request_count


@pytest.mark.parametrize(
    ("name", "message", "request_count"),
    [
        ("missing", "HTTP 404", 1),
        ("unavailable", "HTTP 503", 3),
        ("loop", "more than 5 redirects", 6),
        ("other-scheme", "expected an http or https URL", 1),
        ("page", "not a JPEG", 1),
        ("truncated", "1 bytes remaining", 3),
        ("declared-large", "larger than the limit", 1),
        ("large", "larger than the limit", 1),
    ],
)
def test_failed_download_is_bounded_and_not_cached(server, tmp_path, name, message, request_count):
    path, error_message = download_image(f"{server.url}/{name}", tmp_path)
    assert message in error_message
    assert (server.request_counts.total(), path.exists()) == (request_count, False)


def test_endless_response_times_out(server, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.2)
    assert "timed out" in download_image(f"{server.url}/endless", tmp_path)[1]


def test_private_address_is_refused_before_connecting_and_after_a_redirect(server, tmp_path, monkeypatch):
    assert "not a public address" in download_image(f"{server.url}/a.jpg", tmp_path, False)[1]
    assert not server.request_counts
    answers = iter([True, False])
    monkeypatch.setattr(downloads, "is_public_address", lambda address: next(answers))
    assert "not a public address" in download_image(f"{server.url}/moved", tmp_path, False)[1]
    assert server.request_counts == {"moved": 1}


def test_address_classification():
    """These strings are only parsed. Nothing connects to them."""
    private = "127.0.0.1 10.0.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1"
    assert not any(map(downloads.is_public_address, private.split()))
    assert all(map(downloads.is_public_address, ["11.0.0.1", "2a00::1", "64:ff9b::b00:1"]))


def test_failed_download_fails_only_its_row(run_cli, server, input_paths, tmp_path):
    rows = [f"{input_paths[0]},{server.url}/{name}" for name in ("tank.jpg?v=1", "missing")]
    (tmp_path / "pairs.csv").write_text("\n".join(["person,garment", *rows]))
    arguments = "batch", tmp_path / "pairs.csv", "--download", "-o", tmp_path / "out"
    assert run_cli(*arguments) == 1
    assert not server.request_counts
    assert run_cli(*arguments, "--allow-private-addresses") == 1
    assert [row["output"] for row in read_rows(tmp_path / "out/manifest.csv")] == ["tank__person.jpg", ""]
