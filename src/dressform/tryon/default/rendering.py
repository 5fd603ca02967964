"""Run the renderer on a crop around a warped garment."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.concurrency import StepRunner, run_sequentially
from dressform.imaging.crops import Box, Crop, transform_points
from dressform.imaging.morphology import dilate_mask, to_mask, to_uint8_mask
from dressform.models.session import TypedGraph
from dressform.parsing.labels import ParseLabel, estimate_torso_length
from dressform.parsing.person import ParsedPerson
from dressform.tryon.compositing import iterate_tiles
from dressform.tryon.default.graph_outputs import RendererOutputs
from dressform.tryon.default.layer_stack import LayerStack
from dressform.tryon.default.renderer_inputs import (
    COARSE_STRIDE,
    EDIT_MARGIN,
    GARMENT_LABELS,
    LAYER_LABELS,
    SIDE_MULTIPLE,
    TORSO_LENGTH,
    PersonContext,
    RoughLayout,
    build_renderer_inputs,
    estimate_skin_color,
)
from dressform.tryon.default.rough_warp import RoughMasks, RoughWarp
from dressform.tryon.default.source_shading import encode_shading, estimate_shading
from dressform.tryon.prediction import LayerPrediction

# In pixels of the renderer's crop, each within the range that training samples.
CONTEXT_MARGIN = EDIT_MARGIN + 12
SOURCE_MARGIN, GARMENT_MARGIN, OCCLUDER_MARGIN = 1, 4, 1  # hidden past each mask's contour
SHADING_SIGMA = 2
MAX_CROP_SIDE = 1280  # bounds time and memory if the torso length is underestimated


@dataclass(frozen=True, eq=False)
class RenderedPrediction(LayerPrediction):
    warp: RoughWarp
    layers: LayerStack

    @property
    def box(self) -> Box:
        return self.layers.crop.box

    def check_exposure(self, garment_name: str, person_name: str) -> None:
        self.warp.check_exposure(garment_name, person_name)
        self.warp.check_skin_mask(self.layers.compute_masks().skin, self.layers.crop, garment_name, person_name)

    def composite_image(self, pixels: Array, run_steps: StepRunner = run_sequentially) -> Array:
        image = pixels.copy()
        for tile in iterate_tiles(self.box):
            photo = pixels[tile.box.slices]
            image[tile.box.slices] = self.layers.composite_tile(photo, self.warp.sample_garment, tile, run_steps)
        return image

    def iterate_warps(self, crop: Crop) -> Iterator[tuple[Array, Array]]:
        return self.warp.iterate_warps(crop)

    def get_garment_mask(self, crop: Crop) -> Array:
        return crop.resample_mask(self.layers.compute_masks().garment, self.layers.crop)

    def get_erase_mask(self, crop: Crop) -> Array:
        return self.warp.get_erase_mask(crop)

    def get_revealed_masks(self, crop: Crop) -> dict[ParseLabel, Array]:
        masks = self.layers.compute_masks()
        revealed = {ParseLabel.BOTTOM: masks.clothes, ParseLabel.SKIN: masks.skin}
        return {label: crop.resample_mask(mask, self.layers.crop) for label, mask in revealed.items()}


def render_layer(renderer: TypedGraph[RendererOutputs], person: ParsedPerson, warp: RoughWarp) -> RenderedPrediction:
    crop = _compute_crop(person, warp)
    masks = RoughMasks(*map(to_mask, warp.rasterize_masks(crop)))
    context, layout = _build_context(person, masks.erased, crop), _build_layout(warp, masks, crop)
    inputs = build_renderer_inputs(context, layout, np.random.default_rng(0))
    return RenderedPrediction(warp, LayerStack(renderer(*inputs, masks.covered), crop))


def _compute_crop(person: ParsedPerson, warp: RoughWarp) -> Crop:
    """The edited region with its context. Rounding the sides stretches it slightly, as training does."""
    scale = TORSO_LENGTH / estimate_torso_length(person.pose)
    is_edited = np.maximum(warp.get_garment_mask(person.crop), warp.get_erase_mask(person.crop)) > 0.3
    edited_box = person.crop.get_mask_box(is_edited) or warp.box
    box = Box.from_points(edited_box.corners, CONTEXT_MARGIN / scale) & Box.from_image(person.photo.pixels)
    scale = min(scale, MAX_CROP_SIDE / max(box.size))
    width, height = (max(round(side * scale / SIDE_MULTIPLE), 2) * SIDE_MULTIPLE for side in box.size)
    return Crop(box, (width, height))


def _build_context(person: ParsedPerson, erased: Array, crop: Crop) -> PersonContext:
    image, coarse_crop = crop.extract_image(person.photo.pixels), _get_coarse_crop(crop)
    shading = estimate_shading(image, erased & to_mask(person.resample_probability(GARMENT_LABELS, crop) > 0.8))
    layers = [to_uint8_mask(person.resample_probability(labels, coarse_crop)) for labels in LAYER_LABELS.values()]
    return PersonContext(
        image=image,
        layers=cv2.merge(layers),
        pose=transform_points(person.pose, crop.transform_from_photo),
        skin_color=estimate_skin_color(person.cropped_image, person.label_probabilities.argmax(axis=0)),
        source_color=shading.color,
        source_shading=encode_shading(shading, SHADING_SIGMA),
        face=to_mask(person.resample_probability([ParseLabel.FACE], crop) > 0.5),
    )


def _build_layout(warp: RoughWarp, masks: RoughMasks, crop: Crop) -> RoughLayout:
    hidden = dilate_mask(masks.erased, SOURCE_MARGIN) | dilate_mask(masks.garment, GARMENT_MARGIN)
    hidden &= ~dilate_mask(masks.occluders & ~masks.erased, -OCCLUDER_MARGIN)
    coarse_crop = _get_coarse_crop(crop)
    garment_color = cv2.mean(warp.sample_garment(coarse_crop), cv2.resize(masks.garment, coarse_crop.size))[:3]
    return RoughLayout(
        hidden, masks.garment & hidden, masks.sleeves, masks.skin, masks.clothes, np.array(garment_color)
    )


def _get_coarse_crop(crop: Crop) -> Crop:
    return Crop(crop.box, (crop.size[0] // COARSE_STRIDE, crop.size[1] // COARSE_STRIDE))
