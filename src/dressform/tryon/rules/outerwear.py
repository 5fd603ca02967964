"""How a dress or a coat differs from a top: its length, its skirt, and what shows beneath it."""

from dataclasses import replace

import cv2
import numpy as np

from dressform.arrays import Array, smoothstep
from dressform.imaging.crops import Crop, make_coordinate_grid
from dressform.imaging.morphology import multiply_masks
from dressform.tryon.default.inputs import COORDINATE_GRID, CROP_SIZE, GARMENT_PARTS, LayoutClass
from dressform.tryon.rules.light import ShadingMaps
from dressform.tryon.rules.lower.body import LowerBodyInputs
from dressform.tryon.rules.lower.garment import LowerGarmentInputs
from dressform.tryon.rules.lower.panels import Panel, hanging_panel, opened, parted
from dressform.tryon.rules.upper_body import UpperBodyInputs
from dressform.tryon.rules.warp_prediction import WarpPrediction
from dressform.tryon.skeleton import ARM_RADIUS, Skeleton

# In torso lengths below the neck.
SEAM = 0.72  # where the skirt takes over from the bodice
FLAT_CHEST = 0.6  # the least distance between a garment's shoulders, worn
WORN_PER_FLAT_WAIST = 0.9
GAP = ((-0.2, 0.05, 0.35, 1, 2.2), (0.13, 0.115, 0.09, 0.115, 0.17))  # half an open front's, by height


def front_of(skeleton: Skeleton, cells: Array, width: float) -> tuple[Array, Array]:
    """In pixels: how far each cell is from the middle of the front, and half the gap at its height."""
    across, down = skeleton.to_torso_coordinates(cells)
    half_shoulders = float(np.linalg.norm(skeleton.arms[1, 0] - skeleton.neck))
    return across * half_shoulders, (width * skeleton.torso_length * np.interp(down, *GAP)).astype(np.float32)


def find_widest_opening(canvas: UpperBodyInputs) -> float:
    """As a share of the usual gap: one through which none of an old coat would show. 0 if there is none."""
    across, gap = front_of(canvas.skeleton, COORDINATE_GRID, 1)
    on_front = (
        (canvas.torso_coordinates[1] > 0.1)
        & (canvas.torso_coordinates[1] < 0.9)
        & (canvas.exposure_zones.erase_mask > 0.5)
    )
    for width in (1, 0.55):
        if (beneath := canvas.inner[on_front & (np.abs(across) < width * gap)]).size and beneath.mean() > 0.8:
            return width
    return 0


def keep_inner_top(
    canvas: UpperBodyInputs, fit: WarpPrediction, opening: float
) -> tuple[UpperBodyInputs, WarpPrediction]:
    """Wherever the networks would paint skin, the top beneath stays instead."""
    inner, owners, (across, down) = canvas.inner, fit.layout_logits.copy(), canvas.torso_coordinates
    # No coat is off the shoulder or has a bare midriff, whatever its photo suggests.
    covered = (
        smoothstep(np.abs(across), 0.35, 0.55) * smoothstep(np.abs(across), 1.3, 1.1) * (down < 0.2) * (down > -0.15)
    )
    covered = np.maximum(covered, (np.abs(across) < 0.9) * (down > 0.3) * (canvas.arm_distance > 1.3 * ARM_RADIUS))
    owners[LayoutClass.TORSO] = np.logaddexp(
        owners[LayoutClass.TORSO], owners[LayoutClass.SKIN] + 24 * covered * ~fit.continues - 20
    )
    # Nor does a coat's sleeve stop short of the wrist, if it has one.
    for sleeve, (distance, along) in zip(GARMENT_PARTS[1:], canvas.arms, strict=True):
        upper_arm = (distance < 0.5 * ARM_RADIUS) & (np.abs(along - 0.55) < 0.25)
        if (fit.layout_logits[sleeve] > fit.layout_logits[LayoutClass.SKIN])[upper_arm].sum() > 0.5 * upper_arm.sum():
            on_arm = (
                (distance <= canvas.arm_distance)
                * smoothstep(distance, 2 * ARM_RADIUS, 1.6 * ARM_RADIUS)
                * smoothstep(along, 2, 1.9)
            )
            owners[sleeve] = np.logaddexp(owners[sleeve], owners[LayoutClass.SKIN] + 24 * on_arm - 20)
    fit = replace(fit, layout_logits=owners)
    if opening:
        aside, gap = front_of(canvas.skeleton, COORDINATE_GRID, opening)
        places, in_gap = fit.sampling_grids.copy(), np.abs(aside) < gap + 2
        places[0] = parted(cv2.merge(list(places[0])), aside, gap).transpose(2, 0, 1)
        in_gap &= down > -0.05
        owners[LayoutClass.BOTTOM][in_gap] = np.maximum(owners[LayoutClass.BOTTOM], owners[LayoutClass.BACKGROUND])[
            in_gap
        ]
        owners[LayoutClass.BACKGROUND][in_gap] -= 10
        # An arm that crosses the front keeps its sleeve.
        on_sleeve = (
            fit.compute_logit_margin(
                GARMENT_PARTS[1:], [LayoutClass.BACKGROUND, LayoutClass.SKIN, LayoutClass.BOTTOM, LayoutClass.TORSO]
            )
            * (down > 0.25)
            * (canvas.arm_distance < 1.6 * ARM_RADIUS)
        )
        fit = replace(fit, sampling_grids=places, limit=np.maximum(3 * (np.abs(aside) - gap), on_sleeve - 1))
        inner = np.maximum(inner, in_gap * (canvas.arm_distance > ARM_RADIUS))
    below_hem = smoothstep(down, 0.75, 0.85) * ((canvas.arm_distance > 1.3 * ARM_RADIUS) | (np.abs(across) < 1.3))
    kept = canvas.detail_crop.resample_image(
        inner * np.maximum((0.5 + fit.body_logit_margin / 2).clip(0, 1), below_hem), canvas.network_crop
    )
    zones = replace(canvas.exposure_zones, erase_mask=canvas.exposure_zones.erase_mask * (1 - inner))
    return replace(
        canvas,
        erase_mask=multiply_masks(canvas.erase_mask, 1 - kept),
        exposure_zones=replace(zones, erase_mask=np.maximum(zones.erase_mask, 0.01 * canvas.exposure_zones.erase_mask)),
    ), fit


def cut_at_seam(canvas: UpperBodyInputs, fit: WarpPrediction) -> WarpPrediction:
    """Below the seam the skirt is drawn instead, so there only arms and sleeves are left."""
    owners, below = fit.layout_logits.copy(), canvas.torso_coordinates[1] > SEAM + 0.07
    # The fitter would tuck a bodice into high trousers, and leave a gap above the skirt.
    owners[LayoutClass.TORSO], owners[LayoutClass.BOTTOM] = (
        np.maximum(owners[LayoutClass.TORSO], owners[LayoutClass.BOTTOM]),
        -20,
    )
    continues = below & (owners[LayoutClass.TORSO] == owners.max(axis=0))
    owners[LayoutClass.BACKGROUND][below] = np.maximum(owners[LayoutClass.BACKGROUND], owners[LayoutClass.TORSO])[below]
    owners[LayoutClass.TORSO][below] = -20
    owners[LayoutClass.SKIN][below & (canvas.arm_distance > 1.6 * ARM_RADIUS)] = -20
    return replace(fit, layout_logits=owners, continues=continues)


def build_skirt_below_bodice(
    canvas: UpperBodyInputs,
    fit: WarpPrediction,
    lit: ShadingMaps,
    bodice: Crop,
    stance: LowerBodyInputs,
    drape: LowerGarmentInputs,
    opening: float,
    covers: bool,
    hem_position: float | None,
) -> Panel:
    """It starts with the bodice's own outline, warp and light, and eases into those of hanging cloth."""
    frame, unit = stance.network_crop, stance.legs.torso_length
    pixels = (cv2.merge(list(fit.sampling_grids[0])) + 1) * np.array(CROP_SIZE, np.float32) / 2 - 0.5
    places = frame.resample_image(cv2.transform(pixels, bodice.get_transform_to(drape.frame)), canvas.network_crop)
    skeleton = canvas.skeleton.transform_points(canvas.network_crop.get_transform_to(frame))
    middle, top = skeleton.from_torso_coordinates(np.array([(0, SEAM)]))[0].clip(0, np.subtract(frame.size, 1))
    row = round(top)

    # Arms may hide the bodice's sides, but the warped product still has them.
    covered = np.flatnonzero(
        frame.resample_image(np.maximum(fit.warped_parts[0], fit.on_torso), canvas.network_crop)[row] > 0.5
    )
    ends = covered[[0, -1]] if len(covered) > 0.3 * unit else middle + np.array([-0.28, 0.28]) * unit
    start = ends.clip(middle + np.array([-0.42, 0.24]) * unit, middle + np.array([-0.24, 0.42]) * unit)
    (left, own_top), (right, _) = places[row, start.clip(0, frame.size[0] - 1).astype(int)]
    own_top = min(float(places[row, round(middle), 1]), drape.hem - 4)
    scale = max(start[1] - start[0], FLAT_CHEST * unit) / max(right - left, 8) / WORN_PER_FLAT_WAIST

    # Sleeves may hang beside the product's skirt, so its sides are taken to run straight to the hem's.
    rows = np.arange(len(drape.matte))
    straight = [
        np.interp(rows, (own_top, drape.hem), (end, edge[round(drape.hem)]))
        for end, edge in zip((left, right), drape.edges, strict=True)
    ]
    flat = np.array([np.maximum(straight[0], drape.edges[0]), np.minimum(straight[1], drape.edges[1])])
    panel = hanging_panel(stance, drape, flat, float(top), own_top, float(scale), hem_position, start, covers)

    own = smoothstep(stance.legs.rows, top + 0.07 * unit, top + 0.45 * unit)[:, None].repeat(frame.size[0], axis=1)
    light = frame.resample_image(cv2.resize(lit.cloth, CROP_SIZE), canvas.network_crop)
    panel = Panel(cv2.blendLinear(panel.places, places, own, 1 - own), panel.depth, light + own * (panel.light - light))
    return opened(panel, *front_of(skeleton, make_coordinate_grid(panel.depth.shape), opening)) if opening else panel
