import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from dressform.imaging.crops import Box, Crop, make_coordinate_grid, transform_points
from dressform.imaging.matting import inpaint_smooth, refine_matte
from dressform.networks.part_warp import compute_anchors
from dressform.networks.warps import sample_images, sample_masks
from dressform.tryon.compositing import TILE_PIXELS, GainMap, blend_in_place, iterate_tiles
from dressform.tryon.default.inputs import GAIN_OFFSET_UINT8, POSE_COORDINATE_GRID
from dressform.tryon.skeleton import Skeleton

rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)
boxes = st.builds(
    lambda x, y, w, h: Box(x, y, x + w, y + h), *[st.integers(-50, 150)] * 2, *[st.integers(80, 2500)] * 2
)
STANDING_SKELETON = Skeleton(
    np.array([(40, 40), (30, 80), (27, 118), (88, 40), (98, 80), (101, 118), (64, 115), (64, 10)], float)
)


@given(boxes, st.floats(0.2, 2))
def test_crop_pixels_match_the_transform_to_the_photo(box, scale):
    photo = make_coordinate_grid((300, 300))
    crop = Crop.from_scale(box & Box(-60, -60, 360, 360), scale)
    expected = transform_points(make_coordinate_grid(crop.size[::-1]).reshape(-1, 2), crop.transform_to_photo)
    is_interior = ((expected > 12) & (expected < 288)).all(axis=1)
    assert np.abs(crop.extract_image(photo).reshape(-1, 2) - expected)[is_interior].max(initial=0) < 0.6 * max(
        1, 1 / scale
    )


@given(boxes)
def test_tiles_partition_the_box(box):
    tile_boxes = [tile.box for tile in iterate_tiles(box)]
    assert [tile_box.top for tile_box in tile_boxes] + [box.bottom] == [box.top] + [
        tile_box.bottom for tile_box in tile_boxes
    ]
    assert all(tile_box.size[0] == box.size[0] and np.prod(tile_box.size) <= TILE_PIXELS for tile_box in tile_boxes)


def test_blending_is_exact_where_alpha_is_zero_or_one():
    image = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, axis=2)
    expected, alpha = image.copy(), np.zeros((16, 8), np.float32)
    alpha[:4] = 1
    blend_in_place(image[:, 4:12], np.full((16, 8, 3), 77, np.uint8), alpha)
    expected[:4, 4:12] = 77
    assert (image == expected).all()


@given(rngs)
def test_inpainting_preserves_known_pixels_and_their_range(rng):
    values = rng.uniform(50, 200, (*rng.integers(2, 60, 2), 3)).astype(np.float32)
    known_mask = rng.random(values.shape[:2]) < rng.uniform(0, 0.5)
    known_mask[0, 0] = True
    filled = inpaint_smooth(np.where(known_mask[..., None], values, 0), known_mask)
    assert np.allclose(filled[known_mask], values[known_mask])
    assert 49.9 < filled.min() <= filled.max() < 200.1


def test_matte_refinement_moves_a_coarse_edge_to_the_color_edge():
    image = np.full((80, 120, 3), 230, np.uint8)
    image[:, :60] = (20, 40, 160)
    coarse_mask = np.tile(np.interp(np.arange(120), (57, 69), (1, 0)).astype(np.float32), (80, 1))
    matte = refine_matte(coarse_mask, image, band_radius=6)
    assert matte[:, :60].min() > 0.95
    assert matte[:, 60:].max() < 0.05


@given(rngs)
def test_any_pose_with_shoulders_gives_finite_inputs(rng):
    pose = np.column_stack([rng.uniform(0, 128, (18, 2)), rng.random(18) < 0.6])
    assert all(np.isfinite(maps).all() for maps in Skeleton.from_pose(pose).build_warp_inputs(POSE_COORDINATE_GRID))


@given(rngs)
def test_each_warp_maps_joints_to_their_garment_anchors(rng):
    anchors = compute_anchors(torch.tensor(rng.normal(0, 0.2, (1, 16))))[0].numpy()
    weights, _ = STANDING_SKELETON.build_warp_inputs(STANDING_SKELETON.points[None, :7])
    sampling_grids = np.einsum("pan,pac->pnc", weights[:, :, 0], anchors)
    assert np.allclose(sampling_grids[0, [0, 3, 6]], anchors[0, :3], atol=1e-4)
    assert np.allclose(sampling_grids[1, :3], anchors[1, :3], atol=1e-3)
    assert np.allclose(sampling_grids[2, 3:6], anchors[2, :3], atol=1e-3)


def test_warps_preserve_orientation():
    anchors = compute_anchors(torch.zeros(1, 16))[0].numpy()
    sampling_grids = np.einsum("pahw,pac->pchw", STANDING_SKELETON.build_warp_inputs(POSE_COORDINATE_GRID)[0], anchors)
    gradient_y, gradient_x = np.gradient(sampling_grids, axis=(2, 3))
    jacobian_determinants = gradient_x[:, 0] * gradient_y[:, 1] - gradient_x[:, 1] * gradient_y[:, 0]
    assert (jacobian_determinants[0] > 0).all()
    assert all(
        (
            jacobian_determinants[1 + arm][
                STANDING_SKELETON.compute_body_coordinates(POSE_COORDINATE_GRID).arm_distances[arm] < 0.15
            ]
            > 0
        ).all()
        for arm in (0, 1)
    )


@given(rngs, st.sampled_from([0, 0.05, 0.9]))
def test_blending_into_a_view_matches_linear_interpolation(rng, soft_fraction):
    image, foreground = rng.integers(0, 256, (2, 50, 60, 3), np.uint8)
    alpha = np.where(rng.random((30, 40)) < soft_fraction, rng.random((30, 40)), rng.integers(0, 2, (30, 40)))
    expected, region = image.astype(float), np.s_[5:35, 11:51]
    expected[region] += alpha[..., None] * (foreground[region] - expected[region])
    blend_in_place(image[region], foreground[region], alpha.astype(np.float32))
    assert np.abs(image - expected).max() < 1


@given(rngs)
def test_uint8_gain_matches_float_gain(rng):
    image, gain = rng.integers(0, 256, (20, 20, 3), np.uint8), rng.uniform(0.5, 1.5, (20, 20)).astype(np.float32)
    crop = Crop.from_scale(Box.from_image(image), 1)
    actual = GainMap(gain, crop).apply_gain(image, crop)
    assert np.abs(actual - ((image + GAIN_OFFSET_UINT8) * gain[..., None] - GAIN_OFFSET_UINT8).clip(0, 255)).max() < 2


@given(rngs)
def test_mask_sampling_matches_image_sampling_beyond_the_borders(rng):
    masks, sampling_grids = (
        torch.tensor(rng.random((2, 3, 9, 7))),
        torch.tensor(rng.uniform(-1.6, 1.6, (2, 3, 2, 5, 6))),
    )
    assert torch.allclose(
        sample_masks(masks, sampling_grids), sample_images(masks[:, :, None], sampling_grids).squeeze(2)
    )
