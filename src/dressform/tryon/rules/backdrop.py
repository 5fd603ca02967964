"""Guess what a garment hid of the backdrop and of the clothes below it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import Crop, make_coordinate_grid
from dressform.imaging.matting import inpaint_smooth
from dressform.imaging.morphology import dilate_mask
from dressform.tryon.compositing import blend_in_place
from dressform.tryon.rules.textures import sample_texture

UNSEEN = (128, 128, 128)
BUSY = 2.5  # the mean fine contrast, of 255, from which a smooth fill would show as a smear
TEAR = 16  # frame pixels between the mirror images of near neighbours


@dataclass(frozen=True, eq=False)
class Backdrop:
    window: Crop
    colours: Array

    @classmethod
    def of(cls, smooth: Array, frame: Crop, known: Array, photo: Array, detail: Crop) -> Backdrop:
        """`smooth` is a smooth fill in the frame. A busy backdrop is mirrored into it sideways, as streets run."""
        seen = (known > 0) & (frame.resample_mask(np.ones(detail.size[::-1], np.uint8), detail) > 0)
        inner = dilate_mask(seen.view(np.uint8), -2)
        if not inner.any() or cv2.mean(cv2.absdiff(smooth, cv2.blur(smooth, (5, 5))), inner)[1] < BUSY:
            return cls(frame, smooth)

        cells = make_coordinate_grid(seen.shape)
        cells[..., 0] += _to_mirror_image(seen)
        return cls(detail, _textured(smooth, frame, seen, cells, detail.extract_image(photo), detail))

    @cached_property
    def colour(self) -> Array:
        return np.array(cv2.mean(self.colours)[:3])

    def in_tile(self, tile: Crop) -> Array:
        return tile.resample_image(self.colours, self.window)


def continued(colours: Array, known: Array, unseen: tuple[int, int, int] = UNSEEN) -> Array:
    return inpaint_smooth(colours, known) if known.any() else np.full(colours.shape, unseen, np.float32)


def raised(smooth: Array, frame: Crop, known: Array, image: Array, detail: Crop) -> Array:
    """In `detail`: trousers or a skirt, mirrored up into what a longer top hid."""
    cells = make_coordinate_grid(known.shape)
    cells[..., 1] += _to_mirror_image(known.T).T
    return _textured(smooth, frame, known, cells, image, detail)


def _to_mirror_image(seen: Array) -> Array:
    """For each pixel, how far along its row its mirror image in the nearest edge of a mask is."""
    columns = np.arange(seen.shape[1])
    left = np.maximum.accumulate(np.where(seen, columns, -len(columns)), axis=1)
    right = np.minimum.accumulate(np.where(seen, columns, 2 * len(columns))[:, ::-1], axis=1)[:, ::-1]
    edge = np.where(columns - left < right - columns, left, right)
    # The mirror stands as far out as it must in any nearby row, so that lines stay whole across rows.
    shift = 2 * (edge - columns).astype(np.float32)
    outmost = np.where(shift > 0, cv2.dilate(shift, np.ones((5, 1))), cv2.erode(shift, np.ones((5, 1))))
    return np.asarray(cv2.blur(outmost * ~seen, (1, 5)))


def _textured(smooth: Array, frame: Crop, seen: Array, cells: Array, image: Array, detail: Crop) -> Array:
    """The picture at the frame's `cells`, wherever those are seen, over a smooth fill."""
    valid = cv2.remap(seen.astype(np.float32), cells, None, cv2.INTER_LINEAR)
    # Where two mirror images meet, the places in between would sweep across the old clothes and draw a line.
    valid *= cv2.morphologyEx(cells.sum(axis=2), cv2.MORPH_GRADIENT, np.ones((3, 3))) < TEAR
    share = (2 * cv2.blur(valid, (3, 3)) - 1).clip(0, 1) * valid
    colours = detail.resample_image(smooth, frame)
    blend_in_place(
        colours,
        sample_texture(image, cv2.transform(cells, frame.get_transform_to(detail)), frame, detail),
        detail.resample_image(share, frame),
    )
    return colours
