"""Make a studio garment image resemble a flat lay: spread sleeves, perspective distortion and wrinkles."""

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.imaging.crops import Box, Crop, make_coordinate_grid
from dressform.tryon.default.inputs import FINE_CROP_SIZE, compute_garment_crop
from dressform.tryon.rules.lower.rows import find_run_edges

PADDED_CROP = Crop.from_scale(Box(-128, -24, FINE_CROP_SIZE[0] + 128, FINE_CROP_SIZE[1] + 80), 1)
GAP_SOURCE_WIDTH = 8  # pixels beside the torso that stretch into the gap under a sleeve


def simulate_flat_lay(garment_image: Array, matte: Array, long_sleeved: bool, rng: Generator) -> tuple[Array, Array]:
    """Return the warped image and matte. Inputs and outputs are uint8, in the garment crop at `FINE_CROP_SIZE`."""
    left, top, width, height = cv2.boundingRect((matte > 127).view(np.uint8))
    center_x = left + width / 2
    lower_rows = matte[top + height * 3 // 5 : top + height * 9 // 10 + 1] > 127
    torso_half_width = np.median(np.diff(find_run_edges(lower_rows, np.full(len(lower_rows), center_x)), axis=0)) / 2
    if long_sleeved:
        seam_offset = float(np.clip(torso_half_width, 0.3 * width, 0.38 * width) - GAP_SOURCE_WIDTH / 2)
    else:
        seam_offset = float(torso_half_width + 2)

    x, y = cv2.split(make_coordinate_grid(PADDED_CROP.size[::-1]))
    x, y = x + (PADDED_CROP.box.left - center_x), y + (PADDED_CROP.box.top - top)
    x = x * (1 + rng.uniform(-0.15, 0.15) * (y / height - 0.3))
    y = y * rng.uniform(0.88, 1.15)
    spread = rng.uniform(0, 0.45) * rng.uniform(0.7, 1.3, 2).astype(np.float32)[(x > 0).view(np.uint8)]
    sleeve_shift = spread * (y - 0.12 * height).clip(min=0)
    sleeve_fraction = ((np.abs(x) - seam_offset) / (sleeve_shift + GAP_SOURCE_WIDTH)).clip(0, 1)
    x = x - np.sign(x) * sleeve_fraction * sleeve_shift
    y = y * (1 + sleeve_fraction * (rng.uniform(0, 0.12) + 0.3 * spread))
    noise = rng.normal(0, 1.3, (14, 16, 2)).astype(np.float32)
    wrinkle_offsets = cv2.resize(noise, PADDED_CROP.size, interpolation=cv2.INTER_CUBIC)
    sampling_grid = cv2.merge([x + center_x, y + top]) + wrinkle_offsets

    warped_matte = cv2.remap(matte, sampling_grid, None, cv2.INTER_LINEAR)
    if long_sleeved:  # separate the sleeves from the torso where they touched it
        armpit_taper = ((0.45 * height - y) / (0.15 * height)).clip(min=0)
        margin = GAP_SOURCE_WIDTH / (sleeve_shift + GAP_SOURCE_WIDTH) + armpit_taper
        warped_matte[np.abs(2 * sleeve_fraction - 1) < 1 - margin] = 0
    garment_box = Crop.from_scale(Box.from_image(warped_matte), 1).get_mask_box(warped_matte > 127)
    output_crop = Crop(compute_garment_crop(garment_box).box, FINE_CROP_SIZE)
    warped_image = cv2.remap(garment_image, sampling_grid, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return output_crop.extract_image(warped_image), output_crop.extract_image(warped_matte)
