"""From a store's export, through review in a real browser, to the store's import."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import httpx
import pytest
from browsers import launch_chromium, launch_firefox, open_page
from PIL import Image
from playwright.sync_api import expect
from store_exports import read_rows, write_export

from dressform.catalog.decisions import record_decisions
from dressform.catalog.job_record import read_job_record
from dressform.catalog.report import write_reports
from dressform.cli.review import import_approval_table
from dressform.demo.garments import draw_other_garments
from dressform.files import lock_directory
from dressform.web.review import create_review_app

FIXTURES = Path(__file__).with_name("fixtures")
CDN_URL = "https://cdn.example/looks/"


def build_catalog_arguments(platform):
    return "catalog", f"{platform}.csv", "people", "--images", "images", "--top", 1, "-o", platform


def build_export_arguments(platform):
    return "export", platform, "--format", platform, "--base-url", CDN_URL, "-o", "import.csv"


@pytest.fixture(scope="module")
def finished_jobs(tmp_path_factory, run_cli, garment_images, split_directory):
    """A directory with both exports and their jobs. Each top alone would match the person who wears it."""
    with chdir(directory := tmp_path_factory.mktemp("store")):
        Path("images/main").mkdir(parents=True)
        Path("people").mkdir()
        garments = garment_images["tank"], garment_images["long-sleeved"], next(iter(draw_other_garments().values()))
        for name, pixels in zip("abc", garments, strict=True):
            Image.fromarray(pixels).reduce(2).save(f"images/main/{name}.png")
        for name in ("tank", "long-sleeved"):
            Image.open(split_directory / f"image/{name}.jpg").reduce(2).save(f"people/{name}.jpg", quality=95)
        for platform in ("shopify", "woocommerce"):
            write_export(f"{platform}.csv", platform)
            assert run_cli(*build_catalog_arguments(platform)) == 0
    return directory


@pytest.fixture(autouse=True)
def working_directory(finished_jobs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished_jobs, tmp_path / "store"))


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with open_page(browser) as page:
        yield page


@pytest.fixture
def client(host_app):
    with (
        host_app(create_review_app(Path("shopify").resolve())) as url,
        httpx.Client(base_url=url, timeout=60) as client,
    ):
        yield client


def open_review(page, url):
    page.goto(url)
    expect(page.locator("#viewer")).to_be_visible()


def wait_until_idle(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def press_keys(page, keys):
    """Return the output that was shown at each key press."""
    outputs = []
    for key in keys:
        outputs.append(page.locator("#result-pane").get_attribute("data-output"))
        page.keyboard.press(key)
    wait_until_idle(page)
    return outputs


def download_approvals(page):
    with page.expect_download() as download:
        page.locator("#export").dispatch_event("click")  # without focusing the page, which would also reload it
    download.value.save_as("approved.csv")
    return read_rows("approved.csv")


def list_imported_outputs():
    cells = (cell for row in read_rows("import.csv") for value in row.values() for cell in value.split(", "))
    return sorted(cell.removeprefix(CDN_URL) for cell in cells if cell.startswith(CDN_URL))


def change_product(name):
    Image.open(f"images/main/{name}.png").rotate(2, fillcolor="white").save(f"images/main/{name}.png")


def test_colors_of_a_style_get_the_same_person(run_cli):
    rows = read_rows("shopify/manifest.csv")
    assert [row["status"] for row in rows] == ["skipped", "done", "done"]
    assert rows[1]["person"] == rows[2]["person"]
    for column, person_count in (("notes", 2), ("style", 1)):
        Path("products.csv").write_text(f"path,{column}\nimages/main/a.png,x\nimages/main/b.png,x")
        assert run_cli("match", "products.csv", "people", "--top", 1, "-o", "matches.csv") == 0
        assert len({row["person"] for row in read_rows("matches.csv")}) == person_count


@pytest.mark.parametrize(("platform", "keys"), [("shopify", "ar"), ("woocommerce", "ara")])
def test_store_export_is_reviewed_and_exported(page, host_app, run_cli, platform, keys):
    assert run_cli(*build_export_arguments(platform)) == 1
    with host_app(create_review_app(Path(platform).resolve())) as url:
        open_review(page, url)
        for pane in ("product", "result", "person"):
            expect(page.locator(f"#{pane}-pane img")).not_to_have_js_property("naturalWidth", 0)
        approved = sorted(output for output, key in zip(press_keys(page, keys), keys, strict=True) if key == "a")
        page.reload()
        expect(page.locator("#count")).to_have_text(f"{len(approved)} of {len(keys)} approved, 1 rejected")
        page.locator("#decision-filter").select_option("rejected")
        expect(page.locator("#position")).to_have_text("1 / 1")
        press_keys(page, "z")
        expect(page.locator("#result-pane img")).not_to_have_css("transform", "none")
    for _ in range(2):
        assert run_cli(*build_export_arguments(platform), "--copy-to", "upload") == 0
    assert list_imported_outputs() == sorted(path.name for path in Path("upload").iterdir()) == approved

    shutil.copy(f"{platform}.csv", "import.csv")
    assert run_cli(*build_export_arguments(platform)) == 1
    assert run_cli(*build_export_arguments(platform)[:-1], f"{platform}.csv", "--overwrite") == 1
    assert list_imported_outputs() == []


def decide_all_results(decision, count=None):
    """Record `decision` for the first `count` results of the Shopify job, and return their names."""
    jobs = list(read_job_record(Path("shopify").resolve()).get_results().values())[:count]
    record_decisions(Path("shopify"), [(job.output, job.digest) for job in jobs], decision)
    return [job.output for job in jobs]


def test_export_replaces_only_its_unchanged_copies(run_cli):
    arguments = *build_export_arguments("shopify"), "--copy-to"
    copy = Path("upload", decide_all_results("approved")[0])
    assert run_cli(*arguments, "upload") == 0
    change_product("a")
    assert run_cli(*build_catalog_arguments("shopify")) == 0
    decide_all_results("approved")
    assert run_cli(*arguments, "upload") == 0
    assert copy.read_bytes() == (original := Path("shopify", copy.name).read_bytes())

    image = Image.open(copy)
    image.rotate(2).save(copy, xmp=image.info["xmp"])
    retouched = copy.read_bytes()
    Path("import.csv").unlink()
    assert [run_cli(*arguments, name) for name in ("upload", "woocommerce", "shopify.csv")] == [1, 1, 1]
    assert copy.read_bytes() == retouched
    assert not Path("import.csv").exists()
    assert run_cli(*arguments, "upload", "--overwrite") == 0
    assert copy.read_bytes() == original


@pytest.mark.parametrize("is_retouched", [False, True])
def test_export_deletes_only_unchanged_copies_of_rejected_results(run_cli, is_retouched):
    arguments = *build_export_arguments("shopify"), "--copy-to", "upload"
    rejected, approved = decide_all_results("approved")
    assert run_cli(*arguments) == 0
    if is_retouched:
        Image.open(f"upload/{rejected}").rotate(2).save(f"upload/{rejected}")
    decide_all_results("rejected", count=1)
    assert run_cli(*arguments) == 0
    assert {path.name for path in Path("upload").iterdir()} == ({approved, rejected} if is_retouched else {approved})
    assert Path("shopify", rejected).exists()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, file names are Unicode in every locale")
def test_export_names_the_cause_in_an_ascii_locale(run_cli):
    assert run_cli(*build_catalog_arguments("shopify"), "--name", "été-{product}") == 0
    decide_all_results("approved")
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "dressform", *build_export_arguments("shopify")]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 1
    assert process.stderr.count("\n") == 1
    assert "set PYTHONUTF8=1" in process.stderr


def test_open_or_restored_gallery_exports_only_current_approvals(page, run_cli):
    url = Path("woocommerce/gallery.html").resolve().as_uri()
    open_review(page, url)
    withdrawn, regenerated, kept = press_keys(page, "aaa")
    other_page = page.context.new_page()
    open_review(other_page, url)
    assert press_keys(other_page, "u") == [withdrawn]
    assert {row["output"] for row in download_approvals(page)} == {regenerated, kept}

    other_page.goto("about:blank")
    (row,) = (row for row in read_rows("woocommerce/manifest.csv") if row["output"] == regenerated)
    change_product(Path(row["product"]).stem)
    assert run_cli(*build_catalog_arguments("woocommerce")) == 0
    assert run_cli(*build_export_arguments("woocommerce"), "--approvals", "approved.csv") == 0
    assert list_imported_outputs() == [kept]
    assert [row["output"] for row in download_approvals(page)] == [kept]
    other_page.go_back()
    expect(other_page.locator("#count")).to_have_text("1 of 3 approved, 0 rejected")
    assert [row["output"] for row in download_approvals(other_page)] == [kept]


def test_redo_replaces_a_result_and_survives_a_rerun(page, host_app, run_cli):
    with host_app(create_review_app(Path("shopify").resolve())) as url:
        open_review(page, url)
        previous_output, _ = press_keys(page, ["a", "ArrowLeft"])
        other_person = "long-sleeved" if "tank" in previous_output else "tank"
        page.locator("#redo-person").select_option(label=f"{other_person}.jpg")
        page.locator("#redo").click()
        output = f"{previous_output.split('__')[0]}__{other_person}.jpg"
        expect(page.locator("#result-pane")).to_have_attribute("data-output", output)
        expect(page.locator("#count")).to_have_text("0 of 2 approved, 0 rejected")
        content = Path("shopify", output).read_bytes()
        page.locator("#redo-category").select_option("outerwear")
        page.locator("#redo").click()
        wait_until_idle(page)
        assert Path("shopify", output).read_bytes() != content
        content = Path("shopify", output).read_bytes()
        page.locator("#redo-length").select_option("cropped")
        page.locator("#redo").click()
        wait_until_idle(page)
        assert Path("shopify", output).read_bytes() != content
        page.reload()
        expect(page.locator("#viewer")).to_be_visible()
        if page.locator("#result-pane").get_attribute("data-output") != output:
            press_keys(page, ["ArrowRight"])
        expect(page.locator("#redo-length")).to_have_value("cropped")
        press_keys(page, "a")
    assert run_cli(*build_catalog_arguments("shopify")) == run_cli(*build_export_arguments("shopify")) == 0
    assert list_imported_outputs() == [output]
    assert {row["output"]: row["length"] for row in read_rows("shopify/manifest.csv")}[output] == "cropped"


def test_failed_redo_changes_nothing(client):
    data, manifest = client.get("/v1/review").json(), Path("shopify/manifest.csv").read_bytes()
    result = data["results"][0]
    person = data["people"][1 - result["person"]]
    request = {"output": result["output"], "digest": result["digest"], "person": person["id"]}
    with lock_directory(Path("shopify")):
        assert "another job" in client.post("/v1/redo", json=request).json()["message"]
    assert "expected one of cropped" in client.post("/v1/redo", json=request | {"length": "floor"}).json()["message"]
    Path("people", person["name"]).write_bytes(b"broken")
    assert "not a JPEG" in client.post("/v1/redo", json=request).json()["message"]
    assert (client.get("/v1/review").json(), Path("shopify/manifest.csv").read_bytes()) == (data, manifest)


def test_retouched_result_needs_a_new_approval(client, run_cli):
    def approve_result(result):
        return client.post("/v1/decisions", json=result | {"decision": "approved"}).status_code

    result = client.get("/v1/review").json()["results"][0]
    assert approve_result(result) == 200
    Image.open(path := Path("shopify", result["output"])).rotate(1).save(path)
    assert run_cli(*build_export_arguments("shopify")) == 1
    assert approve_result(result) == client.get(result["url"]).status_code == 409
    with Path("shopify/.dressform-review").open("a") as file:
        file.write('\n{"output": "truncat')
    assert approve_result(client.get("/v1/review").json()["results"][0]) == 200
    assert run_cli(*build_export_arguments("shopify")) == 0


def test_server_serves_only_the_jobs_images_to_its_own_page(client):
    result = client.get("/v1/review").json()["results"][0]
    for path in ("/v1/results/manifest.csv?v=0", "/v1/results/..%2Fshopify.csv?v=0", "/v1/inputs/0", "/assets/run.py"):
        assert client.get(path).status_code in (404, 409)
    response = client.post("/v1/decisions", json=result | {"decision": "approved"}, headers={"origin": "null"})
    assert response.status_code == 403


def test_names_stay_text_and_distinct_and_survive_an_addition(page, run_cli):
    sku = '=1+1 "><img src=x onerror=alert(1)> ../%41#'
    for directory in ("spring", "autumn #2"):
        Path(directory).mkdir()
        shutil.copy("images/main/a.png", directory)
    rows = ["path,sku", "spring/a.png,", "autumn #2/a.png,", 'images/main/b.png,"{}"'.format(sku.replace('"', '""'))]
    for row_count in (2, 4):
        Path("products.csv").write_text("\n".join(rows[:row_count]))
        assert run_cli("catalog", "products.csv", "people/tank.jpg", "-o", "out") == 0
        assert read_rows("out/manifest.csv")[0]["output"] == "a__tank.jpg"
    open_review(page, Path("out/gallery.html").resolve().as_uri())
    captions = set()
    for _ in range(3):
        captions.add(page.locator("#product-pane figcaption").text_content())
        expect(page.locator("#product-pane img")).to_have_js_property("naturalWidth", Image.open("spring/a.png").width)
        press_keys(page, "a")
    assert captions == {"spring/a.png", "autumn #2/a.png", sku}
    assert {(row["sku"], row["product"], row["person"]) for row in download_approvals(page)} == {
        ("", "spring/a.png", "tank.jpg"),
        ("", "autumn #2/a.png", "tank.jpg"),
        (f"'{sku}", "b.png", "tank.jpg"),
    }


def test_page_size_does_not_grow_with_the_job(page):
    record = read_job_record(directory := Path("shopify").resolve())
    job = record.jobs[-1]
    record.jobs = [replace(job, output=f"{index}.jpg", confidence=1 - index / 1e4) for index in range(10_000)]
    write_reports(record, directory, overwrite=False)
    open_review(page, (directory / "gallery.html").as_uri())
    assert press_keys(page, "aa") == ["9999.jpg", "9998.jpg"]
    assert page.locator("*").count() < 150
    page.locator("#search").fill("1234")
    expect(page.locator("#position")).to_have_text("1 / 1")


def test_job_of_the_previous_release_is_reviewed_and_keeps_its_names(host_app, run_cli):
    directory, pairs = (shutil.copytree(FIXTURES / name, Path(name).resolve()) for name in ("job", "pairs"))
    Path("approved.csv").write_text('sku,product,person,output\n"","demo.jpg","demo.jpg","demo__demo.jpg"', "utf-8-sig")
    result_time = (directory / "demo__demo.jpg").stat().st_mtime
    for delay_seconds, expected in ((-1, "undecided"), (1, "approved")):
        os.utime("approved.csv", (0, result_time + delay_seconds))
        import_approval_table(Path("approved.csv"), directory)
        with host_app(create_review_app(directory)) as url:
            (result,) = httpx.get(f"{url}v1/review").json()["results"]
        assert (result["output"], result["decision"]) == ("demo__demo.jpg", expected)
    shutil.copy("images/main/a.png", pairs / "cloth/demo.png")
    assert run_cli("catalog", pairs / "cloth", pairs / "image", "-o", directory) == 0
    assert read_rows("job/manifest.csv")[0]["output"] == "demo__demo.jpg"


def test_firefox_keeps_decisions(host_app, run_cli, tmp_path):
    directory = shutil.copytree(FIXTURES / "job", Path("job").resolve())
    with launch_firefox(tmp_path) as firefox:
        # An approval in the previous release's page is shown by the page that replaces it.
        firefox.driver.navigate((directory / "gallery.html").as_uri())
        firefox.click_element("figure input")
        stored = json.loads((FIXTURES / "gallery_local_storage.json").read_text())
        assert firefox.evaluate_script("return {...localStorage}") == stored
        record = replace(read_job_record(directory), config=read_job_record(Path("shopify").resolve()).config)
        write_reports(record, directory, overwrite=False)
        firefox.driver.refresh()
        firefox.find_element("#count", "1 of 1 approved")
        firefox.click_element("#export")
        assert read_rows(firefox.wait_for_download("approved.csv"))[0]["digest"] == next(iter(stored)).split()[-1]
        firefox.click_element("#reject")
        firefox.find_element("#count", "0 of 1 approved, 1 rejected")
        firefox.driver.refresh()
        firefox.find_element("#count", "0 of 1 approved, 1 rejected")

        with host_app(create_review_app(Path("shopify").resolve())) as url:
            firefox.driver.navigate(url)
            output = firefox.find_element("#result-pane").get_attribute("data-output")
            firefox.click_element("#approve")
            firefox.find_element("#count", "1 of 2 approved")
            firefox.driver.refresh()
            firefox.find_element("#count", "1 of 2 approved")
    assert run_cli(*build_export_arguments("shopify")) == 0
    assert list_imported_outputs() == [output]
