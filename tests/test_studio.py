import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

from dressform import ExposureError, NoGarmentError, NoPersonError, OutfitError, PhotoError
from dressform.demo.drawing import rasterize_outline
from dressform.demo.person import FACE, SHIRT, SKIN
from dressform.demo.tops import T_SHIRT
from dressform.imaging.crops import Box, Crop

# (x, y) points on the demo person, in pixels.
BELLY, FOREARM, UPPER_ARM, HAND = (384, 630), (207, 700), (236, 440), (197, 830)
GREEN = (28, 104, 92)


def render_try_on(studio, person, garment):
    return np.asarray(studio.try_on(person, garment).image)


def get_patch(pixels, point, radius=8):
    x, y = point
    return pixels[y - radius : y + radius, x - radius : x + radius].reshape(-1, 3).astype(float)


def compute_color_distance(pixels, point, color):
    return np.linalg.norm(np.median(get_patch(pixels, point), axis=0) - color)


def compute_mean_error(actual, expected):
    return np.abs(actual.astype(float) - expected).mean()


def create_transparent_t_shirt(garment_images, hole):
    """Return the T-shirt as RGBA, with alpha 0 on the background and in the slice `hole`."""
    alpha = (255 * rasterize_outline(T_SHIRT)).astype(np.uint8)
    alpha[hole] = 0
    return np.dstack([garment_images["t-shirt"], alpha])


@pytest.fixture(scope="module")
def t_shirt_result(studio, person, garment_images):
    return render_try_on(studio, person, garment_images["t-shirt"])


def test_garment_color_and_print_are_preserved(t_shirt_result):
    assert compute_color_distance(t_shirt_result, BELLY, GREEN) < 20
    print_mask = (np.abs(t_shirt_result.astype(int) - (250, 180, 64)).max(axis=2) < 35).view(np.uint8)
    _, _, width, height = cv2.boundingRect(print_mask)
    assert 80 < width < 150
    assert 0.6 < height / width < 1.05


def test_pixels_outside_the_edit_are_identical(person_image, t_shirt_result):
    changed = (t_shirt_result != person_image).any(axis=2)
    assert not changed[rasterize_outline(FACE) > 0].any()
    assert not changed[860:].any()
    assert not changed[:, :150].any()
    assert all((get_patch(t_shirt_result, point) == get_patch(person_image, point)).all() for point in (FOREARM, HAND))


def test_long_sleeves_cover_the_arms_and_not_the_hands(studio, person, person_image, garment_images):
    result = render_try_on(studio, person, garment_images["long-sleeved"])
    assert get_patch(result, FOREARM, 16).std(axis=0).min() > 40  # stripes
    assert (get_patch(result, HAND) == get_patch(person_image, HAND)).all()


@pytest.mark.parametrize("tone", [1, 0.45])
def test_tank_top_inpaints_the_arms_in_the_persons_skin_tone(studio, person_image, garment_images, tone):
    is_skin = (
        np.abs(person_image / (person_image.sum(axis=2, keepdims=True) + 1) - np.divide(SKIN, sum(SKIN))).max(axis=2)
        < 0.03
    )
    photo = np.where(is_skin[..., None], person_image * tone, person_image).astype(np.uint8)
    result = render_try_on(studio, photo, garment_images["tank"])
    assert compute_color_distance(result, UPPER_ARM, np.median(get_patch(photo, FOREARM), axis=0)) < 35


@pytest.mark.parametrize("size", [(192, 256), (2304, 3072)])
def test_result_has_the_input_size_and_is_scale_invariant(studio, person_image, garment_images, t_shirt_result, size):
    result = studio.try_on(Image.fromarray(person_image).resize(size), garment_images["t-shirt"]).image
    assert (result.size, result.mode) == (size, "RGB")
    assert (
        compute_mean_error(np.asarray(result.resize((96, 128))), Image.fromarray(t_shirt_result).resize((96, 128))) < 2
    )


@pytest.mark.parametrize("padding", [((0, 0), (2200, 100)), ((1800, 0), (50, 50)), ((1200, 0), (300, 2400))])
def test_result_is_invariant_to_padding(studio, person_image, garment_images, t_shirt_result, padding):
    (top, _), (left, _) = padding
    result = render_try_on(studio, np.pad(person_image, (*padding, (0, 0)), mode="edge"), garment_images["t-shirt"])
    assert compute_mean_error(result[top : top + 1024, left : left + 768], t_shirt_result) < 2


def test_most_prominent_of_two_people_is_selected_and_reported(studio, person, person_image, garment_images):
    smaller = np.pad(cv2.resize(person_image, None, fx=0.625, fy=0.625), ((384, 0), (0, 0), (0, 0)), mode="edge")
    result = studio.try_on(np.hstack([smaller, person_image]), garment_images["t-shirt"])
    assert (np.asarray(result.image)[:, :480] == smaller).all()
    assert compute_color_distance(np.asarray(result.image)[:, 480:], BELLY, GREEN) < 20
    assert "2 people" in result.notes[0]
    assert person.notes == ()


@pytest.mark.parametrize("background", ["white", "colored", "transparent", "white on white"])
def test_garment_is_segmented_on_any_background(studio, garment_images, background):
    expected_mask, garment_image = rasterize_outline(T_SHIRT)[..., None] > 0.5, garment_images["t-shirt"]
    photo = {
        "white": np.where(expected_mask, garment_image, 255),
        "colored": np.where(expected_mask, garment_image, (190, 120, 70)),
        "transparent": np.dstack([garment_image * expected_mask, 255 * expected_mask]),
        "white on white": np.where(expected_mask, 225 + garment_image[..., 1:2] // 7, garment_image),
    }[background].astype(np.uint8)
    actual_mask = (
        studio.garment(photo).segmented.resample_matte(Crop.from_scale(Box.from_image(photo), 1))[..., None] > 0.5
    )
    assert (actual_mask & expected_mask).sum() / (actual_mask | expected_mask).sum() > 0.95


def test_white_print_is_not_segmented_as_a_hole(studio, person):
    garment_image = np.where(rasterize_outline(T_SHIRT)[..., None] > 0.5, 20, 246).astype(np.uint8).repeat(3, axis=2)
    cv2.circle(garment_image, (384, 480), 90, (246, 246, 246), -1)
    assert (render_try_on(studio, person, garment_image)[420:620, 300:470] > 200).mean() > 0.15


def test_white_logo_at_the_side_is_kept_on_a_white_background(studio):
    garment_image = np.where(rasterize_outline(T_SHIRT)[..., None] > 0.5, 20, 255).astype(np.uint8).repeat(3, axis=2)
    garment_image[330:354, 505:535] = 255
    matte = studio.garment(garment_image).segmented.resample_matte(Crop.from_scale(Box.from_image(garment_image), 1))
    assert matte[330:354, 505:535].min() > 0.9


def test_keyhole_at_the_neck_is_segmented_as_background(studio):
    garment_image = np.where(rasterize_outline(T_SHIRT)[..., None] > 0.5, 20, 255).astype(np.uint8).repeat(3, axis=2)
    top = int((garment_image[:, 384, 0] == 20).argmax())
    cv2.ellipse(garment_image, (384, top + 70), (12, 40), 0, 0, 360, (255, 255, 255), -1)
    matte = studio.garment(garment_image).segmented.resample_matte(Crop.from_scale(Box.from_image(garment_image), 1))
    assert matte[top + 45 : top + 95, 380:388].max() < 0.1 < 0.9 < matte[top + 70, 340]


def test_thin_straps_are_rendered(studio, person):
    garment_image = np.full((1024, 768, 3), 246, np.uint8)
    bodice = [(200, 340), (270, 290), (384, 370), (498, 290), (568, 340), (590, 900), (178, 900)]
    cv2.fillPoly(garment_image, [np.array(bodice)], GREEN)
    for top, bottom in (((255, 110), (270, 300)), ((513, 110), (498, 300))):
        cv2.line(garment_image, top, bottom, GREEN, 10)
    shoulders = render_try_on(studio, person, garment_image)[350:365, 250:520]
    for side in np.hsplit(np.abs(shoulders.astype(int) - GREEN).max(axis=2) < 40, 2):
        assert 0.01 < side.mean() < 0.25


def test_a_white_print_stays_on_wide_straps(studio, person, garment_images):
    straps = render_try_on(studio, person, garment_images["tank"])[320:390, 280:490]
    assert (straps.min(axis=2) > 205).sum() > 150


def test_a_lowered_neckline_leaves_both_shoulders_covered(t_shirt_result):
    source_mask = rasterize_outline(SHIRT)[280:340] > 0.5
    result_mask = np.abs(t_shirt_result[280:340].astype(int) - GREEN).max(axis=2) < 45
    for shoulder in (np.s_[:, 305:335], np.s_[:, 433:463]):
        assert (result_mask[shoulder].argmax(axis=0) - source_mask[shoulder].argmax(axis=0)).max() < 12  # 2 cells


def test_studio_and_preprocessed_inputs_are_thread_safe(studio, person, person_image, garment_images):
    jobs = [
        (person_source, garment_source)
        for person_source in (person, person_image)
        for garment_source in (*garment_images.values(), studio.garment(garment_images["tank"]))
    ]
    expected = [render_try_on(studio, *job) for job in jobs]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda job: render_try_on(studio, *job), jobs * 2))
    assert all((result == expected_result).all() for result, expected_result in zip(results, expected * 2, strict=True))


def test_lazy_garment_gives_the_same_result_and_can_be_pickled(studio, person, garment_images, t_shirt_result):
    lazy_garments = [studio.garment(garment_images["t-shirt"], ahead=False) for _ in range(2)]
    for garment in (lazy_garments[0], pickle.loads(pickle.dumps(lazy_garments[1]))):
        assert np.array_equal(render_try_on(studio, person, garment), t_shirt_result)


def test_only_white_mask_pixels_change(studio, person_image, garment_images):
    mask = (255 * rasterize_outline(SHIRT)).astype(np.uint8)
    mask[:, :384] = 0
    result = render_try_on(studio, studio.person(person_image, mask=mask), garment_images["t-shirt"])
    assert (result == person_image)[mask < 128].all()
    assert compute_color_distance(result, (430, 630), GREEN) < 25


@pytest.mark.parametrize("scale", [1, 2])
def test_no_layer_of_an_outfit_changes_pixels_outside_a_confining_mask(studio, person_image, garment_images, scale):
    mask = np.where(rasterize_outline(SHIRT) > 0.5, np.uint8(255), np.uint8(0))
    mask[:, :301] = 0
    photo, mask = (array.repeat(scale, axis=0).repeat(scale, axis=1) for array in (person_image, mask))
    person = studio.person(photo, mask=mask)
    jacket = studio.garment(garment_images["long-sleeved"], category="outerwear")
    top_only = np.asarray(studio.try_on(person, garment_images["t-shirt"]).image)
    outfit = np.asarray(studio.try_on(person, garment_images["t-shirt"], jacket).image)
    assert (top_only == photo)[mask == 0].all()
    assert (outfit == photo)[mask == 0].all()
    assert (outfit != top_only).any(axis=2)[mask > 0].mean() > 0.3


def test_outfit_with_a_bottom_is_rejected_under_a_confining_mask(studio, person_image, garment_images):
    person = studio.person(person_image, mask=(255 * rasterize_outline(SHIRT)).astype(np.uint8))
    with pytest.raises(OutfitError, match="a mask is for a top"):
        studio.try_on(person, garment_images["t-shirt"], studio.garment(garment_images["tank"], category="bottom"))


def test_mask_of_another_size_is_rejected(studio, person_image):
    with pytest.raises(PhotoError, match="768x1024, got 100x100"):
        studio.person(person_image, mask=np.zeros((100, 100), np.uint8))


def test_mask_of_zeros_and_ones_is_rejected(studio, person_image):
    with pytest.raises(PhotoError, match="no white"):
        studio.person(person_image, mask=rasterize_outline(SHIRT).astype(np.uint8))


def test_mask_over_the_groin_is_rejected(studio, person_image):
    mask = np.zeros(person_image.shape[:2], np.uint8)
    mask[300:] = 255
    with pytest.raises(ExposureError, match="groin"):
        studio.person(person_image, mask=mask)


@pytest.mark.parametrize(
    "hole",
    [np.s_[300:560, 230:540], np.s_[:600, 240:530], np.s_[:760, 225:545]],
    ids=["chest cut-out", "deep neckline", "no front"],
)
def test_garment_that_exposes_the_chest_is_rejected(studio, person, garment_images, hole):
    with pytest.raises(ExposureError, match="chest"):
        studio.try_on(person, create_transparent_t_shirt(garment_images, hole))


def test_very_short_top_is_warped_to_cover_the_chest(studio, person, garment_images):
    result = render_try_on(studio, person, create_transparent_t_shirt(garment_images, np.s_[330:]))
    assert all(compute_color_distance(result, point, GREEN) < 20 for point in ((325, 515), (443, 515)))


def test_crop_top_does_not_expose_the_groin(studio, person_image, garment_images):
    tunic_photo = person_image.copy()
    tunic_photo[660:900, 248:520] = person_image[600, 384]
    result = render_try_on(studio, tunic_photo, create_transparent_t_shirt(garment_images, np.s_[590:]))
    assert compute_color_distance(result, (384, 830), SKIN) > 70


def test_photo_without_the_expected_subject_is_rejected(studio, person_image, garment_images):
    blank = np.full((600, 400, 3), 255, np.uint8)
    with pytest.raises(NoPersonError, match="person photo: no person"):
        studio.person(blank)
    with pytest.raises(NoPersonError, match="shows a garment"):
        studio.person(garment_images["t-shirt"])
    with pytest.raises(NoGarmentError, match="garment photo: no garment"):
        studio.garment(blank)
    with pytest.raises(NoGarmentError, match="shows a person, but no bottom"):
        studio.garment(person_image[:640], category="bottom")
