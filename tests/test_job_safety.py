"""A job replaces only its own unchanged outputs, and an error in one row fails only that row."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dressform.catalog.job_state import JobState
from dressform.catalog.worker import Worker
from dressform.datasets.pairs import find_result_images, read_pairs
from dressform.demo.garments import draw_other_garments
from dressform.results import Result

RESULT = Path("out/tank__me.jpg")
BATCH = "batch", "pairs.csv", "-o", "out"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, person_image, garment_images):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(person_image).save("me.jpg", quality=95)
    for name in ("tank", "t-shirt"):
        Image.fromarray(garment_images[name]).save(f"{name}.png")
    write_pairs("me.jpg,tank.png")


def write_pairs(*rows, header="person,garment"):
    Path("pairs.csv").write_text("\n".join([header, *rows]), "utf-8")


def read_column(name):
    return [row[name] for row in csv.DictReader(Path("out/manifest.csv").read_text("utf-8").splitlines())]


def test_inputs_are_never_replaced(run_cli):
    Path("out").mkdir()
    shutil.copy("me.jpg", RESULT)
    write_pairs("me.jpg,tank.png", f"{RESULT},t-shirt.png")
    assert run_cli(*BATCH, "--overwrite") == 1
    assert read_column("status") == ["failed", "done"]
    assert RESULT.read_bytes() == Path("me.jpg").read_bytes()
    manifest = Path("out/manifest.csv").read_bytes()
    assert run_cli("batch", "out/manifest.csv", "-o", "out", "--overwrite") == 1
    assert Path("out/manifest.csv").read_bytes() == manifest


def test_unrelated_file_needs_overwrite(run_cli):
    Path("out").mkdir()
    RESULT.write_text("mine")
    assert run_cli(*BATCH) == 1
    assert RESULT.read_text() == "mine"
    assert "--overwrite" in read_column("reason")[0]
    assert run_cli(*BATCH, "--overwrite") == 0
    assert Image.open(RESULT).size == Image.open("me.jpg").size


def test_retouched_result_is_kept_and_reported(run_cli, capsys):
    assert run_cli(*BATCH) == 0
    original, image = RESULT.read_bytes(), Image.open(RESULT)
    image.rotate(1).save(RESULT, xmp=image.info["xmp"])
    retouched = RESULT.read_bytes()
    assert run_cli(*BATCH) == 0
    assert "tank__me.jpg: edited" in capsys.readouterr().err
    assert read_column("status") == ["done"]
    assert run_cli(*BATCH, "--model", "multi-warp") == 1
    assert RESULT.read_bytes() == retouched
    assert run_cli(*BATCH, "--overwrite") == 0
    assert RESULT.read_bytes() == original
    os.truncate(RESULT, 999)
    assert run_cli(*BATCH) == 1
    assert RESULT.stat().st_size == 999


def test_edited_manifest_needs_overwrite(run_cli, capsys):
    assert run_cli(*BATCH) == 0
    manifest = Path("out/manifest.csv")
    manifest.write_bytes(edited := manifest.read_bytes() + b"my notes")
    assert run_cli(*BATCH) == 1
    assert "manifest.csv: kept" in capsys.readouterr().err
    assert manifest.read_bytes() == edited
    assert run_cli(*BATCH, "--overwrite") == run_cli(*BATCH) == 0


def test_state_without_write_records_stays_done(run_cli, monkeypatch):
    assert run_cli(*BATCH) == 0
    state = Path("out/.dressform-job")
    state.write_text("".join(line for line in state.read_text().splitlines(True) if '"file"' not in line))
    manifest = Path("out/manifest.csv")  # the release that wrote such states had no `category` or `subtype`
    manifest.write_bytes(b"".join(line.rsplit(b",", 2)[0] + b"\r\n" for line in manifest.read_bytes().splitlines()))
    monkeypatch.setattr(Worker, "_run_try_on", None)
    assert run_cli(*BATCH) == 0


def test_result_written_just_before_a_kill_is_replaceable(run_cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(JobState, "record_output", lambda *_: None)
        assert run_cli(*BATCH) == 0
    previous = RESULT.read_bytes()
    shutil.copy("t-shirt.png", "tank.png")
    assert run_cli(*BATCH) == 0
    assert RESULT.read_bytes() != previous


@pytest.mark.parametrize(("error", "reason"), [(KeyError(7), "unexpected KeyError"), (MemoryError(), "out of memory")])
def test_any_exception_fails_only_its_row(run_cli, monkeypatch, error, reason):
    parse_image = Worker._parse_image

    def fail_on_tank(self, image):
        if image.path.stem == "tank":
            raise error
        return parse_image(self, image)

    monkeypatch.setattr(Worker, "_parse_image", fail_on_tank)
    monkeypatch.setenv("DRESSFORM_CACHE", "cache")
    Path("products.csv").write_text("tank.png\nt-shirt.png")
    write_pairs("me.jpg,tank.png", "me.jpg,t-shirt.png")
    for arguments in (BATCH, ("catalog", "products.csv", "me.jpg", "-o", "out")):
        assert run_cli(*arguments) == 1
        assert read_column("status") == ["failed", "done"]
        assert reason in read_column("reason")[0]


def test_image_too_large_for_webp_fails_only_its_row(run_cli, monkeypatch):
    sizes = [(8, 8), (16_384, 8)]
    monkeypatch.setattr("dressform.studio.Result", lambda _, *fields: Result(Image.new("RGB", sizes.pop()), *fields))
    write_pairs("me.jpg,tank.png", "me.jpg,t-shirt.png")
    assert run_cli(*BATCH, "--format", "webp") == 1
    assert sorted(read_column("status")) == ["done", "failed"]


@pytest.mark.skipif(sys.platform != "linux", reason="file names are always Unicode on macOS and Windows")
def test_non_ascii_sku_in_an_ascii_locale_fails_only_its_row():
    write_pairs("me.jpg,tank.png,é 1", "me.jpg,tank.png,é.1", "me.jpg,tank.png,e", header="person,garment,sku")
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    process = subprocess.run([sys.executable, "-m", "dressform", *BATCH], env=environment, capture_output=True)
    assert process.returncode == 1
    assert b"PYTHONUTF8=1" in process.stderr
    assert read_column("status") == ["failed", "failed", "done"]


def test_outfit_row_equals_a_single_call(run_cli, studio):
    Image.fromarray(next(iter(draw_other_garments().values()))).save("blue jeans.png")
    write_pairs("me.jpg,tank.png,blue jeans.png", header="person,top,bottom")
    assert run_cli(*BATCH, "--format", "png") == 0
    garments = studio.garment("tank.png", category="top"), studio.garment("blue jeans.png", category="bottom")
    path = Path("out/tank+blue-jeans__me.png")
    assert np.array_equal(Image.open(path), studio.try_on("me.jpg", *garments).image)
    (pair,) = read_pairs(Path("out/manifest.csv"))
    assert [item.path.name for item in pair.outfit] == ["tank.png", "blue jeans.png"]
    assert find_result_images([pair], Path("out")) == {pair: path}


def test_products_go_only_on_their_gender(run_cli):
    shutil.copy("me.jpg", "her.jpg")
    Path("people.csv").write_text("path,Sex\nme.jpg,M\nher.jpg,F")
    Path("products.csv").write_text("path,Target Gender,Categories\ntank.png,Male,\nt-shirt.png,,Women > Tops")
    assert run_cli("catalog", "products.csv", "people.csv", "-o", "out") == 0
    assert read_column("output") == ["tank__me.jpg", "t-shirt__her.jpg"]


def test_output_directory_among_the_products_hides_none(run_cli):
    Path("shop/spring").mkdir(parents=True)
    shutil.copy("tank.png", "shop/spring")
    for _ in range(2):
        assert run_cli("catalog", "shop", "me.jpg", "-o", "shop/spring") == 0
        assert [path.name for path in Path("shop/spring").glob("*__*")] == ["tank__me.jpg"]
