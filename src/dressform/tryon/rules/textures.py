"""A product's pixels, ready to be sampled at any size and a little past its outline."""

from functools import reduce
from typing import Self

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import Box, Crop, get_image_size, make_coordinate_grid, resize_image
from dressform.imaging.matting import inpaint_smooth
from dressform.tryon.default.inputs import GAIN_OFFSET_UINT8

MAX_TEXTURE_HEIGHT = 3072
MIN_TEXTURE_HEIGHT = 64
LEAST_MIRRORED = 320  # rows


class TexturePyramid:
    """A picture at halving sizes, for `sampled`."""

    def __init__(self, texture: Array) -> None:
        self._levels = [_padded(texture)]
        while len(self._levels[-1]) >= 2 * MIN_TEXTURE_HEIGHT:
            width, height = (max(side // 2, 1) for side in get_image_size(self._levels[-1]))
            self._levels.append(resize_image(self._levels[-1][: 2 * height, : 2 * width], (width, height)))

    @classmethod
    def of(cls, photo: Array, box: Box, small: Array, known: Array, kept: Array) -> Self:
        """A box of a product's photo, with its pattern continued."""
        texture = Crop.from_scale(box, min(1, MAX_TEXTURE_HEIGHT / box.size[1])).extract_image(photo)
        continue_pattern(texture, small, known, kept)
        return cls(texture)

    def select_level(self, height: float) -> Array:
        """The smallest with enough detail where the whole would be this high in the result."""
        return next((level for level in self._levels[::-1] if len(level) >= 0.75 * height), self._levels[0])


def headroom(colours: Array) -> float:
    """The log gain at which the highlights among (N, 3) colours would burn out."""
    return float(
        np.log(
            (255 + GAIN_OFFSET_UINT8)
            / (np.sort(reduce(np.maximum, colours.T))[len(colours) * 7 // 10] + GAIN_OFFSET_UINT8)
        )
    )


def continue_pattern(texture: Array, small: Array, known: Array, kept: Array) -> None:
    """Mirror the cloth in its outline, in place, for wherever a body needs a little more of it than there is.

    `small` is a small copy, which is cloth where `known` is true. `kept` is a finer mask of the pixels to leave alone.
    """
    # Little of it ever shows, so half the detail will do.
    box = Box.from_image(texture)
    frame, half = (
        Crop(box, get_image_size(known)),
        Crop.from_scale(box, min(max(0.5, LEAST_MIRRORED / len(texture)), 1)),
    )
    cloth = half.resample_image(texture, Crop.from_scale(box, 1))
    # A mirror image can fall outside the cloth again, so the outside first gets the cloth's smooth colours.
    core = resize_image(known.astype(np.float32), Crop.from_scale(box, frame.scale / 2).size)
    _fill_in(cloth, cv2.convertScaleAbs(inpaint_smooth(resize_image(small, get_image_size(core)), core**4)), kept)
    _fill_in(
        texture,
        sample_texture(_padded(cloth), cv2.transform(_mirrored(known), frame.get_transform_to(half)), frame, half),
        kept,
    )


def _mirrored(known: Array) -> Array:
    """(H, W, 2): each pixel's image in a smoothed outline. The outline's own steps would tear stripes apart."""
    outwards, inwards = (cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 5) for side in (~known, known))
    distance = cv2.GaussianBlur(outwards - inwards + known - 0.5, (0, 0), 1.5)
    heading = cv2.GaussianBlur(distance, (0, 0), 2)
    way = 2 * distance + 0.5  # past the last pixels, which are mixed with the outside
    steps = [way * cv2.Sobel(heading, -1, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1))]
    return np.asarray(make_coordinate_grid(known.shape) - cv2.merge(steps))


def _fill_in(picture: Array, filling: Array, kept: Array) -> None:
    cv2.copyTo(
        resize_image(filling, get_image_size(picture)),
        resize_image((~kept).view(np.uint8), get_image_size(picture)),
        picture,
    )


def sample_texture(texture: Array, places: Array, frame: Crop, view: Crop) -> Array:
    """In a view, the pixels of a texture that a frame's (H, W, 2) places name."""
    # OpenCV takes twice as long over places that are past the edge.
    axes = zip(cv2.split(places), get_image_size(texture), strict=True)
    x, y = (view.resample_image(axis.clip(0, side - 1.01), frame) for axis, side in axes)
    colours = cv2.remap(texture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.cvtColor(colours, cv2.COLOR_RGBA2RGB) if colours.shape[2:] == (4,) else colours


def _padded(texture: Array) -> Array:
    """OpenCV samples four channels twice as fast as three."""
    return cv2.cvtColor(texture, cv2.COLOR_RGB2RGBA)
