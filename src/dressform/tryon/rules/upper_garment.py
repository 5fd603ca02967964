"""Everything about a try-on that depends on the product alone, worked out once."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.concurrency import LazyValue
from dressform.errors import NoGarmentError
from dressform.imaging.crops import IDENTITY_CROP, Crop, get_image_size, resize_image
from dressform.imaging.matting import sample_colors
from dressform.imaging.morphology import dilate_mask
from dressform.models.session import TypedGraph
from dressform.parsing.garment import SegmentedGarment
from dressform.tryon.default.graph_outputs import GarmentEncoderOutputs
from dressform.tryon.default.inputs import CROP_SIZE, build_garment_input, compute_garment_crop
from dressform.tryon.rules.collars import find_collar_interior, round_off_doubt
from dressform.tryon.rules.hems import Front
from dressform.tryon.rules.seams import armpit_glints, print_sides, turn_back, unlike_sleeves
from dressform.tryon.rules.straps import between_straps, strap_width
from dressform.tryon.rules.textures import TexturePyramid, headroom
from dressform.tryon.rules.warp_prediction import WarpPrediction

SLEEVELESS, LONG_SLEEVED = 0.05, 0.4  # of the torso's area
RIM = 2  # quarters of a frame pixel by which the product's edge is tinged by its backdrop


@dataclass(frozen=True, eq=False)
class UpperGarmentInputs:
    network_crop: Crop
    features: tuple[Array, Array, Array]  # the reader's parts, anchors and code
    front: Front
    print_sides: Array | None  # if it has a print and plain sleeves
    textures: LazyValue[TexturePyramid]  # of the product's frame, its colours continued past its outline
    is_long_sleeved: bool
    strap_width: float  # in torso lengths, or 0
    mean_color: Array  # its mean
    headroom: float  # the log gain at which its highlights would burn out

    def compute_sampling_grids(self, fit: WarpPrediction, down: Array, texture: Array) -> list[Array]:
        """For each part, the (H, W, 2) pixel of one of its textures that each pixel of the frame shows."""
        places, half = fit.sampling_grids.copy(), np.array(get_image_size(texture), np.float32)[:, None, None] / 2
        places[0, 1] = self.front.rows(fit, down)
        if self.print_sides is not None:
            turn_back(places[1:], self.print_sides)
        return [cv2.merge(list(place)) for place in (places + 1) * half - 0.5]


def prepare_upper_garment(cutout: SegmentedGarment, reader: TypedGraph[GarmentEncoderOutputs]) -> UpperGarmentInputs:
    frame, pixels = compute_garment_crop(cutout.box), cutout.photo.pixels
    small, matte = frame.extract_image(pixels), cutout.resample_matte(frame)
    features = reader(build_garment_input(small, matte))
    parts = features.part_masks
    round_off_doubt(parts, matte)

    # Only cloth that a wearer shows is kept: not the backdrop, nor the inside of the collar with its label.
    detail = Crop.from_scale(frame.box, 4 * frame.scale)
    solid = cutout.resample_matte(detail) > 0.5
    hidden, printed = find_collar_interior(matte, parts, small), unlike_sleeves(parts, small)
    if printed is not None:
        hidden = np.maximum(hidden, armpit_glints(parts, small, printed))
    shown = solid & (detail.resample_image(hidden, frame) < 0.5)
    torso, sleeves = float(parts[0].sum()), float(parts[1:].sum())
    is_sleeveless = shown.any() and sleeves < SLEEVELESS * torso
    straps = (strap_width(shown) or strap_width(solid)) if is_sleeveless else 0  # the thinnest can pass for the inside
    if straps:
        shown &= detail.resample_image(between_straps(matte, small), frame) == 0
    shown &= cv2.blur(shown * np.uint8(255), (9, 9)) > 127  # a ragged edge would mirror into noise
    kept = dilate_mask(shown * np.uint8(255), -RIM)
    if not (known := resize_image(kept, CROP_SIZE) > 200).any():
        raise NoGarmentError(f"{cutout.photo.name}: no garment found that has cloth to wear")

    colours = sample_colors(
        frame.resample_image(pixels, IDENTITY_CROP), known
    )  # `small` has averaged the highlights away
    cut, long_sleeved = (parts, features.anchors, features.embedding), sleeves > LONG_SLEEVED * torso
    return UpperGarmentInputs(
        frame,
        cut,
        Front.of(parts[0]),
        None if printed is None else print_sides(parts, printed),
        LazyValue(partial(TexturePyramid.of, pixels, frame.box, small, known, kept > 0)),
        long_sleeved,
        straps,
        colours.mean(axis=0),
        headroom(colours),
    )
