"""Composite a person over a uniform color, with a soft shadow."""

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import Crop, get_image_size, limit_image_size, resize_image
from dressform.imaging.matting import inpaint_smooth, refine_matte
from dressform.imaging.morphology import dilate_mask
from dressform.parsing.labels import ParseLabel
from dressform.parsing.person import ParsedPerson

type Color = tuple[int, int, int]
ESTIMATE_SIDE = 512  # the longer side, in pixels, at which the smooth color estimates and the shadow are computed
MAX_PLAIN_RESIDUAL = 4  # of 255: four fifths of a plain background are this close to their local mean
KEY_NOISE_DISTANCE = 7  # pixels within this RGB distance of a plain background are transparent
MIN_KEY_CONTRAST = 26  # the RGB distance between foreground and background below which the key is not used
FLOOR_SHADOW_OPACITY, WALL_SHADOW_OPACITY = 0.3, 0.07


def estimate_person_matte(person: ParsedPerson, crop: Crop, image: Array) -> Array:
    """Return the person's (H, W) float32 opacity in [0, 1]. `image` is their photo in `crop`."""
    probability = crop.resample_image(1 - person.label_probabilities[ParseLabel.BACKGROUND], person.crop)
    probability *= crop.resample_mask(np.ones(person.crop.size[::-1], np.float32), person.crop) > 0
    if person.photo.alpha is not None:
        alpha, is_background = crop.extract_image(person.photo.alpha) / np.float32(255), probability < 0.5
        if alpha[is_background].sum() < 0.1 * np.count_nonzero(is_background):  # the photo is already a cut-out
            return np.asarray(alpha)
    cell_size = crop.scale / person.crop.scale  # of one label, in pixels of `image`
    matte = refine_matte(probability, image, max(1.5 * cell_size, 1.5))
    # Only the outline and the hair may be keyed, since a print or a strap can have the background's color.
    is_keyable = (probability < 0.8) | (person.resample_probability([ParseLabel.HAIR], crop) > 0.3) & (
        probability < 0.99
    )
    return _key_plain_background(matte, probability, image, is_keyable)


def replace_background(image: Array, matte: Array, color: Color) -> Array:
    """Composite (H, W, 3) uint8 `image` over `color`, removing the old background from translucent pixels."""
    rows, columns = np.nonzero((matte > 0) & (matte < 1))
    opacity = matte[rows, columns, None]
    foreground, background = (
        _extrapolate_colors(image, known)[rows, columns] for known in (matte > 0.98, matte < 0.02)
    )
    # Attribute the residual of the compositing equation to the foreground (Forte and Pitié 2021, "blur fusion").
    residual = image[rows, columns] - opacity * foreground - (1 - opacity) * background
    foreground = foreground + opacity * residual
    output = np.full_like(image, color)
    cv2.copyTo(image, (matte >= 1).view(np.uint8), output)
    output[rows, columns] = (opacity * foreground + (1 - opacity) * np.float32(color)).round().clip(0, 255)
    return output


def add_shadow(image: Array, matte: Array, is_standing: bool) -> Array:
    """Darken the background under the feet, or faintly behind a person whose feet are out of view."""
    mask = limit_image_size(matte.astype(np.float32), ESTIMATE_SIDE // 2)
    _, top, _, height = cv2.boundingRect((mask > 0.5).view(np.uint8))
    if not height:
        return image
    if is_standing:
        # Project the lowest tenth of the body onto the floor, weighting it by how low it is.
        heights = (top + height - np.arange(len(mask), dtype=np.float32)) / height
        feet = mask * np.clip(1 - heights / 0.1, 0, 1)[:, None]
        feet = cv2.dilate(feet, np.ones((1, 2 * round(0.025 * height) + 1), np.uint8))
        shadow = FLOOR_SHADOW_OPACITY * cv2.GaussianBlur(feet, (0, 0), 0.035 * height, sigmaY=0.009 * height)
    else:
        shadow = WALL_SHADOW_OPACITY * cv2.GaussianBlur(mask, (0, 0), 0.03 * height)
    gain = 1 - cv2.resize(shadow, get_image_size(image)) * (1 - matte)
    return np.asarray(cv2.multiply(image, cv2.merge([gain] * 3), dtype=cv2.CV_8U))


def _key_plain_background(matte: Array, probability: Array, image: Array, is_keyable: Array) -> Array:
    """On a studio background, remove the gaps that the parser is too coarse for, such as those in hair."""
    is_background = probability < 0.02
    if not is_background.any():
        return matte
    background = _extrapolate_colors(image, is_background, erosion_radius=3)
    distance = np.sqrt(cv2.transform(np.square(image - background), np.ones((1, 3), np.float32)))
    if np.percentile(distance[::4, ::4][is_background[::4, ::4]], 80) > MAX_PLAIN_RESIDUAL:
        return matte
    # The key applies only where the foreground differs from the background: a white sleeve on white is left alone.
    foreground = _extrapolate_colors(image, probability > 0.98, erosion_radius=1)
    contrast = np.sqrt(cv2.transform(np.square(foreground - background), np.ones((1, 3), np.float32)))
    key = np.clip((distance - KEY_NOISE_DISTANCE) / np.maximum(0.75 * contrast, MIN_KEY_CONTRAST), 0, 1)
    weight = np.clip(contrast / MIN_KEY_CONTRAST - 1, 0, 1) * is_keyable
    key = np.minimum(key, np.maximum(matte, 6 * probability))  # a cast shadow far from the person stays transparent
    return np.asarray(matte + weight * (key - matte))


def _extrapolate_colors(image: Array, known: Array, erosion_radius: float = 1) -> Array:
    """Return (H, W, 3) float32 colors that are smooth, and continue those of the boolean mask `known` beyond it."""
    small_image = limit_image_size(image, ESTIMATE_SIDE // 2)
    small_known = resize_image(known.view(np.uint8) * np.uint8(255), get_image_size(small_image)) == 255
    colors = inpaint_smooth(small_image, dilate_mask(small_known.view(np.uint8), -erosion_radius))
    return cv2.resize(colors, get_image_size(image))
