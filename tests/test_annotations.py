import json

import numpy as np
import pytest
from PIL import Image

from dressform import DataError
from dressform.datasets.annotations import Annotations
from dressform.datasets.label_maps import LIP_COLORS, VOC_COLORS
from dressform.parsing.labels import LipLabel, ParseLabel
from dressform.tryon.cp_vton.inputs import PersonCrop

PARSE_PATH, POSE_PATH = "image-parse/a_0.png", "pose/a_0_keypoints.json"
LIP_TO_ATR = {
    0: 0,
    LipLabel.HAIR: 2,
    LipLabel.UPPER_CLOTHES: 4,
    LipLabel.PANTS: 6,
    LipLabel.FACE: 11,
    LipLabel.LEFT_ARM: 14,
    LipLabel.RIGHT_ARM: 15,
}


def load_person(split_directory):
    return Annotations(split_directory).load_person(split_directory / "image/a_0.jpg")


def create_palette_image(index, colors):
    image = Image.fromarray(index)
    image.putpalette(colors.astype(np.uint8).tobytes())
    return image


def remap_labels(labels, mapping):
    return np.uint8([mapping.get(label, 16) for label in range(len(LipLabel))])[labels]


@pytest.mark.parametrize(
    "create_image",
    [
        lambda labels: create_palette_image(labels, LIP_COLORS),
        lambda labels: create_palette_image(labels, VOC_COLORS),
        lambda labels: create_palette_image(labels, np.random.default_rng(0).integers(0, 256, (21, 3))),
        lambda labels: create_palette_image(20 - labels, LIP_COLORS[::-1]),
        lambda labels: Image.fromarray(labels).convert("RGB"),
        lambda labels: Image.fromarray(labels.astype(np.uint16)),
        lambda labels: create_palette_image(labels, LIP_COLORS.clip(max=254)).convert("RGB"),
        lambda labels: create_palette_image(labels, VOC_COLORS).convert("RGBA"),
    ],
)
def test_a_label_map_reads_the_same_however_it_was_saved(annotated_split, annotation, create_image):
    create_image(annotation[0]).save(annotated_split / PARSE_PATH)
    assert np.array_equal(load_person(annotated_split).dataset_maps.labels, annotation[0])


def test_another_numbering_is_never_read_as_lip_but_its_labels_file_is_applied(annotated_split, annotation):
    labels = np.where(np.isin(annotation[0], list(LIP_TO_ATR)), annotation[0], 0)
    Image.fromarray(remap_labels(labels, LIP_TO_ATR)).save(annotated_split / PARSE_PATH)
    with pytest.raises(DataError, match=r"numbered another way.*labels\.json"):
        load_person(annotated_split)
    (annotated_split / "labels.json").write_text(
        json.dumps({value: LipLabel(lip).name.title() for lip, value in LIP_TO_ATR.items()})
    )
    assert np.array_equal(load_person(annotated_split).dataset_maps.labels, labels)


def test_colors_can_be_named_and_a_face_is_found_in_plain_skin(annotated_split, annotation):
    colors = {"background": "#000000", "hair": "#112233", "skin": "#445566", "top": "#778899", "other": "#aabbcc"}
    index = remap_labels(
        annotation[0], {0: 0, LipLabel.HAIR: 1, LipLabel.FACE: 2, LipLabel.LEFT_ARM: 2, LipLabel.UPPER_CLOTHES: 3}
    ).clip(max=4)
    palette = np.array([list(bytes.fromhex(color[1:])) for color in colors.values()])
    create_palette_image(index, palette).convert("RGB").save(annotated_split / PARSE_PATH)
    (annotated_split / "labels.json").write_text(json.dumps({color: name for name, color in colors.items()}))
    labels = load_person(annotated_split).dataset_maps.labels
    assert np.array_equal(labels == LipLabel.UPPER_CLOTHES, annotation[0] == LipLabel.UPPER_CLOTHES)
    assert (labels[annotation[0] == LipLabel.FACE] == LipLabel.FACE).mean() > 0.7


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda image, file: create_palette_image(np.asarray(image), LIP_COLORS).convert("L").save(file), "brightness"),
        (lambda image, file: image.save(file, "JPEG"), "a JPEG blurs"),
        (
            lambda image, file: image.resize((256, 256), Image.Resampling.NEAREST).save(file),
            "expected the aspect ratio of",
        ),
        (lambda image, file: file.unlink(), "image-parse/ has no file"),
        (lambda image, file: (file.parents[1] / "labels.json").write_text('["background"]'), "does not list"),
        (lambda image, file: (file.parents[1] / "labels.json").write_text('["kilt"]'), "'kilt' is not a label"),
    ],
)
def test_an_unusable_label_map_names_its_cause(annotated_split, annotation, corrupt_file, message):
    corrupt_file(Image.fromarray(annotation[0]), annotated_split / PARSE_PATH)
    with pytest.raises(DataError, match=message):
        load_person(annotated_split)


def write_poses(split_directory, *poses, key="pose_keypoints_2d"):
    (split_directory / POSE_PATH).write_text(json.dumps({"people": [{key: pose.ravel().tolist()} for pose in poses]}))


def test_each_count_of_keypoints_gives_the_same_joints(annotated_split, annotation):
    pose, expected = annotation[1], load_person(annotated_split).pose
    write_poses(annotated_split, np.vstack([pose[:8], (pose[8] + pose[11]) / 2, pose[8:], np.zeros((6, 3))]))
    assert np.array_equal(load_person(annotated_split).pose, expected)
    write_poses(annotated_split, pose[[0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10]])
    expected = expected.copy()
    expected[1] = expected[[2, 5]].mean(axis=0)
    np.testing.assert_allclose(load_person(annotated_split).pose, expected)


def test_of_two_people_the_labelled_one_is_selected(annotated_split, annotation):
    expected = load_person(annotated_split).pose
    write_poses(annotated_split, annotation[1] * (0.2, 0.2, 1), annotation[1])
    assert np.array_equal(load_person(annotated_split).pose, expected)


@pytest.mark.parametrize(
    ("poses", "message"),
    [
        (lambda pose: [], "lists nobody"),
        (lambda pose: [pose[:15]], "expected 17, 18 or 25 keypoints, got 15"),
        (lambda pose: [pose * (4, 4, 1)], "another size"),
        (lambda pose: [pose * (0.25, 0.25, 1)], "another size"),
        (lambda pose: [pose.ravel()[:-1]], "expected OpenPose's JSON"),
    ],
)
def test_an_unusable_pose_names_its_cause(annotated_split, annotation, poses, message):
    write_poses(annotated_split, *poses(annotation[1]))
    with pytest.raises(DataError, match=message):
        load_person(annotated_split)


def test_maps_may_be_smaller_than_their_photos(annotated_split, annotation):
    expected, _ = PersonCrop.from_parsed_person(load_person(annotated_split), plus=False)
    Image.fromarray(annotation[0][1::2, 1::2]).save(annotated_split / PARSE_PATH)
    assert (
        PersonCrop.from_parsed_person(load_person(annotated_split), plus=False)[0].labels == expected.labels
    ).mean() > 0.98


def test_ten_is_the_neck_in_viton_hd_and_lips_missing_neck_is_skin(annotated_split, annotation):
    labels, (x, y) = annotation[0].copy(), annotation[1][1, :2].astype(int)
    neck = slice(y - 30, y), slice(x - 15, x + 15)
    for value, directory in ((0, "image-parse"), (10, "image-parse-v3")):
        labels[neck] = value
        Image.fromarray(labels).save(annotated_split / PARSE_PATH)
        (annotated_split / "image-parse").rename(annotated_split / directory)
        parsed_person = load_person(annotated_split)
        column, row = (parsed_person.crop.transform_from_photo @ (x, y - 15, 1)).astype(int)
        assert parsed_person.label_probabilities[ParseLabel.SKIN, row, column] == 1


@pytest.mark.parametrize("white", [1, 255])
def test_a_product_mask_may_be_a_jpeg_or_hold_ones(annotated_split, annotation, white):
    Image.fromarray(annotation[2] * np.uint8(white)).save(
        annotated_split / "cloth-mask/a_1.jpg", "PNG" if white == 1 else None
    )
    segmented_garment = Annotations(annotated_split).load_garment(annotated_split / "cloth/a_1.jpg")
    assert segmented_garment.matte.mean() == pytest.approx(annotation[2].mean(), abs=0.002)


def test_an_inverted_mask_is_refused(annotated_split, annotation):
    Image.fromarray(~annotation[2] * np.uint8(255)).save(annotated_split / "cloth-mask/a_1.jpg")
    with pytest.raises(DataError, match="inverted"):
        Annotations(annotated_split).load_garment(annotated_split / "cloth/a_1.jpg")


def test_real_annotations_agree_with_the_parser(data_directory, studio):
    split = data_directory / "viton-hd/val"
    for file in sorted((split / "image").iterdir())[:4]:
        annotated, parsed = Annotations(split).load_person(file), studio.person(file).parsed
        assert (annotated.compute_label_map(annotated.crop) == parsed.compute_label_map(annotated.crop)).mean() > 0.85


def get_cache_revision(split_directory):
    return Annotations(split_directory).get_cache_revision(
        split_directory / "image/a_0.jpg", split_directory / "cloth/a_1.jpg"
    )


@pytest.mark.parametrize("pose_directory", ["openpose-json", "openpose_json"])
def test_label_ten_is_the_neck_in_the_original_viton_hd_layout(annotated_split, annotation, pose_directory):
    labels, (x, y) = annotation[0].copy(), annotation[1][1, :2].astype(int)
    labels[y - 30 : y, x - 15 : x + 15] = 10
    Image.fromarray(labels).save(annotated_split / PARSE_PATH)
    assert get_cache_revision(annotated_split) == b""
    (annotated_split / "pose").rename(annotated_split / pose_directory)
    assert (load_person(annotated_split).dataset_maps.labels[labels == 10] == LipLabel.SKIN).all()
    assert get_cache_revision(annotated_split)


@pytest.mark.parametrize("pose_directory", ["pose", "openpose_json"])
def test_label_ten_on_the_chest_is_a_jumpsuit_in_lip_layouts(annotated_split, annotation, pose_directory):
    labels = np.where(np.isin(annotation[0], [5, 6, 7]), np.uint8(LipLabel.JUMPSUIT), annotation[0])
    Image.fromarray(labels).save(annotated_split / PARSE_PATH)
    (annotated_split / "pose").rename(annotated_split / pose_directory)
    assert np.array_equal(load_person(annotated_split).dataset_maps.labels, labels)


def test_body_mask_is_thresholded_at_zero(annotated_split, annotation):
    mask = np.where(annotation[0] == LipLabel.FACE, np.uint8(255), annotation[0])
    (annotated_split / "image-mask").mkdir()
    Image.fromarray(mask).save(annotated_split / "image-mask/a_0.png")
    assert np.array_equal(load_person(annotated_split).dataset_maps.plus_body, mask > 0)
    assert get_cache_revision(annotated_split)
