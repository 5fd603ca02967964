import os
import stat
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image

from dressform.errors import ImageTooLargeError, OutputError, PhotoError, is_out_of_memory
from dressform.evaluation.experiments.report import (
    PLOT_SIZE_INCHES,
    ExperimentReport,
    is_own_experiment_report,
    is_own_plot,
)
from dressform.files import open_atomic
from dressform.imaging.writing import ENCODER_OPTIONS, SYNTHETIC_XMP, check_replaceable, is_own_image, write_image

IMAGE = Image.new("RGB", (8, 8), "red")
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs modes and symbolic links")


@pytest.mark.parametrize("suffix", ENCODER_OPTIONS)
def test_own_image_is_distinguished_from_other_synthetic_images(suffix, tmp_path):
    write_image(IMAGE, path := tmp_path / f"image{suffix}")
    assert is_own_image(path)
    IMAGE.save(path, xmp=SYNTHETIC_XMP.replace("<x:xmpmeta ", '<x:xmpmeta x:xmptk="Other" ').encode())
    assert not is_own_image(path)
    IMAGE.save(path)
    assert not is_own_image(path)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("try a.jpg b.jpg -o kept.jpg", "kept.jpg"),
        ("try a.jpg b.jpg -o new.jpg --explain kept.png", "kept.png"),
        ("demo", "dressform-demo.jpg"),
        ("match products people -o stock.csv", "stock.csv"),
        ("evaluate data --html index.html", "index.html"),
        ("experiment warps train test -o .", "warps.md"),
        ("experiment misalignment train test -o .", "misalignment.png"),
        ("train data --recipe matcher -o .", "person.onnx"),
        ("train data --recipe matcher -o .", "manifest.json"),
        ("train data --recipe matcher -o .", "skipped.csv"),
        ("train data --recipe matcher -o .", "samples-all.png"),
    ],
)
def test_command_rejects_unrelated_file_before_any_work(command, name, run_cli, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path(name).write_text("product,stock\n")
    assert run_cli(*command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{name}: exists and is not an earlier output" in line
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "product,stock\n"}


def test_try_replaces_empty_file_own_output_and_with_overwrite_any_file(run_cli, input_paths, tmp_path):
    (path := tmp_path / "out.jpg").touch()
    assert run_cli("try", *input_paths, "-o", path) == run_cli("try", *input_paths, "-o", path) == 0
    IMAGE.save(path)
    assert run_cli("try", *input_paths, "-o", path) == 1
    assert run_cli("try", *input_paths, "-o", path, "--overwrite") == 0
    assert is_own_image(path)
    assert run_cli("try", *input_paths, "-o", input_paths[0], "--overwrite") == 1


def test_match_replaces_own_table(run_cli, split_directory, tmp_path):
    command = "match", split_directory / "cloth", split_directory / "image", "-o", tmp_path / "matches.csv"
    assert run_cli(*command) == run_cli(*command) == 0


def test_experiment_outputs_are_recognized_until_edited(tmp_path):
    report, path = ExperimentReport(), tmp_path / "report"
    for title in ("First", "β = 3"):
        report.add_table(title, ["", "L1"], [["warp", "0.1 (± 0.2)"]])
    path.write_bytes(f"{report}\n".encode())
    assert is_own_experiment_report(path)
    path.write_bytes(f"{report}\n\nMy conclusions\n".encode())
    assert not is_own_experiment_report(path)
    Figure(PLOT_SIZE_INCHES).savefig(path, format="png", metadata={"Software": None})
    assert is_own_plot(path)
    Figure(PLOT_SIZE_INCHES).savefig(path, format="png")
    assert not is_own_plot(path)


@needs_posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o400])
def test_replaced_file_keeps_mode_while_written(mode, tmp_path):
    (path := tmp_path / "file").touch()
    path.chmod(mode)
    with open_atomic(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode
        file.write(b"new")
    assert (stat.S_IMODE(path.stat().st_mode), path.read_bytes()) == (mode, b"new")


@needs_posix
def test_symlink_target_is_checked_and_replaced(tmp_path):
    (link := tmp_path / "link.png").symlink_to(target := tmp_path / "target.png")
    IMAGE.save(target)
    with pytest.raises(OutputError, match="--overwrite"):
        check_replaceable(link)
    write_image(IMAGE, link)
    assert link.is_symlink()
    assert is_own_image(target)
    target.unlink()
    os.mkfifo(target)
    with pytest.raises(OutputError, match="not a regular file"):
        write_image(IMAGE, link)


@pytest.mark.parametrize(("suffix", "max_side"), [(".webp", 16_383), (".avif", 32_768), (".jpg", 65_500)])
def test_image_over_format_limit_raises_its_own_error(suffix, max_side, tmp_path):
    with pytest.raises(ImageTooLargeError, match=f"wide{suffix}: .* limited to {max_side:,} px"):
        write_image(Image.new("RGB", (max_side + 1, 2)), path := tmp_path / f"wide{suffix}")
    assert not list(tmp_path.iterdir())
    write_image(Image.new("RGB", (max_side, 2)), path)
    assert Image.open(path).width == max_side


def allocate_with_onnx_runtime():
    import onnxruntime
    from onnx import TensorProto, helper

    graph = helper.make_graph(
        [helper.make_node("ConstantOfShape", ["shape"], ["zeros"])],
        "allocate",
        [helper.make_tensor_value_info("shape", TensorProto.INT64, [1])],
        [helper.make_tensor_value_info("zeros", TensorProto.FLOAT, None)],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"shape": np.array([2**58])})


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: np.empty(2**60, np.uint8),
        lambda: torch.empty(2**60, dtype=torch.uint8),
        lambda: cv2.resize(np.zeros((1, 1), np.uint8), (2**30, 2**30)),
        allocate_with_onnx_runtime,
    ],
)
def test_allocation_failure_is_one_line(allocate, run_cli, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("dressform.cli.demo.Studio", lambda *_, **__: allocate())
    assert run_cli("demo", "-o", tmp_path / "demo.jpg") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("dressform: out of memory")


def test_other_errors_are_not_out_of_memory():
    assert not is_out_of_memory(PhotoError("out of memory.jpg: is damaged"))
    assert not is_out_of_memory(RuntimeError("shape mismatch"))
