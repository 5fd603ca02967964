import csv
import errno
import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import psutil
import pytest
from PIL import Image

from dressform.catalog import cache
from dressform.catalog.gallery import DATA_SCRIPT_PATH
from dressform.catalog.worker import Worker
from dressform.files import lock_directory
from dressform.parsing import image_parser

TOPS = ("t-shirt", "long-sleeved", "tank")


@pytest.fixture
def shop(split_directory, tmp_path, monkeypatch):
    """The working directory, with every product paired with every person in pairs.csv."""
    shutil.copytree(split_directory, tmp_path, dirs_exist_ok=True)
    rows = [f"image/{person}.jpg,cloth/{product}.png" for person in TOPS for product in TOPS]
    (tmp_path / "pairs.csv").write_text("\n".join(["person,garment", *rows]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DRESSFORM_CACHE", str(tmp_path / "cache"))
    return tmp_path


@pytest.fixture
def generated_names(monkeypatch):
    """The output name of each try-on that runs."""
    names, run_try_on = [], Worker._run_try_on
    monkeypatch.setattr(
        Worker, "_run_try_on", lambda self, task: (names.append(task.output), run_try_on(self, task))[1]
    )
    return names


def read_manifest(directory="out"):
    return list(csv.DictReader(Path(directory, "manifest.csv").read_text("utf-8-sig").splitlines()))


def read_gallery_data(directory):
    return json.loads(Path(directory, DATA_SCRIPT_PATH).read_text().partition(" = ")[2].rstrip(";\n"))


def read_results(directory):
    return {file.name: file.read_bytes() for file in Path(directory).glob("*__*")}


def test_batch_results_equal_single_calls(run_cli, shop, studio):
    assert run_cli("batch", "pairs.csv", "--format", "png", "-o", "out") == 0
    rows = read_manifest()
    assert [row["status"] for row in rows] == ["done"] * 9
    assert rows[1]["output"] == "long-sleeved__t-shirt.png"
    for row in rows[::4]:
        single = studio.try_on(Path("out", row["person"]), Path("out", row["product"]))
        assert np.array_equal(Image.open(Path("out", row["output"])), single.image)


def test_catalog_parses_each_image_once_when_the_cache_spills(run_cli, shop, monkeypatch):
    assert run_cli("batch", "pairs.csv", "-o", "plain") == 0
    parse_counts = Counter()
    for name in ("parse_person", "segment_garment"):
        parse = getattr(image_parser, name)
        monkeypatch.setattr(
            image_parser,
            name,
            lambda parser, photo, parse=parse: parse_counts.update([photo.name]) or parse(parser, photo),
        )
    monkeypatch.setattr(cache, "MAX_MEMORY_BYTES", 0)
    assert run_cli("catalog", "cloth", "image", "--top", 3, "-o", "out") == 0
    assert list(parse_counts.values()) == [1] * 6
    assert read_results("out") == read_results("plain")
    scores = np.reshape([float(row["score"]) for row in read_manifest()], (3, 3))
    assert (np.diff(scores) <= 0).all()


def test_each_category_is_matched_and_the_gallery_is_sorted_by_confidence(run_cli, data_directory, tmp_path):
    garments = [
        sorted((data_directory / "garments" / kind).glob("[cd]*"))[0] for kind in ("pants", "dress", "blazer", "polo")
    ]
    people = [
        *sorted((data_directory / "street/val/image").iterdir())[:3],
        next((data_directory / "studio").glob("ms0*")),
    ]
    for name, files in (("products", garments), ("people", people)):
        (tmp_path / f"{name}.csv").write_text("\n".join(map(str, files)))
    assert (
        run_cli("catalog", tmp_path / "products.csv", tmp_path / "people.csv", "--top", 4, "-o", tmp_path / "out") == 0
    )
    rows = read_manifest(tmp_path / "out")
    cropped_photo_types = {Path(row["product"]).parent.name for row in rows if "studio" in row["person"]}
    assert (len(rows), cropped_photo_types) == (14, {"blazer", "polo"})
    first = read_gallery_data(tmp_path / "out")["results"][0]["output"]
    assert first == min(rows, key=lambda row: float(row["confidence"]))["output"]


def test_invalid_file_fails_only_its_rows(run_cli, shop, capsys):
    Path("cloth/tank.png").write_bytes(b"broken")
    Path("image/t-shirt.jpg").unlink()
    assert run_cli("batch", "pairs.csv", "-o", "out") == 1
    for row in read_manifest():
        is_invalid = row["product"].endswith("tank.png") or row["person"].endswith("t-shirt.jpg")
        assert (row["status"], bool(row["reason"]), bool(row["output"])) == (
            "failed" if is_invalid else "done",
            is_invalid,
            not is_invalid,
        )
    assert "cloth/tank.png: not a JPEG" in capsys.readouterr().err

    shutil.copy("cloth/t-shirt.png", "image/nobody.png")
    assert run_cli("catalog", "cloth", "image", "--top", 1, "-o", "catalogue") == 1
    assert Counter(row["status"] for row in read_manifest("catalogue")) == {"done": 2, "failed": 1, "skipped": 1}


def test_rerun_regenerates_only_stale_results(run_cli, shop, generated_names):
    def run_and_list_generated(*options):
        generated_names.clear()
        assert run_cli("batch", "pairs.csv", *options, "-o", "out") == 0
        return sorted(generated_names)

    assert len(run_and_list_generated()) == 9
    os.utime("cloth/tank.png")
    assert run_and_list_generated() == []
    Image.open("cloth/tank.png").transpose(Image.Transpose.FLIP_LEFT_RIGHT).rotate(1, fillcolor="white").save(
        "cloth/tank.png"
    )
    assert run_and_list_generated() == [f"tank__{person}.jpg" for person in sorted(TOPS)]
    Path("out/tank__tank.jpg").unlink()
    os.truncate("out/t-shirt__tank.jpg", 0)
    with Path("out/.dressform-job").open("a") as job_state:
        job_state.write('["half a li')
    assert run_and_list_generated() == ["t-shirt__tank.jpg", "tank__tank.jpg"]
    assert len(run_and_list_generated("--model", "multi-warp")) == 9


def test_a_full_disk_stops_the_job_and_the_same_command_finishes_it(
    run_cli, shop, monkeypatch, generated_names, capsys
):
    def raise_disk_full(descriptor):
        if len(read_results("out")) >= 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        assert run_cli("batch", "pairs.csv", "-o", "out") == 1
    assert "No space left" in capsys.readouterr().err
    assert not list(shop.glob("out/**/*.part"))
    partial_results = read_results("out")
    generated_names.clear()
    assert run_cli("batch", "pairs.csv", "-o", "out") == 0
    assert 5 <= len(generated_names) <= 7
    assert partial_results.items() < read_results("out").items()


def start_job(*arguments):
    """Start a job in a subprocess, and return it once it has written a result."""
    job = subprocess.Popen([sys.executable, "-m", "dressform", *arguments], stderr=subprocess.PIPE, text=True)
    while not any(Path(arguments[-1]).glob("*__*")):
        assert job.poll() is None, job.stderr.read()
        time.sleep(0.01)
    return job


def test_a_killed_job_is_finished_by_the_same_command(run_cli, shop):
    with start_job("batch", "pairs.csv", "-o", "out") as job:
        job.kill()
    assert len(partial_results := read_results("out")) < 9
    assert run_cli("batch", "pairs.csv", "-o", "out") == run_cli("batch", "pairs.csv", "-o", "whole") == 0
    assert partial_results.items() < read_results("out").items() == read_results("whole").items()


def test_names_do_not_collide_and_stay_text(run_cli, shop):
    markup_sku = '=1+1 "><img src=x onerror=alert(1)> ../%41#'
    for directory in ("spring", "autumn"):
        Path(directory).mkdir()
        shutil.copy("cloth/tank.png", directory)
    with Path("products.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("path", "sku"), ("spring/tank.png", ""), ("autumn/tank.png", ""), ("cloth/tank.png", markup_sku)]
        )
    assert run_cli("catalog", "products.csv", "image/tank.jpg", "-o", "out") == 0
    assert sorted(row["output"] for row in read_manifest()) == sorted(read_results("out"))
    assert len(read_results("out")) == 3
    assert read_manifest()[2]["sku"] == f"'{markup_sku}"
    data = read_gallery_data("out")
    urls = [result["url"] for result in data["results"]]
    urls += [url for product in data["products"] for url in (*product["urls"], product["thumbnailUrl"])]
    assert len(urls) == 9
    assert all(Path("out", unquote(url.partition("?")[0])).is_file() for url in urls)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("batch pairs.csv -o site", "not of a Dressform job"),
        ("batch pairs.csv -o busy", "another job is writing"),
        ("batch pairs.csv --raw -o out", "only cp-vton and multi-warp"),
        ("batch pairs.csv --model gone -o out", "not a shipped model"),
        ("batch pairs.csv --dataset image -o out", "expected the folders image/ and cloth/"),
        ("catalog cloth image --matcher gone -o out", "not a shipped model"),
        ("catalog cloth image -o image", "one of the inputs"),
        ("catalog cloth site -o out", "site: holds no pictures"),
    ],
)
def test_a_job_that_cannot_start_changes_nothing(run_cli, shop, capsys, arguments, message):
    Path("site").mkdir()
    Path("site/gallery.html").write_text("mine")
    with lock_directory(Path("busy")):
        before = sorted(shop.rglob("*"))
        assert run_cli(*arguments.split()) == 1
        assert sorted(shop.rglob("*")) == before
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("model", ["default", "cp-vton", "multi-warp"])
def test_a_data_sets_annotations_replace_the_parser(
    run_cli, annotated_split, tmp_path, monkeypatch, model, person_image
):
    monkeypatch.setattr(image_parser, "parse_person", None)
    monkeypatch.setattr(image_parser, "segment_garment", None)
    pairs, output_directory = tmp_path / "test_pairs.txt", tmp_path / "out"
    assert run_cli("batch", pairs, "--dataset", annotated_split, "--model", model, "-o", output_directory) == 0
    change = np.abs(np.asarray(Image.open(output_directory / "a_1__a_0.jpg"), int) - person_image)
    assert change[540:580, 360:410].mean() > 30 > 10 * change[:150].mean()


def test_ray_stays_on_loopback_survives_a_killed_worker_and_equals_the_local_executor(run_cli, shop):
    for index in range(9):
        shutil.copy(f"cloth/{TOPS[index % 3]}.png", f"cloth/copy-{index}.png")
    Path("cloth/broken.png").write_bytes(b"broken")
    with start_job("catalog", "cloth", "image", "--engine", "ray", "-o", "ray") as job:
        processes = [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]
        live_processes = [process for process in processes if process.is_running() and process.status() != "zombie"]
        hosts = {
            connection.laddr.ip
            for process in live_processes
            for connection in process.net_connections()
            if connection.status == "LISTEN"
        }
        workers = [process for process in live_processes if "_Worker" in " ".join(process.cmdline())]
        assert all(
            process.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
            for process in live_processes
            if "raylet" in process.name()
        )
        assert all(
            process.environ()["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] == "0"
            for process in live_processes
            if "raylet" in process.name()
        )
        # That process would query the clouds' metadata addresses.
        assert not any(word.endswith("dashboard.py") for process in live_processes for word in process.cmdline())
        for worker in workers:
            worker.kill()
        unfinished = len(read_results("ray")) < 36
        errors = job.communicate(timeout=240)[1]
    assert workers
    assert unfinished
    assert hosts
    assert hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert job.returncode == 1
    assert "broken.png: not a JPEG" in errors
    shutil.rmtree("cache")
    assert run_cli("catalog", "cloth", "image", "-o", "local") == 1
    assert len(read_results("ray")) == 36
    assert read_results("ray") == read_results("local")
    assert read_manifest("ray") == read_manifest("local")
