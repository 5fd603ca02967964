import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image


def test_try_matches_the_python_api_and_writes_the_stage_sheet(run_cli, input_paths, tmp_path, studio):
    assert run_cli("try", *input_paths, "-o", tmp_path / "out.png", "--explain", tmp_path / "sheet.jpg") == 0
    assert np.array_equal(Image.open(tmp_path / "out.png"), studio.try_on(*input_paths).image)
    panels = np.asarray(Image.open(tmp_path / "sheet.jpg"), float).reshape(2, 512, 3, 384, 3)
    assert (panels.std(axis=(1, 3, 4)) > 20).all()


def test_input_exif_is_not_copied_to_the_output(run_cli, input_paths, tmp_path, person_image):
    exif = Image.Exif()
    exif[ExifTags.Base.Model] = "Private phone"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] = (51.0, 30.0, 0.0)
    Image.fromarray(person_image).save(input_paths[0], exif=exif, comment="Private note")
    assert run_cli("try", *input_paths, "-o", tmp_path / "out.jpg") == 0
    assert not Image.open(tmp_path / "out.jpg").getexif()
    assert b"Private" not in (tmp_path / "out.jpg").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("shirt.jpg person.jpg -o out.jpg", "shirt.jpg: shows a garment"),
        ("person.jpg shirt.jpg shirt.jpg -o out.jpg", "shirt.jpg (a top) and shirt.jpg (a top) cannot be worn"),
        ("person.jpg shirt.jpg --category top --category dress -o out.jpg", "once for each of the 1 garments"),
        ("person.jpg missing.jpg -o out.jpg", "missing.jpg: No such file"),
        ("person.jpg shirt.jpg -o ./person.jpg", "person.jpg: this is one of the inputs"),
        ("person.jpg shirt.jpg -o out.txt", "out.txt: the name must end in"),
        ("person.jpg shirt.jpg -o nowhere/out.jpg", "its directory does not exist"),
        ("person.jpg shirt.jpg -o out.jpg --explain shirt.jpg", "shirt.jpg: this is one of the inputs"),
        ("person.jpg shirt.jpg -o out.jpg --explain out.jpg", "need different names"),
        ("person.jpg shirt.jpg -o out.jpg --model nothing", "nothing: not a shipped model"),
    ],
)
def test_error_is_one_line_and_modifies_no_file(
    run_cli, input_paths, tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    expected_contents = {path: path.read_bytes() for path in input_paths}
    assert run_cli("try", *arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == expected_contents


def test_demo_needs_no_input_files(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_cli("demo") == 0
    sheet = np.asarray(Image.open("dressform-demo.jpg"), float)
    original_patch, *try_on_patches = (panel[540:580, 170:214] for panel in np.hsplit(sheet, 4))  # on the torso
    assert all(np.abs(patch - original_patch).mean() > 40 for patch in try_on_patches)


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--steps", "0", "expected an integer above 0, got 0"),
        ("--steps", "1.5", "expected an integer above 0, got 1.5"),
        ("--minutes", "nan", "expected a number above 0, got nan"),
        ("--minutes", "ten", "expected a number above 0, got ten"),
    ],
)
def test_invalid_number_is_a_usage_error(run_cli, tmp_path, capsys, option, value, message):
    with pytest.raises(SystemExit, match="2"):
        run_cli("train", tmp_path, "-o", tmp_path / "run", option, value)
    assert f"{option}: {message}" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(("size", "max_megabytes"), [((768, 1024), 500), ((6000, 8000), 1500)])
def test_peak_memory_is_bounded(input_paths, tmp_path, size, max_megabytes):
    for path in input_paths:
        Image.open(path).resize(size).save(path)
    script = "from dressform.cli import main; assert main() == 0; print(open('/proc/self/status').read())"
    status = subprocess.check_output(
        [sys.executable, "-c", script, "try", *input_paths, "-o", tmp_path / "out.jpg"], text=True
    )
    assert int(status.split("VmHWM:")[1].split()[0]) * 1024 < max_megabytes * 1e6
