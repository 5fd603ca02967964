"""Turn the fitter's small maps into the picture: what the old top hid first, then the product's own pixels."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple, Self

import cv2
import numpy as np

from dressform.arrays import Array, make_read_only
from dressform.imaging.crops import Box, Crop, resize_image, transform_points
from dressform.imaging.morphology import multiply_masks, to_uint8_mask
from dressform.tryon.compositing import (
    GainMap,
    SignedDistanceMask,
    apply_shadow,
    blend_in_place,
    get_fine_crop,
    iterate_tiles,
)
from dressform.tryon.default.inputs import CROP_SIZE, FINE_CROP_SIZE, GARMENT_PARTS
from dressform.tryon.default.shading_inputs import compute_channel_exponents
from dressform.tryon.rules.backdrop import raised
from dressform.tryon.rules.light import ShadingMaps, compute_gain, contact_shadow
from dressform.tryon.rules.outlines import estimate_signed_distance
from dressform.tryon.rules.straps import strap_alpha, strap_outlines
from dressform.tryon.rules.textures import sample_texture
from dressform.tryon.rules.upper_body import UpperBodyInputs
from dressform.tryon.rules.upper_garment import UpperGarmentInputs
from dressform.tryon.rules.warp_prediction import WarpPrediction

LEAST_TEXTURED = 0.01  # square torso lengths of bottom, below which its plain colour will do
PORES, MOTTLING = 0.007, 0.025
SHADOW_REACH = 4  # frame pixels past the outline


class GarmentTile(NamedTuple):
    window: Crop
    colours: Array  # unlit
    alpha: Array
    through: Array  # how much shows of what lies beneath, which the cloth shades too


class UncoveredBody(NamedTuple):
    """What the old top hid, as far as that is known without the light."""

    window: Crop  # of `bottom` and `bare`
    bottom: Array
    bare: Array  # 1 where the body is skin
    skin_depth: Array
    meeting: Box  # where skin and bottom meet in the open
    body: SignedDistanceMask

    @classmethod
    def from_warp(cls, pixels: Array, canvas: UpperBodyInputs, fit: WarpPrediction) -> Self:
        frame, skin_depth = canvas.network_crop, estimate_signed_distance(fit.skin_logit_margin)
        shown = (
            (fit.garment_signed_distance < -1) & (fit.body_logit_margin > 0) & (canvas.exposure_zones.erase_mask > 0.9)
        )
        if np.count_nonzero(shown & (fit.skin_logit_margin < 0)) > LEAST_TEXTURED * canvas.skeleton.torso_length**2:
            window = canvas.detail_crop
            bottom = raised(
                canvas.inpainting_sources().bottom,
                frame,
                canvas.inpainting_sources().sure_bottom,
                window.extract_image(pixels),
                window,
            )
        else:
            window = get_fine_crop(frame)
            bottom = cv2.resize(canvas.inpainting_sources().bottom, window.size)
        bare = window.resample_image(0.5 + 2.5 * skin_depth, frame).clip(0, 1)
        meeting = frame.get_mask_box(shown & (np.abs(skin_depth) < 1), margin=2)
        return cls(window, bottom, bare, skin_depth, meeting, SignedDistanceMask(fit.body_signed_distance, frame))


def composite_body(picture: Array, canvas: UpperBodyInputs, uncovered: UncoveredBody, skin: Array) -> None:
    """`skin` is from `lit_skin`."""
    frame, (window, bottom, bare, skin_depth, meeting, body) = canvas.network_crop, uncovered
    colours, skin = (
        bottom.copy(),
        skin if window == get_fine_crop(frame) else window.resample_image(skin, get_fine_crop(frame)),
    )
    blend_in_place(colours, skin, bare)
    for tile in iterate_tiles(
        frame.get_mask_box(canvas.exposure_zones.erase_mask > 0, margin=1.5) & canvas.detail_crop.box
    ):
        fill, figure = canvas.inpainting_sources().backdrop.in_tile(tile), tile.resample_image(colours, window)
        # Skin and bottom seldom meet in the open, so only there are they parted at the photo's size.
        for piece in iterate_tiles(meeting & tile.box):
            part = figure[piece.box.translate_into(tile.box).slices]
            part[:] = piece.resample_image(bottom, window)
            blend_in_place(
                part, piece.resample_image(skin, window), SignedDistanceMask(skin_depth, frame).render_alpha(piece)
            )
        blend_in_place(fill, figure, body.render_alpha(tile))
        blend_in_place(picture[tile.box.slices], fill, tile.resample_image(canvas.erase_mask, canvas.detail_crop))


def shade_skin(canvas: UpperBodyInputs, light: ShadingMaps) -> Array:
    """The colours of skin all over the `finer` frame."""
    fine, skin = (
        get_fine_crop(canvas.network_crop),
        cv2.convertScaleAbs(canvas.inpainting_sources().complexion.lit(light.skin).clip(0, 255)),
    )
    skin = cv2.resize(skin, fine.size, interpolation=cv2.INTER_CUBIC)
    if light.fine_skin is not None and fine.size == FINE_CROP_SIZE:
        relief = light.fine_skin - cv2.resize(resize_image(light.fine_skin, CROP_SIZE), FINE_CROP_SIZE)
        skin = GainMap(cv2.exp(relief + _grain()), fine).apply_gain(skin, fine)
    return skin


@cache
def _grain() -> Array:
    """Log gains at `FINE_FRAME` size: pores and mottling, without which skin looks like plastic."""
    noise = np.random.default_rng(0).standard_normal(FINE_CROP_SIZE[::-1], np.float32)
    return make_read_only(PORES * noise + MOTTLING * cv2.GaussianBlur(noise, (0, 0), 1.5))


class PartSampler:
    """Samples the warped garment in crops of one `scale`. Each sleeve is laid over the parts before it."""

    def __init__(
        self, upper_body: UpperBodyInputs, garment: UpperGarmentInputs, warp: WarpPrediction, scale: float = 1
    ) -> None:
        self._network_crop = upper_body.network_crop
        self._texture = garment.textures().select_level(warp.garment_height / self._network_crop.scale * scale)
        self._grids = garment.compute_sampling_grids(warp, upper_body.torso_coordinates[1], self._texture)
        self._sleeves = []
        for index in (1, 2):
            margin = warp.compute_logit_margin([GARMENT_PARTS[index]], GARMENT_PARTS[:index])
            # A sleeve is sampled only near the garment, which keeps its box small.
            distance = np.minimum(estimate_signed_distance(margin), warp.garment_signed_distance + 2)
            self._sleeves.append(SignedDistanceMask(distance, self._network_crop))

    def __call__(self, crop: Crop) -> Array:
        """Return the (H, W, 3) uint8 image in `crop`."""
        image = sample_texture(self._texture, self._grids[0], self._network_crop, crop)
        for sleeve, grid in zip(self._sleeves, self._grids[1:], strict=True):
            for tile in iterate_tiles(sleeve.box & crop.box) if crop.size == crop.box.size else [crop]:
                region = image if tile == crop else image[tile.box.translate_into(crop.box).slices]
                colors = sample_texture(self._texture, grid, self._network_crop, tile)
                blend_in_place(region, colors, sleeve.render_alpha(tile))
        return image


def list_straps(upper_body: UpperBodyInputs, garment: UpperGarmentInputs, warp: WarpPrediction) -> list[Array]:
    """The polygon of each strap that is too thin for the warp network, in the network crop."""
    if not garment.strap_width:
        return []
    masks = warp.garment_signed_distance > 0.3, warp.body_logit_margin > 0
    return strap_outlines(*masks, upper_body.skeleton, upper_body.torso_coordinates, garment.strap_width)


def iterate_garment_tiles(
    canvas: UpperBodyInputs, cloth: UpperGarmentInputs, fit: WarpPrediction, body: SignedDistanceMask
) -> Iterator[GarmentTile]:
    frame, outline, shadow = (
        canvas.network_crop,
        SignedDistanceMask(fit.garment_signed_distance, canvas.network_crop),
        to_uint8_mask(contact_shadow(fit)),
    )
    sample_parts, straps = PartSampler(canvas, cloth, fit), list_straps(canvas, cloth, fit)
    corners = np.vstack([outline.box.corners, *(transform_points(strap, frame.transform_to_photo) for strap in straps)])

    for tile in iterate_tiles(Box.from_points(corners, SHADOW_REACH / frame.scale) & canvas.detail_crop.box):
        colours = sample_parts(tile)
        alpha, free = outline.render_alpha(tile), tile.resample_image(canvas.editable_mask, canvas.detail_crop)
        if straps:
            alpha = np.maximum(alpha, strap_alpha(straps, frame, tile) * body.render_alpha(tile))
        alpha, shade = multiply_masks(alpha, free), multiply_masks(tile.resample_image(shadow, frame), free)
        yield GarmentTile(tile, colours, alpha, multiply_masks(~alpha, ~shade))


def compute_garment_gain(frame: Crop, cloth: UpperGarmentInputs, light: ShadingMaps) -> GainMap:
    return GainMap(
        compute_gain(light.cloth, cloth.headroom),
        Crop(frame.box, FINE_CROP_SIZE),
        compute_channel_exponents(cloth.mean_color),
    )


def composite_garment(picture: Array, gain: GainMap, pieces: Iterable[GarmentTile]) -> None:
    for tile, colours, alpha, through in pieces:
        part = picture[tile.box.slices]
        cv2.add(apply_shadow(part, through), apply_shadow(gain.apply_gain(colours, tile), alpha), dst=part)
