import base64
import io
import json
import mimetypes
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import pytest
from image_files import MISTYPED_EXIF, RED, create_cicp_png, create_tiff, encode_image
from PIL import Image

from dressform import DressformError, Studio
from dressform.arrays import estimate_size_bytes
from dressform.benchmarks.server import benchmark_server
from dressform.catalog.worker import WorkerConfig
from dressform.datasets.listings import read_listing
from dressform.demo.garments import draw_other_garments
from dressform.imaging.writing import SYNTHETIC_XMP, encode_output_image
from dressform.web import server
from dressform.web.app import create_app
from dressform.web.errors import ApiError
from dressform.web.guard import parse_origin
from dressform.web.samples import Collection, create_shop_samples
from dressform.web.server import format_urls, print_qr_code, resolve_token
from dressform.web.service import encode_result_image

TOKEN = "a-token-for-these-tests"
SHOP_ORIGIN = "https://shop.example"


def create_client(url):
    return httpx.Client(base_url=url.partition("#")[0], trust_env=False, timeout=60)


@pytest.fixture(scope="module")
def open_client(serve_api):
    @contextmanager
    def open_client(**options):
        with serve_api(**options) as (url, service), create_client(url) as client:
            client.service = service
            yield client

    return open_client


@pytest.fixture(scope="module")
def client(open_client):
    with open_client(shop=True) as client:
        yield client


@pytest.fixture(scope="module")
def photos(person_image, garment_images):
    return {"person": encode_png(person_image), "garment": encode_png(garment_images["t-shirt"])}


def encode_png(pixels):
    return encode_output_image(Image.fromarray(pixels), ".png")


def parse_error(response):
    assert response.json()["message"].endswith(".")
    return response.status_code, response.json()["code"], response.json()["field"]


def prepare_photos(client, photos):
    person = client.post("v1/people", files={"person": photos["person"]})
    garment = client.post("v1/garments", files={"garment": photos["garment"]})
    return {"person_id": person.json()["id"], "garment_id": garment.json()["id"]}


def open_connection(client):
    return socket.create_connection((client.base_url.host, client.base_url.port), timeout=30)


@pytest.mark.parametrize("model", ["default", "cp-vton", "multi-warp"])
def test_uploads_and_ids_return_the_same_bytes_as_the_python_api(client, photos, model):
    expected = encode_output_image(Studio(model).try_on(*photos.values()).image, ".jpg")
    uploaded = client.post("v1/try-on", files=photos, data={"model": model})
    prepared = client.post("v1/try-on", data=prepare_photos(client, photos) | {"model": model})
    assert uploaded.content == prepared.content == expected
    assert (uploaded.headers["content-type"], uploaded.headers["cache-control"]) == ("image/jpeg", "no-store")


def test_length_matches_the_python_api_and_stays_with_a_prepared_garment(client, photos, studio, garment_images):
    garment = encode_png(garment_images["t-shirt"])
    expected = encode_output_image(
        studio.try_on(photos["person"], studio.garment(garment, length="waist")).image, ".jpg"
    )
    prepared = client.post("v1/garments", files={"garment": garment}, data={"length": "waist"}).json()
    assert prepared["length"] == "waist"
    person_files = {"person": photos["person"]}
    assert client.post("v1/try-on", files=person_files, data={"garment_id": prepared["id"]}).content == expected
    files = person_files | {"garment": garment}
    assert client.post("v1/try-on", files=files, data={"length": "waist"}).content == expected
    for lengths, code in ((["floor"], "bad_outfit"), (["long"], "invalid_request"), (["hip"] * 2, "invalid_request")):
        error = client.post("v1/try-on", files=files, data={"length": lengths}).json()
        assert (error["code"], error["field"]) == (code, "length")


def test_outfit_matches_the_python_api_as_a_form_and_as_json(client, photos, studio):
    drawings, categories = draw_other_garments(), {"Jacket": "outerwear", "Skirt": "bottom"}
    garments = [studio.garment(drawings[name], category=category) for name, category in categories.items()]
    expected = studio.try_on(photos["person"], *garments, tuck=True)
    jacket, skirt = (encode_png(drawings[name]) for name in categories)
    options = {"category": list(categories.values()), "tuck": True}
    files = [("person", photos["person"]), ("garment", jacket), ("garment", skirt)]
    encoded_photos = {
        "person": f"data:image/png;base64,{base64.b64encode(photos['person']).decode()}",
        "garment": [base64.b64encode(jacket).decode(), base64.encodebytes(skirt).decode()],  # with line breaks
        "mask": None,
    }
    for body in ({"files": files, "data": options}, {"json": encoded_photos | options}):
        response = client.post("v1/try-on", **body)
        assert response.content == encode_output_image(expected.image, ".jpg")
        assert float(response.headers["dressform-confidence"]) == round(expected.confidence, 2)


def test_every_route_with_a_body_accepts_json(client, photos):
    person, garment = (base64.b64encode(content).decode() for content in photos.values())
    ids = {
        "person_id": client.post("v1/people", json={"person": person}).json()["id"],
        "garment_id": client.post("v1/garments", json={"garment": garment}).json()["id"],
    }
    preview = client.post("v1/try-on", json=ids | {"longest_side": 64, "tuck": False})
    assert Image.open(io.BytesIO(preview.content)).size == (48, 64)
    assert client.post("v1/match", json=ids).json() == client.post("v1/match", data=ids).json()
    assert client.post("v1/match", json=ids).json()[0]["index"] == 0


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"person": "https://shop.example/me.jpg"}, (422, "invalid_request", "person")),
        ({"person": "é"}, (422, "invalid_request", "person")),
        ({"person": ["AAAA", "AAAA"]}, (422, "invalid_request", "person")),
        ({"garment": [7]}, (422, "invalid_request", "garment")),
        ({"person": "AAAA"}, (422, "bad_photo", "person")),
        ({"longest_side": [64]}, (422, "invalid_request", "longest_side")),
        ({"fromat": "png"}, (422, "invalid_request", "fromat")),
        ({"garment_id": ["a"] * 1001}, (400, "bad_request", None)),
        ([], (400, "bad_request", None)),
        ("{", (400, "bad_request", None)),
    ],
)
def test_invalid_json_has_an_error_code_and_field(client, body, expected):
    content = body if isinstance(body, str) else json.dumps(body)
    response = client.post("v1/try-on", content=content, headers={"content-type": "application/json; charset=utf-8"})
    assert parse_error(response) == expected


def test_only_try_ons_are_marked_as_synthetic(client, photos):
    ids = prepare_photos(client, photos)
    for path in (
        f"people/{ids['person_id']}/photo",
        f"people/{ids['person_id']}/mask",
        f"garments/{ids['garment_id']}/thumbnail",
        "samples/people/0/thumbnail",
    ):
        assert "xmp" not in Image.open(io.BytesIO(client.get(f"v1/{path}").content)).info
    preview = client.post("v1/try-on", data=ids | {"longest_side": 64})
    assert Image.open(io.BytesIO(preview.content)).info["xmp"] == SYNTHETIC_XMP.encode()


def test_unconfined_mask_lets_sleeves_cover_the_arms(client, photos, garment_images, person_image):
    person_id = prepare_photos(client, photos)["person_id"]
    mask = client.get(f"v1/people/{person_id}/mask").content
    files = {"mask": mask, "garment": encode_png(garment_images["long-sleeved"])}
    is_outside = np.asarray(Image.open(io.BytesIO(mask))) == 0

    def count_changes_outside(confine):
        fields = {"person_id": person_id, "format": "png", "confine": confine}
        response = client.post("v1/try-on", files=files, data=fields)
        return (np.asarray(Image.open(io.BytesIO(response.content))) != person_image).any(axis=2)[is_outside].sum()

    assert count_changes_outside(confine=True) == 0
    assert count_changes_outside(confine=False) > 5000


def test_matching_ranks_uploads_and_shop_people(client, split_directory):
    files = [("person", (split_directory / f"image/{name}.jpg").read_bytes()) for name in ("tank", "long-sleeved")]
    files.append(("garment", (split_directory / "cloth/long-sleeved.png").read_bytes()))
    assert [match["index"] for match in client.post("v1/match", files=files).json()] == [1, 0]
    person_names = [sample["name"] for sample in client.get("v1/samples/people").json()]
    for product in client.get("v1/samples/products").json():
        best_match = product["matches"][0]
        assert person_names[best_match["index"]] == best_match["name"] == product["name"]


def test_samples_with_the_same_file_name_get_different_names(tmp_path, photos):
    for name in ("anna", "bea"):
        (tmp_path / name).mkdir()
        Image.open(io.BytesIO(photos["person"])).save(tmp_path / name / "front.jpg")
    samples, _ = create_shop_samples([], read_listing(tmp_path), WorkerConfig(tmp_path))
    assert [sample.name for sample in samples[Collection.PEOPLE]] == ["front", "front (2)"]


def test_each_invalid_request_has_an_error_code_and_field(client, photos):
    def get_error(data=None, **replacements):
        files = {field: content for field, content in (photos | replacements).items() if content}
        return parse_error(client.post("v1/try-on", files=files, data=data))

    assert get_error(person=b"not an image") == (422, "bad_photo", "person")
    assert get_error(person=photos["garment"]) == (422, "no_person", "person")
    assert get_error(garment=encode_png(np.full((99, 99), 255, np.uint8))) == (422, "no_garment", "garment")
    assert get_error(mask=encode_png(np.zeros((64, 64), np.uint8))) == (422, "bad_photo", "mask")
    assert get_error(person=None) == (422, "invalid_request", "person")
    assert get_error({"person": "photos/me.jpg"}, person=None) == (422, "invalid_request", "person")
    assert get_error({"person_id": "unknown"}, person=None) == (404, "unknown_id", "person_id")
    assert get_error({"model": "./some/directory"}) == (422, "invalid_request", "model")
    assert get_error({"fromat": "png"}) == (422, "invalid_request", "fromat")
    assert get_error({"garment_id": prepare_photos(client, photos)["garment_id"]}) == (422, "bad_outfit", "garment")
    assert parse_error(client.get("v1/nothing")) == (404, "not_found", None)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP"])
def test_rotated_upload_with_mistyped_exif_is_accepted(client, photos, person_image, file_format):
    content = encode_image(Image.fromarray(np.rot90(person_image)), file_format, exif=b"Exif\0\0" + MISTYPED_EXIF)
    response = client.post("v1/try-on", files=photos | {"person": content})
    assert response.status_code == 200
    assert Image.open(io.BytesIO(response.content)).size == person_image.shape[1::-1]


@pytest.mark.parametrize("field", ["person", "garment", "mask"])
def test_unsupported_samples_are_rejected_with_the_cause(client, photos, field):
    files = {"PQ": create_cicp_png(RED, 9, 16), "floating-point": create_tiff(np.ones((48, 64, 3), np.float32), 2)}
    for cause, content in files.items():
        response = client.post("v1/try-on", files=photos | {field: content})
        assert parse_error(response) == (422, "bad_photo", field)
        assert cause in response.json()["message"]


def test_result_too_large_for_its_format_is_rejected():
    with pytest.raises(ApiError, match=r"422.*too large for webp"):
        encode_result_image(Image.new("RGB", (16_384, 32)), "webp")


def test_prepared_photos_are_evicted_deleted_and_expired(open_client, photos, studio):
    pair_bytes = sum(map(estimate_size_bytes, (studio.person(photos["person"]), studio.garment(photos["garment"]))))
    with open_client(prepared_bytes=round(1.2 * pair_bytes), prepared_seconds=2) as client:
        first, second = prepare_photos(client, photos), prepare_photos(client, photos)
        assert client.post("v1/try-on", data=second).status_code == 200
        assert client.get(f"v1/people/{first['person_id']}/photo").status_code == 404
        assert client.delete(f"v1/people/{second['garment_id']}").status_code == 404
        assert client.delete(f"v1/people/{second['person_id']}").status_code == 204
        assert parse_error(client.post("v1/try-on", data=second)) == (404, "unknown_id", "person_id")
        entries = vars(client.service.store._entries)["_Cache__data"]  # reading the cache itself would evict them
        assert second["garment_id"] in entries
        deadline = time.monotonic() + 30
        while entries and time.monotonic() < deadline:
            time.sleep(0.1)
        assert not entries


def test_without_a_token_only_same_origin_loopback_requests_are_served(client):
    own_origin = str(client.base_url).rstrip("/")
    assert client.get("v1/info", headers={"origin": own_origin, "sec-fetch-site": "same-origin"}).status_code == 200
    for headers in (
        {"host": "shop.example"},
        {"origin": SHOP_ORIGIN},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
    ):
        response = client.get("v1/info", headers=headers)
        assert parse_error(response) == (403, "forbidden", None)
        assert "access-control-allow-origin" not in response.headers


def test_allowed_origin_needs_the_token_and_does_not_admit_others(client, host_app):
    with host_app(create_app(client.service, None, [SHOP_ORIGIN])) as url, create_client(url) as shop_client:
        response = shop_client.get("v1/info", headers={"origin": SHOP_ORIGIN, "sec-fetch-site": "cross-site"})
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, SHOP_ORIGIN)
        for headers in ({"origin": f"{SHOP_ORIGIN}.example"}, {"origin": SHOP_ORIGIN, "host": "shop.example"}):
            assert parse_error(shop_client.get("v1/info", headers=headers)) == (403, "forbidden", None)
    with host_app(create_app(client.service, TOKEN, [SHOP_ORIGIN])) as url, create_client(url) as shop_client:
        response = shop_client.get("v1/info", headers={"origin": SHOP_ORIGIN})
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (401, SHOP_ORIGIN)


def test_allow_origin_option_is_normalized_or_rejected(run_cli, monkeypatch, capsys):
    origins = []
    monkeypatch.setattr("dressform.web.app.create_app", lambda service, token, allowed: origins.append(allowed))
    monkeypatch.setattr(server, "run_server", lambda *arguments: None)
    options = "--allow-origin", "HTTPS://Shop.example:443/", "--allow-origin", "http://localhost:3000"
    assert run_cli("serve", "--port", 0, *options) == 0
    assert origins == [[SHOP_ORIGIN, "http://localhost:3000"]]
    assert run_cli("serve", "--port", 0, "--allow-origin", "shop.example") == 1
    assert "such as https://shop.example" in capsys.readouterr().err
    for text in ("*", "null", "", "https://*.example", f"{SHOP_ORIGIN}/products", "https://me@shop.example"):
        with pytest.raises(DressformError, match="an origin is"):
            parse_origin(text)


def test_non_loopback_host_gets_a_token_that_the_api_requires(open_client):
    assert [resolve_token(host, None) for host in ("127.0.0.1", "localhost", "::1")] == [None] * 3
    assert all(len(resolve_token(host, None)) >= 32 for host in ("0.0.0.0", "", "192.0.2.7", "shop.example"))
    assert format_urls("192.0.2.7", 80, TOKEN) == [f"http://192.0.2.7:80/#token={TOKEN}"]
    with pytest.raises(DressformError, match="at least 16"):
        resolve_token("0.0.0.0", "")
    with open_client(token=TOKEN) as client:
        for headers in ({}, {"authorization": f"Bearer {TOKEN}x"}):
            assert parse_error(client.get("v1/info", headers=headers)) == (401, "unauthorized", None)
        assert client.get("v1/info", headers={"authorization": f"Bearer {TOKEN}"}).status_code == 200
        assert client.get("healthz").json() == {"status": "ok"}


@pytest.mark.parametrize(("encoding", "expected_text"), [("cp1252", "\x1b[7m"), ("cp437", "█"), ("utf-8", "█")])
def test_qr_code_is_printed_in_the_console_encoding(monkeypatch, encoding, expected_text):
    stdout = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stdout)
    print_qr_code(f"{SHOP_ORIGIN}/#token={TOKEN}")
    assert expected_text in stdout.buffer.getvalue().decode(encoding)


def test_static_media_types_ignore_the_system_registry(open_client):
    expected_types = {
        "static/app.js": "text/javascript",
        "static/app.css": "text/css",
        "static/icon.svg": "image/svg+xml",
        "static-offline-docs/swagger-ui-bundle.js": "text/javascript",
        "": "text/html",
    }
    for suffix in (".js", ".css", ".svg", ".html"):
        mimetypes.add_type("text/plain", suffix)  # the table that Windows' registry is read into
    with open_client() as client:
        actual_types = {path: client.get(path).headers["content-type"].partition(";")[0] for path in expected_types}
    assert actual_types == expected_types


def test_uploads_past_the_limits_are_rejected_early(open_client, photos):
    with open_client(request_bytes=1_000_000, photo_pixels=500_000, upload_seconds=0.5) as client:
        image_header = photos["person"][:2000]
        for body in (
            {"files": {"person": image_header}},
            {"json": {"person": base64.b64encode(image_header).decode()}},
        ):
            assert parse_error(client.post("v1/people", **body)) == (413, "too_large", "person")

        def get_status(header, body=b"", content_type="multipart/form-data; boundary=b"):
            lines = ["POST /v1/people HTTP/1.1", "Host: localhost", f"Content-Type: {content_type}", header, "", ""]
            with open_connection(client) as connection:
                connection.sendall("\r\n".join(lines).encode() + body)
                return int(connection.recv(12).split()[1])

        part = b'--b\r\nContent-Disposition: form-data; name="person"; filename="a"\r\n\r\n' + bytes(1_000_000)
        chunk = b"%x\r\n%b\r\n" % (len(part), part)
        assert get_status("Content-Length: 1000001") == 413
        assert get_status("Transfer-Encoding: chunked", chunk) == 413
        assert get_status("Transfer-Encoding: chunked", chunk, "application/json") == 413
        assert get_status("Content-Length: 1000") == 408


@pytest.mark.parametrize(
    ("prefix", "trickled_byte"),
    [
        (b"", b""),
        (b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nX: ", b"x"),
        (b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\nGET /healthz HTTP/1.1\r\nX: ", b"x"),
        (b"POST /v1/people HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999\r\n\r\n", b"x"),
    ],
    ids=["silent", "unfinished headers", "unfinished second request", "rejected body"],
)
def test_stalled_connection_is_closed(client, monkeypatch, prefix, trickled_byte):
    monkeypatch.setattr(server, "STALL_TIMEOUT_SECONDS", 0.2)

    def is_closed(connection):
        try:
            connection.sendall(trickled_byte)
            with suppress(TimeoutError):
                return connection.recv(4096) == b""
        except ConnectionError:
            return True
        return False

    with open_connection(client) as connection:
        connection.sendall(prefix)
        connection.settimeout(0.05)
        assert any(is_closed(connection) for _ in range(400))


def test_request_in_progress_outlasts_the_stall_timeout(client, monkeypatch):
    monkeypatch.setattr(server, "STALL_TIMEOUT_SECONDS", 1)

    def generate_body():
        yield b"{"
        time.sleep(1.5)
        yield b"}"

    with create_client(str(client.base_url)) as new_client:
        response = new_client.post("v1/people", content=generate_body(), headers={"content-type": "application/json"})
    assert parse_error(response) == (422, "invalid_request", "person")


def test_large_upload_is_not_spooled_to_disk(client, person_image, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    Image.fromarray(person_image).save(bitmap := io.BytesIO(), "BMP")
    assert len(bitmap.getvalue()) > 2_000_000
    assert client.post("v1/people", files={"person": bitmap.getvalue()}).status_code == 201


def test_overload_returns_503_instead_of_queueing(open_client, photos, monkeypatch):
    has_started, may_finish, original_try_on = threading.Event(), threading.Event(), Studio.try_on

    def block_try_on(*arguments, **options):
        has_started.set()
        may_finish.wait(60)
        return original_try_on(*arguments, **options)

    monkeypatch.setattr(Studio, "try_on", block_try_on)
    with open_client(workers=1, requests_per_worker=1) as client, ThreadPoolExecutor(1) as thread_pool:
        first = thread_pool.submit(client.post, "v1/try-on", files=photos)
        has_started.wait(60)
        second, health = client.post("v1/try-on", files=photos), client.get("healthz")
        may_finish.set()
        assert (parse_error(second), second.headers["retry-after"]) == ((503, "busy", None), "1")
        assert health.status_code == first.result().status_code == 200


def test_serve_command_returns_each_concurrent_client_its_own_result(person_image, garment_images):
    *timings, load_timing = benchmark_server(
        person_image, garment_images["t-shirt"], "default", "cpu", 0, load_seconds=2, sizes=((192, 256),)
    )
    assert all(timing.peer_milliseconds > 0 for timing in timings)
    assert " 0 wrong" in load_timing.remark
    assert load_timing.remark.endswith(" 0 errors")
    assert "; 0 right" not in load_timing.remark
    assert load_timing.megabytes < 1000


def test_api_conforms_to_its_schema(client, tmp_path):
    # Random bytes satisfy the schema but are not an image, and the schema cannot express "a photo or an id".
    (tmp_path / "schemathesis.toml").write_text(
        '[checks.positive_data_acceptance]\nexpected-statuses = ["2xx", "404", "422"]\n'
    )
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{client.base_url}openapi.json"]
    command += ["--checks", "all", "--max-examples", "15", "--generation-deterministic"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout[-6000:]
