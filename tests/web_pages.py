"""Helpers for the browser tests of the fitting room and the study page."""

import base64
import io
import socket
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from dressform.web.server import create_server, format_urls, open_listener

# An image's object URL cannot be fetched under the page's content security policy, so this draws it.
ENCODE_IMAGE_SCRIPT = """async (image) => {
  await image.decode();
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [image.naturalWidth, image.naturalHeight];
  canvas.getContext("2d").drawImage(image, 0, 0);
  return canvas.toDataURL().split(",")[1];
}"""
DISPATCH_FILE_SCRIPT = """(target, [type, name, content]) => {
  const transfer = new DataTransfer();
  transfer.items.add(new File([Uint8Array.from(atob(content), (character) => character.charCodeAt(0))], name));
  const options = {bubbles: true, cancelable: true, clipboardData: transfer, dataTransfer: transfer};
  target.dispatchEvent(type === "paste" ? new ClipboardEvent(type, options) : new DragEvent(type, options));
}"""


class RestartableServer(ExitStack):
    """Serves `create_app()` from this process on one loopback port, until the context exits."""

    def __init__(self, create_app):
        super().__init__()
        self._create_app = create_app
        # This socket never listens. It reserves the port while the server is stopped.
        reservation = self.enter_context(socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        self._address = reservation.getsockname()
        (self.url,) = format_urls(*self._address, None)
        self._start_server()
        self.callback(self._stop_server)

    @contextmanager
    def simulate_outage(self):
        self._stop_server()
        try:
            yield
        finally:
            self._start_server()

    def _start_server(self):
        self._server = create_server(self._create_app())
        self._thread = threading.Thread(target=self._server.run, args=[[open_listener(*self._address)]])
        self._thread.start()

    def _stop_server(self):
        self._server.should_exit = True
        self._thread.join()


def get_button(root, name):
    return root.get_by_role("button", name=name, exact=True)


def decode_pixels(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"), float)


def compute_difference(first, second):
    return np.abs(first - second).mean()


def wait_for_result(page, outfit_name):
    """Wait until the final try-on of `outfit_name` is displayed."""
    expect(page.locator("#result[aria-busy=false] #after")).to_have_attribute("alt", f"Wearing {outfit_name}")
    expect(get_button(page, "Download")).to_be_enabled()


def read_result(page, outfit_name):
    """Return the displayed try-on of `outfit_name`, as (H, W, 3) floats from 0 to 255."""
    wait_for_result(page, outfit_name)
    return decode_pixels(base64.b64decode(page.locator("#after").evaluate(ENCODE_IMAGE_SCRIPT)))


def download_result(page):
    """Return the file's name and content."""
    with page.expect_download() as download:
        get_button(page, "Download").click()
    return download.value.suggested_filename, Path(download.value.path()).read_bytes()


def dispatch_file(page, selector, event_type, path, name=None):
    """Simulate a "drop" or a "paste" of the file at `path`."""
    arguments = [event_type, name or path.name, base64.b64encode(path.read_bytes()).decode()]
    page.locator(selector).evaluate(DISPATCH_FILE_SCRIPT, arguments)
