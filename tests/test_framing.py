"""`--size`, `--background` and `--quality`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from store_exports import read_rows

from dressform.catalog.background import replace_background
from dressform.catalog.framing import Framing, frame_person
from dressform.imaging.crops import Box, Crop
from dressform.imaging.writing import is_own_image
from dressform.parsing.labels import Joint, ParseLabel

BLUE = 30, 90, 200


def find_foreground(pixels):
    """A shadow only scales the background's color."""
    gain = pixels[..., 2:] / BLUE[2]
    return (np.abs(pixels - gain * BLUE).max(axis=2) > 20) | (gain[..., 0] < 0.6)


def translate_person(person, left, top, size):
    """Return `person` at an offset in a photo of `size`, which may truncate them."""
    parsed = person.parsed
    image = Image.new("RGB", size, tuple(parsed.photo.pixels[0, 0].tolist()))
    image.paste(Image.fromarray(parsed.photo.pixels), (left, top))
    box = parsed.crop.box.translate_into(Box(-left, -top, 0, 0))
    photo = replace(parsed.photo, pixels=np.asarray(image))
    return replace(parsed, photo=photo, pose=parsed.pose + np.float32([left, top, 0]), crop=Crop(box, parsed.crop.size))


@pytest.mark.parametrize("size", [(300, 400), (400, 400), (150, 400)])
def test_framing_does_not_depend_on_the_position_in_the_photo(person, size):
    first, second = (
        frame_person(translate_person(person, *offset, (1400, 1500)), Framing(size, BLUE))
        for offset in ((20, 30), (600, 400))
    )
    assert first.photo.pixels.shape == (size[1], size[0], 3)
    assert np.abs(first.pose - second.pose).max() < 1.5
    mask = find_foreground(first.photo.pixels)
    assert not mask[:16].any()
    assert not mask[-16:].any()
    assert not mask[:, [0, -1]].any()
    labels = first.resample_probability([ParseLabel.BACKGROUND], Crop.from_scale(Box.from_image(mask), 1)) < 0.5
    assert (labels & mask).sum() / (labels | mask).sum() > 0.9
    assert labels[round(first.pose[Joint.NECK, 1]), round(first.pose[Joint.NECK, 0])]


def test_truncated_body_reaches_the_bottom_edge(person):
    pixels = frame_person(translate_person(person, 200, 300, (1200, 1000)), Framing((400, 400), BLUE)).photo.pixels
    rows = np.flatnonzero(find_foreground(pixels).any(axis=1))
    assert (rows[0], rows[-1]) == (pytest.approx(20, abs=4), 399)


def test_background_is_uniform_except_for_a_shadow_at_the_feet(person):
    pixels = frame_person(translate_person(person, 100, 50, (1000, 1200)), Framing((300, 400), BLUE)).photo.pixels
    assert (pixels[:300, :20] == BLUE).all()
    assert 0.6 * BLUE[2] < pixels[383:388, :, 2].min() < 0.98 * BLUE[2]


def test_translucent_edge_keeps_none_of_the_old_background():
    matte = np.tile(np.interp(np.arange(128), (56, 72), (1, 0)).astype(np.float32), (64, 1))

    def composite_hair(color):
        return (matte[..., None] * (60, 40, 20) + (1 - matte[..., None]) * color).round().astype(np.uint8)

    actual = replace_background(composite_hair((255, 255, 255)), matte, BLUE)
    assert np.abs(actual.astype(int) - composite_hair(BLUE)).max() <= 4


def test_changing_an_option_regenerates_the_result(run_cli, input_paths, tmp_path):
    (tmp_path / "pairs.csv").write_text("person.jpg,shirt.jpg")

    def run_batch(*options):
        assert (
            run_cli("batch", tmp_path / "pairs.csv", "--name", "{sku}-{index}", *options, "-o", tmp_path / "out") == 0
        )
        assert read_rows(tmp_path / "out/manifest.csv")[0]["output"] == path.name
        with Image.open(path) as image:
            return image.size, image.getpixel((2, 2)), image.quantization[0][-1]

    path = tmp_path / "out/shirt-1.jpg"
    size, color, quantization_step = run_batch("--size", "300x360")
    assert (size, color) == ((300, 360), pytest.approx(Image.open(input_paths[0]).getpixel((2, 2)), abs=8))
    options = "--size", "300x360", "--background", "1e5ac8"
    assert run_batch(*options) == (size, pytest.approx(BLUE, abs=2), quantization_step)
    assert run_batch(*options, "--quality", 50)[2] > 5 * quantization_step
    assert is_own_image(path)


@pytest.mark.parametrize("options", ["--quality 0", "--quality 80 --format png", "--raw --size 200x200", "--name x"])
def test_inapplicable_option_is_refused(run_cli, tmp_path, capsys, options):
    assert run_cli("batch", "pairs.csv", *options.split(), "-o", tmp_path / "out") == 1
    assert options.split()[0] in capsys.readouterr().err


def test_store_benchmark_reports_the_export_and_both_catalogs(run_cli, capsys):
    assert run_cli("bench", "store", "--jobs", 1, "--rows", 20, "--json") == 0
    reading, framing = map(json.loads, capsys.readouterr().out.splitlines())
    assert reading["remark"].endswith(" 4 colours")
    assert (framing["peer"], framing["size_wh"]) == ("plain", [768, 1024])
