"""Everything below the waist that depends on the product alone, worked out once."""

from dataclasses import dataclass

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.errors import NoGarmentError
from dressform.imaging.crops import Box, Crop
from dressform.imaging.matting import sample_colors
from dressform.imaging.morphology import dilate_mask
from dressform.parsing.garment import SegmentedGarment
from dressform.tryon.rules.lower.rows import bridged, find_outer_edges, find_run_edges, smoothed
from dressform.tryon.rules.textures import TexturePyramid, headroom

SIDE = 256  # the longer side of the frame
USUAL_RISE = 0.56  # from waist to crotch, in hip widths


@dataclass(frozen=True, eq=False)
class LowerGarmentInputs:
    """A product's outline in a frame of its own, and its pixels."""

    frame: Crop
    matte: Array
    edges: Array  # (2, H)
    top: float
    hem: float
    textures: TexturePyramid
    headroom: float

    def width(self, row: float) -> float:
        return float(np.interp(row, np.arange(len(self.matte)), self.edges[1] - self.edges[0]))


@dataclass(frozen=True, eq=False)
class Trousers:
    drape: LowerGarmentInputs
    crotch: float
    edges: Array  # (2, 2, H): of each leg
    hems: Array  # (2,)


def prepare_lower_garment(cutout: SegmentedGarment) -> LowerGarmentInputs:
    box = Box.from_points(cutout.box.corners, 0.06 * max(cutout.box.size))
    frame = Crop.from_scale(box, SIDE / max(box.size))
    small, matte = frame.extract_image(cutout.photo.pixels), cutout.resample_matte(frame) > 0.5
    kept = dilate_mask(matte.view(np.uint8), -1).view(bool)
    if kept.sum() < 0.02 * kept.size:
        raise NoGarmentError(f"{cutout.photo.name}: no garment found that has cloth to wear")
    textures = TexturePyramid.of(cutout.photo.pixels, box, small, kept, kept)

    # A hanger, or the corner of a tilted hem, is much narrower than the garment beside it.
    widths, rows = matte.sum(axis=1), np.flatnonzero(matte.any(axis=1))
    upper, lower = rows[: len(rows) // 5 + 1], rows[-len(rows) // 8 - 1 :]
    top, hem = (
        upper[widths[upper] >= 0.7 * widths[upper].max()][0],
        lower[widths[lower] >= 0.5 * widths[lower].max()][-1],
    )
    matte[:top] = matte[hem + 1 :] = False
    edges = smoothed(find_outer_edges(_squared_off(matte, top, hem)), 2)
    return LowerGarmentInputs(
        frame, matte, edges, float(top), float(hem), textures, headroom(sample_colors(small, matte))
    )


def measure_trousers(drape: LowerGarmentInputs) -> Trousers:
    matte, rows = drape.matte, np.arange(len(drape.matte))
    middle = smoothed(drape.edges.mean(axis=0), 6)
    hips = drape.width(min(drape.top + 0.5 * drape.width(drape.top + 8), drape.hem))
    # The gap between the legs may be off the middle, so it is looked for a little to each side.
    gaps = np.array([find_run_edges(~matte, middle + shift * hips) for shift in np.linspace(-0.15, 0.15, 9)])
    inside = (gaps[:, 0] > drape.edges[0] + 0.1 * hips) & (gaps[:, 1] < drape.edges[1] - 0.1 * hips)
    sizes = np.where(inside, gaps[:, 1] - gaps[:, 0], -1)
    gap, is_open = gaps[sizes.argmax(axis=0), :, rows].T, (sizes.max(axis=0) > 0) & (rows > drape.top + 0.3 * hips)
    opening = np.flatnonzero(is_open & (smoothed(np.roll(is_open, -3), 2) > 0.7))
    latest = min(drape.top + 1.25 * USUAL_RISE * hips, drape.top + 0.9 * (drape.hem - drape.top))
    crotch = float(min(float(opening[0]), latest) if len(opening) else min(drape.top + USUAL_RISE * hips, latest))

    is_open &= rows >= crotch
    inner = [middle + smoothed(bridged((side - middle) * is_open, is_open | (rows < crotch)), 2) for side in gap]
    edges = np.array([[drape.edges[0], inner[0]], [inner[1], drape.edges[1]]])
    edges[:, 1] = np.maximum(edges[:, 1], edges[:, 0] + 0.08 * hips)
    on_leg = matte[rows, edges.mean(axis=1).clip(0, matte.shape[1] - 1).astype(int)]
    return Trousers(drape, crotch, edges, np.array([rows[leg].max(initial=crotch + 2) for leg in on_leg], float))


def _squared_off(matte: Array, top: int, hem: int) -> Array:
    """Rounded or slanting ends would pinch the outline's first and last rows."""
    span = max((hem - top) // 25, 1)
    squared = matte.copy()
    squared[top : top + span] |= matte[top + span]
    squared[hem - 2 * span : hem + 1] = cv2.dilate(matte.view(np.uint8), np.ones((4 * span + 1, 1)))[
        hem - 2 * span : hem + 1
    ]
    return squared
