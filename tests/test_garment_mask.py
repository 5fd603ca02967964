"""A user's mask replaces the parser's segmentation of a garment photo, in every interface."""

import base64
import io
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import ExifTags, Image
from store_exports import read_rows

from dressform import PhotoError
from dressform.datasets.pairs import read_pairs
from dressform.demo.garments import draw_other_garments
from dressform.imaging.crops import Box, Crop
from dressform.parsing.labels import ParseLabel


def get_garment_mask(garment):
    full_crop = Crop.from_scale(Box.from_image(garment.segmented.photo.pixels), 1)
    return garment.segmented.resample_matte(full_crop) > 0.5


def encode_png(image, **options):
    image.save(buffer := io.BytesIO(), "PNG", **options)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def shirt_mask(studio, garment_images):
    """The T-shirt without its lowest rows, as (H, W) uint8."""
    mask = get_garment_mask(studio.garment(garment_images["t-shirt"], ahead=False))
    mask[int(np.quantile(np.nonzero(mask)[0], 0.85)) :] = False
    return mask * np.uint8(255)


@pytest.fixture
def working_directory(input_paths, shirt_mask, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(shirt_mask).save("mask.png")


def test_mask_selects_and_classifies_one_of_two_garments(studio, garment_images):
    images = {"top": garment_images["t-shirt"], "bottom": next(iter(draw_other_garments().values()))}
    photo = np.hstack(list(images.values()))
    for category, image in images.items():
        single_mask = get_garment_mask(studio.garment(image, ahead=False))
        expected = np.hstack([single_mask & (name == category) for name in images])
        garment = studio.garment(photo, mask=expected * np.uint8(255), ahead=False)
        assert garment.category == category
        assert (get_garment_mask(garment) != expected).sum() < 0.01 * expected.sum()


@pytest.mark.parametrize(("label", "category"), [(ParseLabel.TOP, "top"), (ParseLabel.BOTTOM, "bottom")])
def test_mask_selects_a_worn_garment(label, category, studio, person, person_image):
    mask = person.parsed.compute_label_map(Crop.from_scale(Box.from_image(person_image), 1)) == label
    garment = studio.garment(person_image, mask=mask * np.uint8(255), ahead=False)
    assert (garment.category, garment.segmented.is_from_person) == (category, True)
    assert garment.segmented.box.size[1] == pytest.approx(np.ptp(np.nonzero(mask)[0]), rel=0.05)
    with pytest.raises(PhotoError, match="pass the original photo"):
        studio.garment(garment, mask=mask * np.uint8(255))


def test_every_encoding_of_a_mask_gives_the_same_matte(studio, garment_images, shirt_mask):
    image, exif = Image.fromarray(shirt_mask), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sources = [
        *(encode_png(image.convert(mode)) for mode in ("1", "P", "RGB", "RGBA")),
        encode_png(Image.fromarray(np.dstack([shirt_mask] * 4))),
        encode_png(Image.fromarray(shirt_mask * np.uint16(257))),
        encode_png(image.transpose(Image.Transpose.ROTATE_90), exif=exif),
    ]
    expected = studio.image_parser.segment_garment(garment_images["t-shirt"], mask=shirt_mask)
    for source in sources:
        assert np.array_equal(studio.image_parser.segment_garment(expected, mask=source).matte, expected.matte)


def test_invalid_mask_names_the_cause(studio, garment_images, shirt_mask):
    speck = np.zeros_like(shirt_mask)
    speck[50:53, 50:53] = 255
    for mask, message in (
        (shirt_mask[1:], "upright garment photo"),
        (0 * speck, "is empty"),
        (speck, "at least 24x24"),
        (speck | np.flip(speck), "at least 0.4%"),
    ):
        with pytest.raises(PhotoError, match=f"the garment mask: .*{message}"):
            studio.garment(garment_images["t-shirt"], mask=mask)


@pytest.mark.usefixtures("working_directory")
def test_try_uses_the_mask_and_prints_the_type(run_cli, studio, capsys):
    command = ["try", "person.jpg", "shirt.jpg", "--garment-mask", "mask.png"]
    assert run_cli(*command, "-o", "result.png") == 0
    assert capsys.readouterr().out == "shirt.jpg: top (t-shirt)\n"
    result = studio.try_on("person.jpg", studio.garment("shirt.jpg", mask="mask.png"))
    assert np.array_equal(Image.open("result.png"), result.image)
    assert run_cli(*command, "--garment-mask", "auto", "-o", "other.png") == 1
    assert "--garment-mask once for each" in capsys.readouterr().err
    assert run_cli(*command, "-o", "mask.png", "--overwrite") == 1
    assert "one of the inputs" in capsys.readouterr().err


@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize("command", [["batch", "table.csv"], ["catalog", "table.csv", "person.jpg"]])
def test_job_reads_the_mask_column_and_follows_its_content(command, run_cli, shirt_mask):
    header, row = ("person,garment", "person.jpg,shirt.jpg") if command[0] == "batch" else ("path", "shirt.jpg")
    Path("table.csv").write_text(f"{header},Garment Mask\n{row},mask.png\n")
    assert run_cli(*command, "-o", "job") == 0
    (row,) = read_rows("job/manifest.csv")
    assert (row["category"], row["garment_mask"]) == ("top", "../mask.png")
    Image.fromarray(0 * shirt_mask).save("mask.png")
    assert run_cli(*command, "-o", "job") == 1
    assert "mask.png: the mask is empty" in read_rows("job/manifest.csv")[0]["reason"]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("garment,garment2,garment2_mask", "a.jpg,b.jpg,m.png", [None, "m.png"]),
        ("garment,garment2,garment_mask", "a.jpg,b.jpg,m.png", ["m.png", None]),
        ("top,skirt,skirt_mask,top_mask", "a.jpg,b.jpg,m.png,-", [None, "m.png"]),
        ("top,skirt,garment_mask", ",b.jpg,m.png", ["m.png"]),
        ("top,skirt,garment_mask", "a.jpg,b.jpg,m.png", "is ambiguous"),
        ("top,skirt,skirt_mask", "a.jpg,,m.png", "names no garment"),
    ],
)
def test_each_mask_column_belongs_to_one_garment(header, cells, expected, tmp_path):
    (tmp_path / "pairs.csv").write_text(f"person,{header}\np.jpg,{cells}\n")
    (pair,) = read_pairs(tmp_path / "pairs.csv")
    if isinstance(expected, str):
        assert expected in pair.error_message
    else:
        assert [item.mask and item.mask.name for item in pair.outfit] == expected


def test_api_accepts_a_mask_and_reports_the_type(serve_api, studio, input_paths, shirt_mask):
    person, garment = (path.read_bytes() for path in input_paths)
    files = {"person": person, "garment": garment, "garment_mask": encode_png(Image.fromarray(shirt_mask))}
    expected = studio.try_on(person, studio.garment(garment, mask=shirt_mask)).image
    with serve_api() as (url, _), httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        response = client.post("/v1/try-on", files=files, data={"format": "png"})
        assert response.headers["dressform-categories"] == '["top"]'
        assert np.array_equal(Image.open(io.BytesIO(response.content)), expected)
        invalid_files = {"garment": garment, "garment_mask": encode_png(Image.fromarray(shirt_mask[1:]))}
        body = {name: base64.b64encode(content).decode() for name, content in invalid_files.items()}
        error = client.post("/v1/garments", json=body).json()
        assert (error["code"], error["field"]) == ("bad_photo", "garment_mask")
        error = client.post("/v1/try-on", files=[*files.items(), ("garment", garment)]).json()
        assert (error["code"], error["field"]) == ("invalid_request", "garment_mask")
