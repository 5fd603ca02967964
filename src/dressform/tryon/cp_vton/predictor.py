"""The CP-VTON predictor, and compositing of its output at the photo's resolution."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from dressform.arrays import Array, smoothstep
from dressform.concurrency import StepRunner, run_sequentially
from dressform.imaging.crops import Crop, get_image_size, resize_image
from dressform.imaging.morphology import dilate_mask, multiply_masks
from dressform.models.manifest import Model
from dressform.models.session import GraphSession, TypedGraph
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.person import ParsedPerson
from dressform.tryon.compositing import blend_in_place, iterate_tiles
from dressform.tryon.cp_vton.inputs import SOURCE_GARMENT_LABELS, PersonCrop, composite_on_white, get_garment_box
from dressform.tryon.cp_vton.shape_context import estimate_shape_context_warp
from dressform.tryon.designs import CP_VTON_INPUT_SIZE, CpVtonDesign
from dressform.tryon.person import PreprocessedPerson
from dressform.tryon.prediction import TryOnOptions, UpperLayerPrediction
from dressform.tryon.predictor import Precompute, RawOutput, TryOnPredictor
from dressform.tryon.preprocessing import check_upper_garment, to_uint8_image
from dressform.tryon.rules.textures import MAX_TEXTURE_HEIGHT, sample_texture
from dressform.tryon.rules.upper_body import UpperBodyInputs
from dressform.tryon.skeleton import ARM_RADIUS

ARCHITECTURE = "cp-vton"
# Stored in manifests and hashed into model fingerprints: the strings do not follow Python names.
PREPROCESSING = {
    "input": "fitting.papers.views.Portrait and fitting.papers.views.on_white",
    "frame_wh": list(CP_VTON_INPUT_SIZE),
}


@dataclass(frozen=True, eq=False)
class CpVtonNetworkInputs:
    crop: Crop
    representation: Array  # (H, W, 22) uint8
    warp_input: Array  # person features for a learned warp, or else the source garment's mask


@dataclass(frozen=True, eq=False)
class CpVtonGarmentInputs:
    image: Array  # (H, W, 4) uint8 RGBA, at the network's resolution
    features: Array | None  # for a learned warp only
    texture: Array  # the same crop, at the garment photo's resolution


@dataclass(frozen=True, eq=False)
class NetworkOutput:
    """The outputs of all of a design's graphs, for one sample."""

    sampling_grid: Array  # (H, W, 2): xy in pixels of the garment crop
    warped: Array  # (4, H, W): RGB in [-1, 1] and alpha in [0, 1]
    image: Array  # this and the rest are as in `SynthesisOutputs`
    rendered: Array
    mask: Array


@dataclass(frozen=True, eq=False)
class CpVtonPersonInputs:
    network_inputs: CpVtonNetworkInputs
    upper_body: UpperBodyInputs  # for compositing and the exposure check


class GeometricMatchingOutputs(NamedTuple):
    sampling_grid: Array  # (2, H, W): xy in the garment crop, normalized to [-1, 1]
    warped_garment: Array  # (4, H, W): RGB in [-1, 1] and alpha in [0, 1]
    control_point_offsets: Array


class SynthesisOutputs(NamedTuple):
    image: Array  # (3, H, W) in [-1, 1]
    rendered_person: Array  # (3, H, W) in [-1, 1]
    composition_mask: Array  # (1, H, W) in [0, 1]


class CpVtonPredictor(TryOnPredictor[CpVtonPersonInputs, CpVtonGarmentInputs]):
    def __init__(self, model: Model, device: str = "cpu") -> None:
        self._design = model.load_design(CpVtonDesign)
        graphs = {name: model.read_fastest_graph(name, device) for name in self._design.graph_names}
        self._renderer = TypedGraph(graphs.pop("renderer"), SynthesisOutputs, device)
        if self._design.warp == "learned":
            self._warper = TypedGraph(graphs.pop("warper"), GeometricMatchingOutputs, device)
        self._graphs = {name: GraphSession(graph, device) for name, graph in graphs.items()}  # each has a single output

    def preprocess_person(
        self, person: PreprocessedPerson, precompute: Precompute = Precompute.NONE
    ) -> CpVtonPersonInputs:
        return CpVtonPersonInputs(
            upper_body=person.upper_body,
            network_inputs=self.preprocess_raw_person(person.parsed),
        )

    def preprocess_raw_person(self, parsed_person: ParsedPerson) -> CpVtonNetworkInputs:
        person_crop, crop = PersonCrop.from_parsed_person(parsed_person, self._design.plus)
        warp_representation, synthesis_representation = person_crop.build_representations(self._design.plus)
        if self._design.warp == "learned":
            (warp_input,) = self._graphs["person"](warp_representation)
        else:
            warp_input = person_crop.select_labels(SOURCE_GARMENT_LABELS) > 0
        return CpVtonNetworkInputs(crop, synthesis_representation, warp_input)

    def preprocess_garment(self, segmented_garment: SegmentedGarment, *, eager: bool = True) -> CpVtonGarmentInputs:
        check_upper_garment(segmented_garment)
        box = get_garment_box(segmented_garment)
        image = composite_on_white(segmented_garment, Crop(box, CP_VTON_INPUT_SIZE))
        texture = composite_on_white(segmented_garment, Crop.from_scale(box, min(1, MAX_TEXTURE_HEIGHT / box.size[1])))
        features = self._graphs["product"](image)[0] if self._design.warp == "learned" else None
        return CpVtonGarmentInputs(image, features, texture)

    def predict_layer(
        self, person: CpVtonPersonInputs, garment: CpVtonGarmentInputs, options: TryOnOptions
    ) -> CpVtonLayerPrediction:
        inputs = person.network_inputs
        return CpVtonLayerPrediction(
            person.upper_body, inputs.crop, garment.texture, self._run_networks(inputs, garment)
        )

    def predict_raw(self, person: CpVtonNetworkInputs, garment: CpVtonGarmentInputs) -> RawOutput:
        output = self._run_networks(person, garment)
        return RawOutput(
            Image.fromarray(to_uint8_image(output.image)), Image.fromarray(to_uint8_image(output.warped[:3]))
        )

    def _run_networks(self, person: CpVtonNetworkInputs, garment: CpVtonGarmentInputs) -> NetworkOutput:
        synthesis_input = person.representation
        if "sketcher" in self._graphs:
            (synthesis_input,) = self._graphs["sketcher"](synthesis_input, garment.image)
        if garment.features is None:
            target_mask = synthesis_input[3] > 0.5 if "sketcher" in self._graphs else person.warp_input
            sampling_grid, warped = warp_with_shape_context(garment.image, target_mask)
        else:
            normalized_grid, warped, _ = self._warper(person.warp_input, garment.features, garment.image)
            size = np.array(CP_VTON_INPUT_SIZE, np.float32)[:, None, None]
            sampling_grid = cv2.merge(list((normalized_grid * (size - self._design.align_corners) + size - 1) / 2))
        return NetworkOutput(sampling_grid, warped, *self._renderer(synthesis_input, warped))


def warp_with_shape_context(garment_image: Array, target_mask: Array) -> tuple[Array, Array]:
    """Warp an (H, W, 4) uint8 `garment_image` onto `target_mask`. Return the first two fields of `NetworkOutput`."""
    sampling_grid = estimate_shape_context_warp(garment_image[..., 3] > 127, target_mask)
    warped = cv2.remap(garment_image, sampling_grid, None, cv2.INTER_LINEAR, borderValue=(255, 255, 255, 0))
    warped = warped.transpose(2, 0, 1)
    return sampling_grid, np.concatenate([warped[:3] / np.float32(127.5) - 1, warped[3:] / np.float32(255)])


@dataclass(frozen=True, eq=False)
class CpVtonLayerPrediction(UpperLayerPrediction):
    """The paper's composition, recomputed at the photo's resolution inside the source and new garments' masks."""

    crop: Crop
    texture: Array
    output: NetworkOutput

    @property
    def uncovered_mask(self) -> Array:
        """Skin-colored pixels outside the warped garment, where the network generates either skin or blur."""
        red, green, blue = self.output.image
        is_skin_color = (red > green) & (red > blue + 0.06)
        skin_mask = is_skin_color * (1 - self._garment_alpha)
        return np.asarray(self.upper_body.network_crop.resample_image(skin_mask, self.crop) > 0.5)

    def composite_image(self, pixels: Array, run_steps: StepRunner = run_sequentially) -> Array:
        upper_body, crop = self.upper_body, self.crop
        rendered = to_uint8_image(self.output.rendered)
        # The network would generate skin where a long source garment is erased, so extend the bottom over the hips.
        bottom_mask = self._compute_bottom_mask()
        bottom_image = crop.resample_image(upper_body.inpainting_sources().bottom, upper_body.network_crop)
        blend_in_place(rendered, cv2.convertScaleAbs(bottom_image), bottom_mask)

        texture = self.texture
        if len(texture) > 1.5 * crop.box.size[1]:
            texture = resize_image(texture, crop.box.size)
        texture_scale = np.divide(get_image_size(texture), CP_VTON_INPUT_SIZE, dtype=np.float32)
        sampling_grid = (self.output.sampling_grid + 0.5) * texture_scale - 0.5
        composition_mask = self.output.mask[0] * (1 - bottom_mask)
        image = pixels.copy()
        for tile in iterate_tiles(crop.box & upper_body.detail_crop.box):
            layer = tile.resample_image(rendered, crop)
            warped_garment = sample_texture(texture, sampling_grid, crop, tile)
            blend_in_place(layer, warped_garment, tile.resample_image(composition_mask, crop))
            editable_mask = tile.resample_image(upper_body.editable_mask, upper_body.detail_crop)
            erase_mask = tile.resample_image(upper_body.erase_mask, upper_body.detail_crop)
            garment_mask = multiply_masks(self.get_amodal_mask(tile), editable_mask)
            blend_in_place(image[tile.box.slices], layer, np.maximum(garment_mask, erase_mask))
        return image

    def iterate_warps(self, crop: Crop) -> Iterator[tuple[Array, Array]]:
        warped = self.output.warped
        yield crop.resample_image(to_uint8_image(warped[:3]), self.crop), crop.resample_image(warped[3], self.crop)

    def get_amodal_mask(self, crop: Crop) -> Array:
        return crop.resample_image(self._garment_alpha, self.crop)

    def _compute_bottom_mask(self) -> Array:
        """Return the hips and groin in `self.crop`, minus the arms and the new garment."""
        upper_body = self.upper_body
        torso_u, torso_v = upper_body.torso_coordinates
        groin = dilate_mask(upper_body.exposure_zones.groin.astype(np.float32), 1)
        outside_arms = smoothstep(upper_body.arm_distance / ARM_RADIUS, 0.8, 1.3)
        hips = smoothstep(torso_v, 0.86, 0.92) * (np.abs(torso_u) < 1.3) * outside_arms
        mask = self.crop.resample_image(np.maximum(groin, hips), upper_body.network_crop)
        return np.asarray(mask * (1 - self._garment_alpha))

    @cached_property
    def _garment_alpha(self) -> Array:
        """The warped garment's alpha, multiplied by the composition mask if the design has one."""
        matte, mask = self.output.warped[3], self.output.mask[0]
        return np.asarray((3 * matte - 2).clip(0, 1) * ((3 * mask - 0.5).clip(0, 1) if mask.any() else 1))
