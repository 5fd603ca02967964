"""Light on the new cloth, on painted skin, and on what the cloth overhangs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from dressform.arrays import Array, smoothstep
from dressform.imaging.crops import resize_image
from dressform.models.session import TypedGraph
from dressform.tryon.default.graph_outputs import ShadingOutputs
from dressform.tryon.default.inputs import CROP_SIZE, FINE_CROP_SIZE, GARMENT_PARTS
from dressform.tryon.default.shading_inputs import build_shading_input
from dressform.tryon.rules.outlines import estimate_signed_distance
from dressform.tryon.rules.upper_body import UpperBodyInputs
from dressform.tryon.rules.upper_garment import UpperGarmentInputs
from dressform.tryon.rules.warp_prediction import WarpPrediction

CONTACT_SHADOW, SLEEVE_SHADOW = 0.18, 0.3
BORROWED = 0.5  # of the old top's folds, which look like stains at their full depth on other cloth
FOLD_ROOM = 0.06  # the brightest cloth is dimmed until it has this much log gain to spare for its folds
# Without a shader:
CLOTH_LIGHT = 0.2  # of the fitter's, whose smooth shade looks airbrushed over the product's own
RIM_SHADE = 0.16  # log gain at the outline of cloth that would otherwise melt into its backdrop


@dataclass(frozen=True, eq=False)
class ShadingMaps:
    """Log gains."""

    skin: Array  # (3, H, W), on the person's tone
    cloth: Array  # at `FINE_FRAME` size
    fine_skin: Array | None = None  # at that size too. `skin` holds all of it but the finest relief


def schedule_shading(
    canvas: UpperBodyInputs, cloth: UpperGarmentInputs, fit: WarpPrediction, shader: TypedGraph[ShadingOutputs] | None
) -> Callable[[], ShadingMaps]:
    """The shader runs when the light is first called for, so that the cloth can be sampled meanwhile."""
    if shader is None:
        return cache(lambda: _light_from(canvas, cloth, fit, fit.log_gains[1:]))
    maps, pose = build_shading_inputs(canvas, cloth, fit)
    return cache(lambda: _light_from(canvas, cloth, fit, *shader(maps, pose)))


def _light_from(
    canvas: UpperBodyInputs, cloth: UpperGarmentInputs, fit: WarpPrediction, skin: Array, fine: Array | None = None
) -> ShadingMaps:
    """Without `fine`, skin is shaded only about its mean, and cloth gets a plainer light."""
    if fine is not None:
        on_cloth, on_skin = (cv2.blur(gain, (2, 2)) for gain in fine)
        return ShadingMaps(
            skin + resize_image(on_skin, CROP_SIZE), _under_crossed_sleeves(canvas, fit, on_cloth), on_skin
        )
    if fit.uncovered_mask.any():
        skin = skin - np.log(np.exp(skin[:, fit.uncovered_mask]).mean(axis=1))[:, None, None]
    on_cloth = cv2.resize(_plain_light(canvas, cloth, fit), FINE_CROP_SIZE, interpolation=cv2.INTER_CUBIC)
    return ShadingMaps(skin, _under_crossed_sleeves(canvas, fit, on_cloth))


def build_shading_inputs(
    canvas: UpperBodyInputs, cloth: UpperGarmentInputs, fit: WarpPrediction
) -> tuple[Array, Array]:
    masks, _, pose = canvas.inputs
    folds = BORROWED * compute_fold_strength(cloth.headroom) * canvas.inpainting_sources().folds
    return build_shading_input(
        fit.layout,
        masks[1:3],
        canvas.inpainting_sources().complexion,
        folds,
        cloth.mean_color,
        canvas.inpainting_sources().backdrop.colour,
    ), pose


def _plain_light(canvas: UpperBodyInputs, cloth: UpperGarmentInputs, fit: WarpPrediction) -> Array:
    light = CLOTH_LIGHT * fit.log_gains[0] + compute_fold_strength(cloth.headroom) * canvas.inpainting_sources().folds
    if alike := smoothstep(np.abs(cloth.mean_color - canvas.inpainting_sources().backdrop.colour).max(), 24, 10):
        rim = 1 - _soft((fit.garment_signed_distance > 0) | fit.continues, 1.6)
        light -= 2 * RIM_SHADE * alike * rim.clip(max=0.5) ** 1.5
    return np.asarray(light)


def compute_fold_strength(headroom: float) -> float:
    """Light bounces about in pale cloth and fills its folds."""
    return min(0.5 + headroom, 1)


def compute_gain(light: Array, headroom: float) -> Array:
    """The gain from a log gain, on cloth that has so much room before it burns out."""
    return cv2.exp((light - max(FOLD_ROOM - headroom, 0)).clip(-np.inf, headroom))


def contact_shadow(fit: WarpPrediction) -> Array:
    """The share of light, in the frame, that skin and bottom lose just below a hem. It is exactly 0 elsewhere."""
    overhead = _lowered(_soft((0.5 + fit.garment_signed_distance).clip(0, 1), 0.9))
    on_body = fit.body_logit_margin.clip(0, 2) / 2 * ~fit.continues
    return np.asarray(CONTACT_SHADOW * (overhead - 0.03).clip(0, 0.7) * on_body)


def _under_crossed_sleeves(canvas: UpperBodyInputs, fit: WarpPrediction, light: Array) -> Array:
    """`Light.cloth` with the shadow without which a plain sleeve would vanish into the plain front that it crosses."""
    across, down = canvas.torso_coordinates
    over_front = (fit.garment_logit_margin > 0) & ~fit.on_torso & (np.abs(across) < 0.4) & (down > 0.3)
    if np.count_nonzero(over_front) < 0.01 * canvas.skeleton.torso_length**2:
        return light
    cover = (0.5 + estimate_signed_distance(fit.compute_logit_margin(GARMENT_PARTS[1:], GARMENT_PARTS[:1]), 1.6)).clip(
        0, 1
    )
    cast = _lowered(_soft(cover, 2.5)) * (1 - cover) * smoothstep(np.abs(across), 1, 0.7) * smoothstep(down, 0.2, 0.35)
    return np.asarray(light - SLEEVE_SHADOW * cv2.resize(cast, FINE_CROP_SIZE))


def _lowered(shade: Array) -> Array:
    """By a pixel, since light comes from above."""
    return cv2.copyMakeBorder(shade[:-1], 1, 0, 0, 0, cv2.BORDER_CONSTANT)


def _soft(mask: Array, radius: float) -> Array:
    return cv2.GaussianBlur(mask.astype(np.float32), (0, 0), radius)
