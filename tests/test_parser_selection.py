"""Select a parser by option, and keep what users stored when the shipped parser changes."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from store_exports import read_rows
from training_runs import create_recipe

from dressform import Studio
from dressform.catalog import pairing
from dressform.catalog.job_record import read_job_record
from dressform.catalog.job_state import JobState
from dressform.catalog.worker import Worker
from dressform.files import hash_file
from dressform.models.manifest import Model
from dressform.parsing.image_parser import ImageParser
from dressform.training.origin import check_unrecorded_origin
from dressform.training.recipe import DataSource

FIXTURES = Path(__file__).with_name("fixtures")
OUTPUT = "demo__demo.jpg"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """It contains the pairs of `fixtures`, and the parser `retrained`, which differs only in its fingerprint."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DRESSFORM_CACHE", str(tmp_path / "cache"))
    shutil.copytree(FIXTURES / "pairs", "pairs")
    shipped = Model.open("parser", "parser")
    # The suffix is the protobuf field `doc_string`.
    graphs = {name: shipped.read_graph(name) + b"\x32\x01x" for name in shipped.manifest.sha256}
    Model.write(
        Path("retrained"), graphs, **{key: value for key, value in vars(shipped.manifest).items() if key != "sha256"}
    )


@pytest.fixture
def changed_shipped_parser(monkeypatch):
    monkeypatch.setattr(ImageParser, "fingerprint", "another release")


def test_studio_loads_the_selected_parser(studio):
    image_parser = Studio(parser="retrained").image_parser
    assert image_parser.model.directory == Path("retrained")
    assert image_parser.fingerprint != studio.image_parser.fingerprint


@pytest.mark.parametrize(
    "command",
    [
        "try pairs/image/demo.jpg pairs/cloth/demo.jpg -o result.jpg",
        "demo",
        "batch pairs.csv -o job",
        "catalog pairs/cloth pairs/image -o job",
        "match pairs/cloth pairs/image -o matches.csv",
        "serve --port 0",
        "evaluate pairs.csv",
        "evaluate pairs.csv --pictures pairs/image",
        "train pairs --recipe matcher -o run",
    ],
)
def test_each_command_opens_the_selected_parser(command, run_cli, capsys):
    Path("pairs.csv").write_text("person,garment\n" + "pairs/image/demo.jpg,pairs/cloth/demo.jpg\n" * 2)
    assert run_cli(*command.split(), "--parser", "matcher") == 1
    assert "expected a parser model" in capsys.readouterr().err


def test_job_and_match_cache_are_keyed_by_the_parser(run_cli, monkeypatch, tmp_path):
    tasks, call_worker = [], Worker.__call__
    monkeypatch.setattr(Worker, "__call__", lambda self, task: (tasks.append(task), call_worker(self, task))[1])
    for parser, expected_task_count in (("parser", 3), ("retrained", 3), ("retrained", 0)):
        tasks.clear()
        assert run_cli("catalog", "pairs/cloth", "pairs/image", "-o", "job", "--parser", parser) == 0
        assert len(tasks) == expected_task_count
        assert read_rows("job/manifest.csv")[0]["category"] == "top"
    monkeypatch.chdir("pairs")  # `review` may redo a result from any directory
    worker = Worker(read_job_record(tmp_path / "job").config)
    assert worker.studio.image_parser.model.directory == tmp_path / "retrained"


def test_labels_are_keyed_by_the_parser(tmp_path):
    recipe, source = create_recipe("matcher", []), DataSource(Path("pairs"), None, tmp_path)
    assert recipe.cache_labels(source) != recipe.cache_labels(replace(source, parser="retrained"))


@pytest.mark.usefixtures("changed_shipped_parser")
def test_stored_result_survives_an_upgrade_until_overwrite(run_cli, capsys):
    shutil.copytree(FIXTURES / "job", "job")
    command = ["catalog", "pairs/cloth", "pairs/image", "-o", "job"]
    assert run_cli(*command) == 0
    assert hash_file(Path("job", OUTPUT)) == hash_file(FIXTURES / "job" / OUTPUT)
    assert "made by another release, and kept" in capsys.readouterr().err
    assert not JobState(Path("job")).get_record(OUTPUT).release_key
    assert run_cli(*command, "--overwrite") == 0
    assert JobState(Path("job")).get_record(OUTPUT).release_key
    assert read_rows("job/manifest.csv")[0]["reason"] == ""


@pytest.mark.usefixtures("changed_shipped_parser")
def test_stored_pair_survives_an_upgrade_that_matches_another_person(run_cli, monkeypatch):
    shutil.copytree(FIXTURES / "job", "job")
    shutil.copy("pairs/image/demo.jpg", "pairs/image/other.jpg")
    monkeypatch.setattr(pairing, "search_top_k", lambda *_: [[(1, 0.9)]])
    command = ["catalog", "pairs/cloth", "pairs/image", "-o", "job", "--top", 1]
    for options, expected in (([], OUTPUT), ([], OUTPUT), (["--overwrite"], "demo__other.jpg")):
        assert run_cli(*command, *options) == 0
        assert [row["output"] for row in read_rows("job/manifest.csv")] == [expected]


@pytest.mark.usefixtures("changed_shipped_parser")
def test_stored_run_resumes_with_its_labels_after_an_upgrade():
    source = DataSource(Path("pairs"), None, shutil.copytree(FIXTURES / "run", Path("run")))
    expected = sorted(source.label_directory.glob("*.npz"))
    recipe = create_recipe("cp-vton", ["design.width=1", "perceptual_layers=1"])
    check_unrecorded_origin(source, None, recipe.hash_samples(source), None)
    assert recipe.cache_labels(source) == expected
    assert recipe.cache_labels(replace(source, parser="retrained")) != expected
