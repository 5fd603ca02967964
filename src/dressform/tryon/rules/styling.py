"""Make a garment look like the studio photos of tops that the networks learned from."""

from dataclasses import replace

import cv2
import numpy as np

from dressform.imaging.crops import Box, Crop, make_coordinate_grid, resize_image
from dressform.parsing.garment import MATTE_SIDE, SegmentedGarment
from dressform.parsing.labels import GarmentClass
from dressform.tryon.rules.hems import is_below_hips
from dressform.tryon.rules.lower.rows import find_outer_edges, find_run_edges
from dressform.tryon.rules.textures import MAX_TEXTURE_HEIGHT

TOP_ASPECT = 1.3  # of a hip-length top's height to its width
SIDE = 96  # outlines are judged at this width
SPREAD, HANGING = np.radians(50), np.radians(30)  # from the vertical: a sleeve that lies out, and where it is put


def normalize_garment(cutout: SegmentedGarment) -> SegmentedGarment:
    return _with_sleeves_down(_without_hood(cutout))


def extract_bodice(cutout: SegmentedGarment) -> SegmentedGarment | None:
    """The part down to the hips, which the networks can take for a top. None if there is little more than that."""
    if cutout.garment_class == GarmentClass.TOP and not is_below_hips(cutout.hem_position):
        return None
    if cutout.garment_class == GarmentClass.DRESS:
        cutout = _without_flare(cutout)
    edges, rows = find_outer_edges(cutout.matte > 0.5), np.flatnonzero((cutout.matte > 0.5).any(axis=1))
    widths = (edges[1] - edges[0])[rows[0] :]
    width = np.maximum.accumulate(widths)
    # The first row that is as far down as the garment above it is wide, which is near the waist.
    depth = np.arange(len(widths))
    waist = np.flatnonzero((depth > 0.8 * width) & (depth > 0.25 * len(rows)))
    if not len(waist) or (end := rows[0] + round(TOP_ASPECT * width[waist[0]])) > rows[0] + 0.93 * len(rows):
        return None
    return _cropped(cutout, slice(end, None))


def _without_flare(cutout: SegmentedGarment) -> SegmentedGarment:
    """The networks would take a skirt that widens for hanging sleeves. Real ones end, or leave a gap."""
    matte = cutout.matte > 0.5
    edges, rows = find_outer_edges(matte), np.flatnonzero(matte.any(axis=1))
    widths, middles = edges[1] - edges[0], edges.mean(axis=0)
    upper = rows[len(rows) // 6 : len(rows) // 2 + 1]
    skirt = np.arange(waist := upper[widths[upper].argmin()], rows[len(rows) * 4 // 5] + 1)
    if (widths[skirt] < 0.9 * np.maximum.accumulate(widths[skirt])).any() or (
        matte[skirt].sum(axis=1) < 0.93 * widths[skirt]
    ).mean() > 0.1:
        return cutout
    straight = cutout.matte.copy()
    straight[waist:] *= np.abs(np.arange(matte.shape[1]) - middles[waist:, None]) < 0.56 * widths[waist]
    return replace(cutout, matte=straight)


def _without_hood(cutout: SegmentedGarment) -> SegmentedGarment:
    """A hood that was laid out above the shoulders hangs behind them when it is worn."""
    if cutout.garment_class == GarmentClass.DRESS:  # whose bodice is as narrow, beside a full skirt
        return cutout
    small = Crop.from_scale(cutout.box, SIDE / cutout.box.size[0])
    matte = cutout.resample_matte(small) > 0.5
    spans = np.diff(find_outer_edges(matte), axis=0)[0] / SIDE
    neck = int((spans > 0.5).argmax())
    # A halter neck is narrow too, but it widens gradually, and straps have a gap between them.
    if neck < 23 or spans[min(neck + 10, len(spans) - 1)] < 0.64 or not matte[: neck - 4, 44:52].mean() > 0.8:
        return cutout
    return _cropped(cutout, slice(None, round(small.get_transform_to(cutout.crop)[1] @ (0, neck - 8, 1))))


def _cropped(cutout: SegmentedGarment, rows: slice) -> SegmentedGarment:
    matte = cutout.matte.copy()
    matte[rows] = 0
    return replace(cutout, matte=matte, box=cutout.crop.get_mask_box(matte > 0.5) & cutout.box)


def _with_sleeves_down(cutout: SegmentedGarment) -> SegmentedGarment:
    """A sleeve that was laid out sideways is sheared down, which keeps it joined to the body."""
    small = Crop.from_scale(cutout.box, SIDE / cutout.box.size[0])
    matte = cutout.resample_matte(small) > 0.5
    trunk = np.median(
        find_run_edges(matte, np.full(len(matte), SIDE / 2))[:, len(matte) * 3 // 5 : len(matte) * 9 // 10], axis=1
    )
    shears = []
    for side, seam in zip((-1, 1), trunk, strict=True):
        rows, columns = np.nonzero(matte & (side * (np.arange(SIDE) - seam) > 1))
        out = side * (columns - seam)
        if len(rows) and out.max() > 0.25 * (trunk[1] - trunk[0]) > 0:
            # From the top of its seam to its middle, less the half of its own width that this takes in.
            across, down = (
                out.mean(),
                rows.mean() - rows[out < 4].min(initial=len(matte)) - 0.14 * (trunk[1] - trunk[0]),
            )
            if np.arctan2(across, down) > SPREAD:
                length = np.hypot(across, down)
                shears.append(
                    (side, seam, length * np.sin(HANGING) / across, (length * np.cos(HANGING) - down) / across)
                )
    if not shears:
        return cutout

    # The result is a photo of its own, with room below for the sleeves.
    box = Box(cutout.box.left, cutout.box.top, cutout.box.right, cutout.box.bottom + cutout.box.size[0] // 4)
    full = Crop.from_scale(box, min(1, MAX_TEXTURE_HEIGHT / max(box.size)))
    places = make_coordinate_grid(full.size[::-1]).copy()
    for side, seam, squeeze, drop in shears:
        seam = small.get_transform_to(full)[0] @ (seam, 0, 1)
        out = (side * (places[0, :, 0] - seam)).clip(min=0) / squeeze
        places[..., 0] += side * out * (1 - squeeze)
        places[..., 1] -= drop * out
    pixels = cv2.remap(
        full.extract_image(cutout.photo.pixels), places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    window = Crop.from_scale(Box.from_image(pixels), MATTE_SIDE / max(full.size))
    lowered = resize_image(cv2.remap(cutout.resample_matte(full), places, None, cv2.INTER_LINEAR), window.size)
    photo = replace(cutout.photo, pixels=pixels, alpha=None)
    box = window.get_mask_box(lowered > 0.5) & window.box
    return replace(cutout, photo=photo, box=box, crop=window, matte=lowered, collar_interior_mask=None)
