"""The multi-warp predictor, and compositing of its output into the photo."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from dressform.arrays import Array
from dressform.concurrency import StepRunner, run_sequentially
from dressform.imaging.crops import Crop, get_image_size, resize_image
from dressform.imaging.morphology import to_uint8_mask
from dressform.models.manifest import Model
from dressform.models.session import TypedGraph
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.person import ParsedPerson
from dressform.tryon.compositing import blend_in_place, iterate_tiles
from dressform.tryon.designs import MultiWarpDesign
from dressform.tryon.multi_warp.inputs import build_garment_input, build_person_input, crop_source_garment
from dressform.tryon.person import PreprocessedPerson
from dressform.tryon.prediction import TryOnOptions, UpperLayerPrediction
from dressform.tryon.predictor import Precompute, RawOutput, TryOnPredictor
from dressform.tryon.preprocessing import check_upper_garment, to_uint8_image
from dressform.tryon.rules.upper_body import UpperBodyInputs

ARCHITECTURE = "multi-warp"
# Stored in manifests and hashed into model fingerprints: the strings do not follow Python names.
PREPROCESSING = {"input": "fitting.papers.views.masked_photo and fitting.papers.views.continued_product"}


@dataclass(frozen=True, eq=False)
class MultiWarpNetworkInputs:
    masked_image: Array  # (H, W, 4) uint8: see `build_person_input`
    crop: Crop
    inpainting_mask: Array  # in [0, 1], at the size of `crop`


@dataclass(frozen=True, eq=False)
class MultiWarpPersonInputs:
    network_inputs: MultiWarpNetworkInputs
    upper_body: UpperBodyInputs  # for compositing and the exposure check


@dataclass(frozen=True, eq=False)
class MultiWarpGarmentInputs:
    image: Array  # (H, W, 4) uint8 RGBA, at the network's resolution


class MultiWarpOutputs(NamedTuple):
    image: Array  # (3, H, W) in [-1, 1]
    warped_garments: Array  # (warps, 4, H, W): RGB in [-1, 1] and alpha in [0, 1]
    warp_parameters: Array


class MultiWarpPredictor(TryOnPredictor[MultiWarpPersonInputs, MultiWarpGarmentInputs]):
    def __init__(self, model: Model, device: str = "cpu") -> None:
        self._input_size = model.load_design(MultiWarpDesign).frame_wh
        self._graph = TypedGraph(model.read_graph("try-on"), MultiWarpOutputs, device)

    def preprocess_person(
        self, person: PreprocessedPerson, precompute: Precompute = Precompute.NONE
    ) -> MultiWarpPersonInputs:
        return MultiWarpPersonInputs(self.preprocess_raw_person(person.parsed, person.upper_body), person.upper_body)

    def preprocess_raw_person(
        self, parsed_person: ParsedPerson, upper_body: UpperBodyInputs | None = None
    ) -> MultiWarpNetworkInputs:
        person_image, crop = crop_source_garment(parsed_person, self._input_size, upper_body)
        blurred_mask = cv2.blur(person_image[..., 3] / np.float32(255), (3, 3))
        masked_image = build_person_input(resize_image(person_image, self._input_size))
        return MultiWarpNetworkInputs(masked_image, crop, (2 * blurred_mask - 1).clip(min=0))

    def preprocess_garment(self, segmented_garment: SegmentedGarment, *, eager: bool = True) -> MultiWarpGarmentInputs:
        check_upper_garment(segmented_garment)
        image = build_garment_input(segmented_garment, self._input_size)
        return MultiWarpGarmentInputs(resize_image(image, self._input_size))

    def predict_layer(
        self, person: MultiWarpPersonInputs, garment: MultiWarpGarmentInputs, options: TryOnOptions
    ) -> MultiWarpLayerPrediction:
        outputs = self._graph(person.network_inputs.masked_image, garment.image)
        return MultiWarpLayerPrediction(
            person.upper_body, person.network_inputs, to_uint8_image(outputs.image), outputs.warped_garments
        )

    def predict_raw(self, person: MultiWarpNetworkInputs, garment: MultiWarpGarmentInputs) -> RawOutput:
        outputs = self._graph(person.masked_image, garment.image)
        warps = np.hstack([to_uint8_image(1 + warp[3] * (warp[:3] - 1)) for warp in outputs.warped_garments])
        return RawOutput(Image.fromarray(to_uint8_image(outputs.image)), Image.fromarray(warps))


@dataclass(frozen=True, eq=False)
class MultiWarpLayerPrediction(UpperLayerPrediction):
    person_inputs: MultiWarpNetworkInputs
    image: Array  # (H, W, 3) uint8, at the network's resolution
    warped: Array  # as `MultiWarpOutputs.warped_garments`

    @property
    def uncovered_mask(self) -> Array:
        """All zeros, because the network fills the whole inpainting mask with fabric."""
        return np.zeros_like(self.upper_body.exposure_zones.erase_mask)

    def composite_image(self, pixels: Array, run_steps: StepRunner = run_sequentially) -> Array:
        image, upper_body = pixels.copy(), self.upper_body
        for tile in iterate_tiles(self._output_crop.box & upper_body.detail_crop.box):
            erase_mask = tile.resample_image(upper_body.erase_mask, upper_body.detail_crop)
            alpha = np.minimum(to_uint8_mask(self.get_amodal_mask(tile)), erase_mask)
            layer = tile.resample_image(self.image, self._output_crop, cv2.INTER_CUBIC)
            blend_in_place(image[tile.box.slices], layer, alpha)
        return image

    def iterate_warps(self, crop: Crop) -> Iterator[tuple[Array, Array]]:
        for warp in self.warped:
            image = crop.resample_image(to_uint8_image(warp[:3]), self._output_crop)
            yield image, crop.resample_image(warp[3], self._output_crop)

    def get_amodal_mask(self, crop: Crop) -> Array:
        return crop.resample_image(self.person_inputs.inpainting_mask, self.person_inputs.crop)

    @property
    def _output_crop(self) -> Crop:
        return Crop(self.person_inputs.crop.box, get_image_size(self.image))
