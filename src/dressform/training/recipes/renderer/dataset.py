"""Training samples for the renderer.

A pair supplies the product as the warp network places it. Any other photo supervises itself: the worn garment loses
its shading and its contour is perturbed, so every garment type and any light can be learned without product photos.
"""

import cv2
import numpy as np
from numpy.random import Generator

from dressform.arrays import Array
from dressform.imaging.crops import Size
from dressform.imaging.matting import inpaint_smooth
from dressform.imaging.morphology import dilate_mask, to_mask
from dressform.parsing.labels import Joint, ParseLabel
from dressform.training.recipe import Sample
from dressform.training.recipes.renderer.sampling import (
    blur_map,
    draw_strap,
    sample_field,
    sample_points,
    shift_map,
)
from dressform.training.recipes.renderer.source_clothes import simulate_source_clothes
from dressform.training.recipes.renderer.warp_errors import perturb_layers
from dressform.training.recipes.renderer.worn_photo import WornPhoto, crop_worn_photo
from dressform.tryon.compositing import blend_in_place
from dressform.tryon.default.inputs import GAIN_OFFSET_UINT8
from dressform.tryon.default.renderer_inputs import (
    LAYER_LABELS,
    NEUTRAL,
    Layer,
    PersonContext,
    RoughLayout,
    build_renderer_inputs,
)
from dressform.tryon.default.source_shading import Shading, encode_shading, estimate_shading

UNLABELLED = 255  # in `layers`, near a boundary, where labels are unreliable
CHEST_RADIUS, MIN_STRAP_LENGTH = 80, 12  # pixels from the neck joint
MIN_PAIRED_PLAIN_FRACTION = 0.95  # no warp puts a print exactly where the photo has it
LAYER_OF_LABEL = np.sum([layer * np.isin(range(256), labels) for layer, labels in LAYER_LABELS.items()], 0, np.uint8)


def make_renderer_sample(record: Sample, rng: Generator) -> Sample:
    """From `labels.label_photo`'s arrays to `fine` and `coarse`, which are `RendererInputs`; `garment` and `target`,
    (H, W, 3) uint8; and `layers`, the (H, W) `Layer` of each pixel or `UNLABELLED`."""
    photo = crop_worn_photo(record, rng)
    shading = estimate_shading(photo.image, photo.garment_mask)
    layers = cv2.LUT(photo.labels, LAYER_OF_LABEL)
    layers[photo.garment_mask > 0] = Layer.GARMENT
    garment = _build_garment_layer(photo, shading, rng)
    rough = perturb_layers(photo, layers, rng)
    source = simulate_source_clothes(photo, shading, rough.garment, rng)
    person = PersonContext(
        image=source.image,
        layers=_downsample_layers(layers, photo.coarse_size, rng),
        pose=photo.pose,
        skin_color=photo.skin_color,
        source_color=source.color,
        source_shading=_sample_shading_guide(shading, rng),
        face=to_mask(photo.labels == ParseLabel.FACE),
    )
    layers[cv2.morphologyEx(layers, cv2.MORPH_GRADIENT, np.ones((5, 5))) > 0] = UNLABELLED

    hidden, rough_garment = source.hidden, rough.garment
    if photo.covers_arms and rng.random() < 0.3:
        straps = _add_straps(photo, garment, rng)
        hidden, rough_garment = hidden | dilate_mask(straps, 3), rough_garment | straps
        layers[dilate_mask(straps, 1) > 0] = UNLABELLED
        layers[dilate_mask(straps, -1) > 0] = Layer.GARMENT
    garment_color = np.array(cv2.mean(garment, photo.garment_mask)[:3])
    layout = RoughLayout(hidden, rough_garment & hidden, rough.sleeves, rough.skin, rough.clothes, garment_color)
    inputs = build_renderer_inputs(person, layout, rng)
    return inputs._asdict() | {"garment": garment, "target": photo.image, "layers": layers}


def _downsample_layers(layers: Array, size: Size, rng: Generator) -> Array:
    """Stand-ins for the parser's probabilities, which are soft at boundaries."""
    masks = cv2.merge([to_mask(layers == layer) for layer in LAYER_LABELS])
    return cv2.blur(cv2.resize(masks, size, interpolation=cv2.INTER_AREA), (int(rng.choice([1, 3])),) * 2)


def _build_garment_layer(photo: WornPhoto, shading: Shading, rng: Generator) -> Array:
    """The unlit garment over the whole crop, with the mean colour of the worn one, so no colour shift is learned."""
    core = dilate_mask(photo.garment_mask, -2)
    if photo.warped_garment is not None and shading.plain_fraction > MIN_PAIRED_PLAIN_FRACTION and rng.random() < 0.8:
        garment = photo.warped_garment
    else:
        garment = _remove_shading(photo.image, core, shading, rng)
    worn_color, color = (np.array(cv2.mean(image, core)[:3]) + GAIN_OFFSET_UINT8 for image in (photo.image, garment))
    gain = worn_color / color
    return cv2.transform(garment, np.column_stack([np.diag(gain), GAIN_OFFSET_UINT8 * (gain - 1)]))


def _remove_shading(image: Array, core: Array, shading: Shading, rng: Generator) -> Array:
    """Plain cloth loses its folds, and a print only its broad shading. The colours are extended past `core`."""
    if shading.is_plain:
        mask, sigma, max_log_gain = shading.inliers, rng.uniform(0.5, 1.3), 1.0
    else:
        mask, sigma, max_log_gain = core, 9, 0.22
    weight = mask / np.float32(255)
    weighted, weight = (blur_map(array, sigma) for array in (shading.log_gain * weight, weight))
    log_gain = (weighted / (weight + 1e-3) - cv2.mean(shading.log_gain, mask)[0]).clip(-max_log_gain, max_log_gain)
    gain = cv2.merge([cv2.exp(-min(rng.uniform(0.7, 1.6), 1) * log_gain)] * 3)
    unlit = cv2.convertScaleAbs(((image + np.float32(GAIN_OFFSET_UINT8)) * gain - GAIN_OFFSET_UINT8).clip(min=0))
    size = core.shape[::-1]
    small, known = (
        cv2.resize(array, (size[0] // 2, size[1] // 2), interpolation=cv2.INTER_AREA) for array in (unlit, core)
    )
    return cv2.copyTo(unlit, core, cv2.resize(cv2.convertScaleAbs(inpaint_smooth(small, known == 255)), size))


def _sample_shading_guide(shading: Shading, rng: Generator) -> Array:
    """The garment's own shading, standing in for that of source clothes which may be printed or of another cut."""
    guide = np.full_like(shading.inliers, NEUTRAL)
    if shading.is_plain and rng.random() < 0.5:
        weight = (rng.uniform(0, 4) + 2 * sample_field(rng, guide.shape, 96)).clip(0, 1) * rng.uniform(0.7, 1.2)
        encoded = encode_shading(shading, np.exp(rng.uniform(-0.3, 2))).astype(np.float32)
        guide = cv2.addWeighted((encoded - NEUTRAL) * weight, 1, weight, 0, NEUTRAL, dtype=cv2.CV_8U)
    return guide


def _add_straps(photo: WornPhoto, garment: Array, rng: Generator) -> Array:
    """Draw straps on the skin in `photo.image`, and return their mask. Labels miss most real straps."""
    skin, straps = to_mask(photo.labels == ParseLabel.SKIN), np.zeros_like(photo.labels)
    skin &= cv2.circle(np.zeros_like(skin), photo.pose[Joint.NECK, :2].astype(int).tolist(), CHEST_RADIUS, 255, -1)
    neckline = shift_map(photo.garment_mask, 0, -4) & skin
    neckline[: max(int(photo.pose[Joint.NECK, 1]) + MIN_STRAP_LENGTH, 0)] = 0
    for point in sample_points(rng, neckline, 2):
        draw_strap(rng, straps, point)
    straps &= dilate_mask(skin, 1) & to_mask(photo.labels != ParseLabel.FACE)
    shadow = shift_map(blur_map(straps, 1.2), rng.uniform(-1, 1), 1)
    blend_in_place(
        photo.image,
        np.zeros_like(garment),
        cv2.convertScaleAbs(cv2.bitwise_and(shadow, skin), alpha=rng.uniform(0.1, 0.3)),
    )
    blend_in_place(photo.image, garment, straps)
    return to_mask(straps > 127)
