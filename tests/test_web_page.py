"""The fitting room and the API's documentation, in real browsers."""

import base64
import hashlib
import json
import re
from types import SimpleNamespace
from urllib.parse import urljoin

import numpy as np
import pytest
from browsers import DESKTOP_VIEWPORT, PHONE_VIEWPORT, launch_chromium, launch_firefox, open_page
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from PIL import ExifTags, Image
from playwright.sync_api import expect
from web_pages import (
    ENCODE_IMAGE_SCRIPT,
    RestartableServer,
    compute_difference,
    decode_pixels,
    dispatch_file,
    download_result,
    get_button,
    read_result,
    wait_for_result,
)

from dressform import Studio
from dressform.demo.garments import draw_other_garments
from dressform.errors import ExposureError
from dressform.imaging.writing import encode_output_image
from dressform.web.app import create_app
from dressform.web.limits import Limits

TOKEN = "a-token-for-these-tests"
MAX_DISPLAY_ERROR = 1  # mean difference in levels between two JPEG decoders, or an image and its JPEG
READ_DATABASE_SCRIPT = """() => new Promise((resolve) => {
  indexedDB.open("dressform").onsuccess = ({target: {result: database}}) => {
    database.transaction("photos").objectStore("photos").getAll().onsuccess = ({target: {result: records}}) =>
      resolve(records.map((bytes) => [bytes.length, [...bytes.slice(0, 16)]]));
  };
})"""


@pytest.fixture(scope="module")
def shared_page():
    """One tab for all the tests, because opening a tab costs more than most of them."""
    with launch_chromium() as browser, open_page(browser, permissions=["camera"]) as page:
        yield page


@pytest.fixture(scope="module")
def server(serve_api):
    with serve_api(token=TOKEN, shop=True) as (url, service):
        yield SimpleNamespace(url=url, service=service)


@pytest.fixture
def blank_page(shared_page, server):
    """The shared tab with empty storage. Afterwards it is reset to a document that runs no scripts."""
    yield shared_page
    shared_page.unroute_all()
    shared_page.goto(urljoin(server.url, "static/icon.svg"))
    shared_page.evaluate("() => { sessionStorage.clear(); indexedDB.deleteDatabase('dressform'); }")
    shared_page.set_viewport_size(DESKTOP_VIEWPORT)


@pytest.fixture
def page(blank_page, server):
    blank_page.goto(server.url)
    return blank_page


@pytest.fixture(scope="module")
def paths(tmp_path_factory, person_image, garment_images):
    """PNG files by name: the drawn person as `me`, their upper body as `portrait`, and the drawn garments."""
    directory = tmp_path_factory.mktemp("photos")
    images = garment_images | draw_other_garments() | {"me": person_image, "portrait": person_image[:560]}
    for name, pixels in images.items():
        Image.fromarray(pixels).save(directory / f"{name}.png", compress_level=1)
    return {name: directory / f"{name}.png" for name in images}


@pytest.fixture
def restartable_server(server):
    def create_restarted_app():
        server.service.store._entries.clear()
        return create_app(server.service, None)

    with RestartableServer(create_restarted_app) as restartable_server:
        yield restartable_server


def upload_photos(page, paths, person_name, *garment_names):
    """Wait until every tile has loaded, and the first garment is worn."""
    page.locator("#person-file").set_input_files(paths[person_name])
    page.locator("#garment-files").set_input_files([paths[name] for name in garment_names])
    wait_for_result(page, garment_names[0])
    expect(page.locator("#garments [aria-busy=false]")).to_have_count(len(garment_names))


def toggle_garment(page, name):
    get_button(page.locator("#garments"), name).click()


def get_tile(page, name):
    return page.locator("#garments li").filter(has=get_button(page, name))


def test_demo_works_by_keyboard_and_each_model_has_its_own_result(page, person_image, garment_images):
    assert "token" not in page.url
    get_button(page, "or try the drawn figure").press("Enter")
    expect(page.locator("#garments .inset:visible")).to_have_count(7)
    expect(get_button(page, "T-shirt")).to_be_focused()
    for key in (*["Tab"] * 4, "Enter"):  # past the tile's remove button and two menus
        page.keyboard.press(key)
    filenames = []
    for model in ("default", "cp-vton", "multi-warp"):
        if model != "default":
            page.locator("#models :checked").press("ArrowRight")
        expected = Studio(model).try_on(person_image, garment_images["long-sleeved"]).image
        assert compute_difference(read_result(page, "Long-sleeved top"), expected) < MAX_DISPLAY_ERROR
        filenames.append(download_result(page)[0])
    assert filenames == [f"Long-sleeved top-on-Drawn figure{suffix}.jpg" for suffix in ("", "-cp-vton", "-multi-warp")]


def test_photos_are_chosen_explained_and_downloaded(page, input_paths, studio):
    with page.expect_file_chooser() as chooser:
        get_button(page, "Choose a photo").click()
    chooser.value.set_files(input_paths[0])
    dispatch_file(page, ".add-tile", "drop", input_paths[1])
    wait_for_result(page, "shirt")
    expected = studio.try_on(*input_paths)
    get_button(page, "Stages").click()
    expect(page.locator("#stages img")).to_have_js_property("naturalWidth", expected.draw_stages().width)
    page.keyboard.press("Escape")
    assert download_result(page) == ("shirt-on-person.jpg", encode_output_image(expected.image, ".jpg"))


def test_zoom_has_steps_and_is_independent_of_the_compare_slider(page, paths):
    upload_photos(page, paths, "me", "t-shirt")
    image, slider = page.locator("#after"), page.get_by_role("slider", name="Before and after")

    def drag_horizontally(locator, start_offset, distance):
        box = locator.bounding_box()
        x, y = box["x"] + box["width"] / 2 + start_offset, box["y"] + box["height"] / 2
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + distance, y, steps=2)
        page.mouse.up()

    widths = [image.bounding_box()["width"]]
    for _ in range(3):
        get_button(page, "Zoom in").click()
        widths.append(image.bounding_box()["width"])
    assert np.diff(np.log(widths)) == pytest.approx(np.log(1.5), abs=0.01)

    get_button(page, "Compare").click()
    image_x, slider_x = image.bounding_box()["x"], slider.bounding_box()["x"]
    drag_horizontally(page.locator("#viewport"), 100, 60)
    assert (image.bounding_box()["x"], slider.bounding_box()["x"]) == pytest.approx((image_x + 60, slider_x), abs=1)
    drag_horizontally(slider, 0, -80)
    expected_positions = pytest.approx((image_x + 60, slider_x - 80), abs=1)
    assert (image.bounding_box()["x"], slider.bounding_box()["x"]) == expected_positions
    assert page.locator("#before").bounding_box() == image.bounding_box()
    slider.press("End")
    expect(page.locator("#before-layer")).to_have_css("clip-path", re.compile(r"inset\(0px 0(px|%)"))
    page.locator("#viewport").dblclick()
    assert image.bounding_box()["width"] == widths[0]


def test_pasted_photos_are_classified_and_evicted_photos_are_prepared_again(page, input_paths, server):
    for path in reversed(input_paths):
        dispatch_file(page, "body", "paste", path)
    expected = read_result(page, "shirt")
    expect(page.locator("#result-error")).to_be_hidden()
    server.service.store._entries.clear()
    page.get_by_label("Multi-warp").check()
    assert compute_difference(read_result(page, "shirt"), expected) > 0
    page.get_by_label("Dressform", exact=True).check()
    assert np.array_equal(read_result(page, "shirt"), expected)


def test_errors_and_notes_name_their_photo(page, paths, input_paths):
    dispatch_file(page, "#welcome", "drop", paths["tank"])
    expect(page.locator("#result-error")).to_contain_text("The photo “tank” shows a garment and no person")
    input_paths[0].write_text("not an image")
    dispatch_file(page, ".add-tile", "drop", input_paths[0], "<b>me.jpg")
    expect(get_tile(page, "<b>me").get_by_role("alert")).to_contain_text("“<b>me” is not a JPEG, PNG")
    get_button(page, "Remove <b>me").click()
    expect(page.locator("#garments .select")).to_have_count(0)
    expect(page.locator("#result-error")).to_be_hidden()
    dispatch_file(page, ".add-tile", "drop", paths["me"])
    expect(get_tile(page, "me").locator(".note")).to_contain_text("“me” shows a person, so their top")


def test_outfit_is_built_recategorized_and_taken_off(page):
    get_button(page, "or try the drawn figure").click()
    expect(page.locator("#garments .inset:visible")).to_have_count(7)
    for name in ("Skirt", "Jacket", "Trousers"):
        get_button(page, name).click()
    untucked = read_result(page, "T-shirt + Jacket + Trousers")
    page.get_by_label("Tuck in").check()
    assert np.abs(read_result(page, "T-shirt + Jacket + Trousers") - untucked)[600:720].max() > 60
    get_button(page, "Dress").click()
    own_length = read_result(page, "Jacket + Dress")
    page.get_by_label("Length of Jacket").select_option("cropped")
    assert np.abs(read_result(page, "Dress + Jacket") - own_length)[640:720].max() > 60
    page.get_by_label("Length of Dress").select_option("waist")
    expect(get_tile(page, "Dress").get_by_role("alert")).to_contain_text("expected one of thigh")
    page.get_by_label("Length of Dress").select_option("")
    wait_for_result(page, "Jacket + Dress")
    page.get_by_label("Type of Jacket").select_option("top")
    wait_for_result(page, "Jacket")
    get_button(page, "Jacket").click()
    expect(page.get_by_alt_text("Your photo")).to_be_visible()
    expect(page.locator("#garments [aria-pressed=true]")).to_have_count(0)
    expect(get_button(page, "Download")).to_be_disabled()


def test_unwearable_garment_leaves_the_outfit_on_and_explains_why_on_a_phone(page, paths):
    page.set_viewport_size(PHONE_VIEWPORT)
    upload_photos(page, paths, "portrait", "t-shirt", "Trousers")
    expected = read_result(page, "t-shirt")
    page.get_by_label("Type of Trousers").select_option("dress")  # a dress would displace the top
    expect(get_tile(page, "Trousers").get_by_role("alert")).to_contain_text(
        "The photo of the person shows nothing below"
    )
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    toggle_garment(page, "Trousers")
    expect(page.locator("#result-error")).to_contain_text("“Trousers” cannot be worn. The photo of the person shows")
    expect(page.locator("#result-error")).to_be_in_viewport(ratio=1)
    assert np.array_equal(read_result(page, "t-shirt"), expected)
    toggle_garment(page, "t-shirt")
    expect(page.locator("#result-error")).to_be_hidden()


def test_garment_that_fails_only_in_an_outfit_is_left_out(page, paths, monkeypatch):
    original_try_on = Studio.try_on

    def reject_outfits(studio, person, garment, *other_garments, **options):
        if other_garments:
            raise ExposureError("the garment photo: this garment would leave the chest bare in the person photo")
        return original_try_on(studio, person, garment, **options)

    monkeypatch.setattr(Studio, "try_on", reject_outfits)
    upload_photos(page, paths, "me", "t-shirt", "Trousers")
    toggle_garment(page, "Trousers")
    expect(page.locator("#result-error")).to_contain_text("“Trousers”: this garment would leave the chest bare")
    wait_for_result(page, "t-shirt")


def test_new_photo_removes_the_person_everywhere(page, paths, server):
    server.service.store._entries.clear()
    upload_photos(page, paths, "me", "t-shirt")
    thumbnail_url = page.locator("#garments .inset").get_attribute("src")
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        get_button(page, "New photo").click()
    expect(get_button(page, "Choose a photo")).to_be_focused()
    expect(page.locator(".error:visible")).to_have_count(0)
    expect(page.locator("#garments .image")).to_have_attribute("src", thumbnail_url)
    expect(page.locator("#result img[src]")).to_have_count(0)
    assert [type(prepared).__name__ for prepared, _ in server.service.store._entries.values()] == ["Garment"]
    page.reload()
    expect(page.locator("#garments .image[src]")).to_have_count(1)
    expect(get_button(page, "Choose a photo")).to_be_visible()


def test_download_is_the_displayed_image_across_an_outage(blank_page, paths, restartable_server):
    page = blank_page
    page.goto(restartable_server.url)
    upload_photos(page, paths, "me", "t-shirt", "tank", "Trousers")
    toggle_garment(page, "Trousers")
    before_outage = read_result(page, "t-shirt + Trousers")
    with restartable_server.simulate_outage():
        toggle_garment(page, "tank")
        expect(page.locator("#connection-error")).to_contain_text("cannot be reached")
        expect(get_button(page, "Download")).to_be_disabled()
    displayed = read_result(page, "Trousers + tank")
    filename, content = download_result(page)
    assert filename == "Trousers+tank-on-me.jpg"
    assert compute_difference(decode_pixels(content), displayed) < MAX_DISPLAY_ERROR
    assert compute_difference(before_outage, displayed) > MAX_DISPLAY_ERROR
    expect(page.locator(".error:visible")).to_have_count(0)


def test_changes_during_an_outage_are_applied_after_it(blank_page, paths, restartable_server):
    page = blank_page
    page.goto(restartable_server.url)
    upload_photos(page, paths, "me", "t-shirt")
    with restartable_server.simulate_outage():
        page.locator("#garment-files").set_input_files(paths["long-sleeved"])
        page.get_by_label("Multi-warp").check()
        get_button(page.locator("#people"), "tank").click()
        expect(page.locator("#connection-error")).to_be_in_viewport()
        expect(get_button(page, "Download")).to_be_disabled()
    wait_for_result(page, "long-sleeved")
    assert download_result(page)[0] == "long-sleeved-on-tank-multi-warp.jpg"
    expect(page.locator(".error:visible")).to_have_count(0)


def test_click_retries_after_a_server_error(page, paths):
    upload_photos(page, paths, "me", "t-shirt")
    page.route("**/v1/try-on", lambda route: route.fulfill(status=500, body="Internal Server Error"))
    page.locator("#garment-files").set_input_files(paths["tank"])
    expect(page.locator("#result-error")).to_have_text("The server failed with status 500.")
    page.unroute("**/v1/try-on")
    toggle_garment(page, "tank")
    wait_for_result(page, "tank")
    expect(page.locator(".error:visible")).to_have_count(0)


def test_edited_mask_and_outfit_survive_a_reload_in_this_tab_only(page, paths, person_image, server):
    upload_photos(page, paths, "me", "t-shirt")
    erased_region = np.s_[545:565, 374:394]
    assert np.abs(read_result(page, "t-shirt") - person_image)[erased_region].mean() > 30
    get_button(page, "Fix mask").click()
    expect(get_button(page, "Apply")).to_be_enabled()
    page.get_by_label("Erase").check()
    page.get_by_label("Size").fill("12")
    box = page.locator("#mask-editor canvas").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] * 555 / 1024)
    get_button(page, "Apply").click()
    expect(page.locator("#mask-editor")).to_be_hidden()
    expected = read_result(page, "t-shirt")
    assert np.abs(expected - person_image)[erased_region].mean() < 3

    records = page.evaluate(READ_DATABASE_SCRIPT)
    assert len(records) == 3
    assert paths["me"].stat().st_size in [size for size, _ in records]
    assert not any(bytes(header).startswith(b"\x89PNG") for _, header in records)
    page.reload()
    assert np.array_equal(read_result(page, "t-shirt"), expected)

    other_tab = page.context.new_page()
    other_tab.goto(server.url)
    expect(other_tab.get_by_label("Multi-warp")).to_be_visible()
    expect(other_tab.locator("#garments .select")).to_have_count(0)
    expect(get_button(other_tab, "Choose a photo")).to_be_visible()
    other_tab.close()


def test_reload_asks_first_and_names_the_photo_if_storage_is_full(page, paths):
    page.evaluate("() => { IDBObjectStore.prototype.put = () => { throw new DOMException('', 'QuotaExceededError') } }")
    page.locator("#garment-files").set_input_files(paths["tank"])
    toggle_garment(page, "tank")  # browsers ask only after the user has interacted with the page
    dialog_types = []
    page.once("dialog", lambda dialog: (dialog_types.append(dialog.type), dialog.accept()))
    page.reload()
    expect(page.locator("#result-error")).to_contain_text("The browser did not keep “tank”")
    assert dialog_types == ["beforeunload"]


def test_cipher_matches_chacha20(page):
    keystream = page.evaluate("""async () => {
      const {applyKeystream} = await import("./static/cipher.js");
      return [...applyKeystream(new Uint8Array(1001), new Int32Array(Uint8Array.from(Array(32).keys()).buffer))];
    }""")
    # The digest of OpenSSL's first 1001 keystream bytes, for the key 00 01 ... 1f and a zero nonce and counter.
    expected_digest = "4820dfb9c2d1731a667814eec0e34615bd97cddd3415087f3a21414062c90161"
    assert hashlib.sha256(bytes(keystream)).hexdigest() == expected_digest


def test_photos_over_the_limits_are_shrunk_upright_and_keep_their_alpha(
    page, server, person_image, garment_images, tmp_path, monkeypatch
):
    monkeypatch.setattr(server.service, "limits", Limits(photo_pixels=200_000))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(person_image)).save(tmp_path / "me.jpg", exif=exif)
    garment = garment_images["tank"]
    alpha = np.uint8(255) * (np.abs(garment - garment[0, 0].astype(int)).max(axis=2) > 12)
    Image.fromarray(np.dstack([garment, alpha])).save(tmp_path / "tank.png")
    server.service.store._entries.clear()
    upload_photos(page, {"me": tmp_path / "me.jpg", "tank": tmp_path / "tank.png"}, "me", "tank")
    assert read_result(page, "tank").shape == (516, 387, 3)
    expect(page.locator("#result-note")).to_contain_text("The photo of the person was shrunk to 387")
    prepared = {type(prepared).__name__: prepared for prepared, _ in server.service.store._entries.values()}
    assert prepared["Garment"].segmented.photo.alpha[0, 0] == 0


def test_camera_takes_a_photo(page):
    get_button(page, "Take a photo").click()
    get_button(page, "Take the photo").click()
    expect(page.locator("#result-error")).to_contain_text("no person")  # the fake camera shows a test pattern


@pytest.mark.parametrize("viewport", [PHONE_VIEWPORT, DESKTOP_VIEWPORT], ids=["phone", "desktop"])
def test_best_model_wears_the_product_that_it_was_matched_for(page, viewport):
    page.set_viewport_size(viewport)
    for name in ("t-shirt", "tank"):
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        get_button(page.locator("#products"), name).click()
        wait_for_result(page, name)
        for selector in ("#stage", "#matches"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
    expect(page.get_by_role("heading", name="Best models for tank")).to_be_visible()
    expect(page.locator("#matches .image[src]")).to_have_count(3)
    first_filename, first_content = download_result(page)
    toggle_garment(page, "t-shirt")
    wait_for_result(page, "t-shirt")

    held_routes = []
    page.route("**/v1/samples/people/*", lambda route: held_routes.append(route), times=1)
    with page.expect_request("**/v1/samples/people/*"):
        page.locator("#matches .select[title^=long-sleeved]").click()
    expect(get_button(page, "Download")).to_be_disabled()
    while not held_routes:
        page.wait_for_timeout(10)
    held_routes[0].continue_()
    wait_for_result(page, "tank")
    filename, content = download_result(page)
    assert (first_filename, filename) == ("tank-on-t-shirt.jpg", "tank-on-long-sleeved.jpg")
    assert content != first_content
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]


def test_docs_prefill_only_valid_values(blank_page, paths, server, host_app):
    page = blank_page
    photo_paths = {"person": paths["me"], "garment": paths["t-shirt"]}
    # Swagger UI is slow. These routes include every form field and path parameter of the others, except ids.
    photo_fields = {"/v1/try-on": photo_paths, "/v1/match": photo_paths, "/v1/samples/{collection}/{index}": {}}
    with host_app(create_app(server.service, None)) as url:
        page.goto(url)
        page.get_by_role("link", name="API").click()
        for path, fields in photo_fields.items():
            operation = page.locator(".opblock").filter(has=page.locator(f'[data-path="{path}"]'))
            operation.locator(".opblock-summary-control").click()
            operation.locator(".try-out__btn").click()
            for field in fields:
                operation.locator(f"[data-property-name={field}] [type=file]").set_input_files(photo_paths[field])
            with page.expect_response(re.compile("/v1/")) as response:
                operation.locator(".execute").click()
            assert response.value.ok, response.value.text()
            if path == "/v1/try-on":
                expect(operation.locator("img[src^=blob]")).to_have_js_property("naturalWidth", 768)
            operation.locator(".opblock-summary-control").click()


def test_page_of_an_allowed_origin_calls_the_api_with_json(blank_page, paths, server, host_app):
    page = blank_page
    script = """async ([url, token, body]) => {
      const headers = {"Authorization": `Bearer ${token}`, "Content-Type": "application/json"};
      const response = await fetch(`${url}v1/try-on`, {method: "POST", headers, body}).catch(() => null);
      const image = response && (await createImageBitmap(await response.blob()));
      return image && [image.width, response.headers.get("Dressform-Notes")];
    }"""
    photos = {"person": paths["me"], "garment": paths["tank"]}
    body = json.dumps({field: base64.b64encode(path.read_bytes()).decode() for field, path in photos.items()})
    shop_app = FastAPI()
    shop_app.add_api_route("/", lambda: HTMLResponse("<title>A shop</title>"))
    with host_app(shop_app) as shop_url, host_app(create_app(server.service, TOKEN, [shop_url.rstrip("/")])) as url:
        page.goto(shop_url)
        assert page.evaluate(script, [url, TOKEN, body]) == [768, "[]"]
        assert page.evaluate(script, [server.url.partition("#")[0], TOKEN, body]) is None


def test_main_flow_in_firefox(paths, studio, restartable_server, tmp_path):
    def read_displayed_result(outfit_name):
        image = firefox.find_element(f"#result[aria-busy=false] #after[alt='Wearing {outfit_name}']")
        encoded_image = firefox.evaluate_script(f"return ({ENCODE_IMAGE_SCRIPT})(arguments[0])", image)
        return decode_pixels(base64.b64decode(encoded_image))

    expected = studio.try_on(paths["me"], paths["t-shirt"], paths["Trousers"]).image
    with launch_firefox(tmp_path) as firefox:
        firefox.driver.navigate(restartable_server.url)
        firefox.set_input_files("#person-file", paths["me"])
        firefox.set_input_files("#garment-files", paths["t-shirt"], paths["Trousers"])
        read_displayed_result("t-shirt")
        firefox.find_element("#garments li:nth-child(2) .inset")
        with restartable_server.simulate_outage():
            firefox.click_element("#garments .select", "Trousers")
            firefox.find_element("#connection-error", "cannot be reached")
        assert compute_difference(read_displayed_result("t-shirt + Trousers"), expected) < MAX_DISPLAY_ERROR
        firefox.driver.refresh()
        read_displayed_result("t-shirt + Trousers")

        fitted_width = firefox.find_element("#after").rect["width"]
        firefox.click_element("#zoom-in")
        firefox.click_element("#compare")
        assert firefox.find_element("#before").rect["width"] == pytest.approx(1.5 * fitted_width, abs=1)
        firefox.click_element("#download")
        download_path = firefox.wait_for_download("t-shirt+Trousers-on-me.jpg")
        assert download_path.read_bytes() == encode_output_image(expected, ".jpg")
        firefox.click_element("#remove-person")
        firefox.find_element("#choose-person")
        assert firefox.evaluate_script("return [...document.querySelectorAll('.error:not(:empty)')].length") == 0
