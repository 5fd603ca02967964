"""The default model's predictor: garment encoder, then warp and layout network, then the renderer.

A model without a renderer is painted by `tryon.rules`, with its shading network if it has one.
"""

import json
from collections.abc import Sequence

from dressform.concurrency import LazyValue
from dressform.models.manifest import INT8_SUFFIX, Manifest, Model
from dressform.models.session import TypedGraph, share_cpu_cores
from dressform.parsing.garment import SegmentedGarment
from dressform.tryon.default.graph_outputs import GarmentEncoderOutputs, RendererOutputs, ShadingOutputs, WarpOutputs
from dressform.tryon.default.inputs import CROP_SIZE, GAIN_OFFSET
from dressform.tryon.default.rendering import render_layer
from dressform.tryon.default.rough_warp import RoughWarp
from dressform.tryon.person import PreprocessedPerson
from dressform.tryon.prediction import LayerPrediction, TryOnOptions
from dressform.tryon.predictor import Precompute, TryOnPredictor
from dressform.tryon.rules.layer_geometry import (
    PartWarpGarmentInputs,
    build_lower_layer,
    build_upper_layer,
    precompute_person_inputs,
    refine_warp,
    select_person_inputs,
    split_and_encode_garment,
)
from dressform.tryon.rules.light import schedule_shading
from dressform.tryon.rules.lower.panels import Tailoring

ARCHITECTURE = "part-warp"
# Stored in manifests and hashed into model fingerprints: the strings do not follow Python names.
PREPROCESSING = {
    "input": "fitting.frames.product_input and fitting.frames.body_inputs",
    "frame_wh": list(CROP_SIZE),
    "owners": ["backdrop", "skin", "bottom", "torso", "left_sleeve", "right_sleeve"],
    "sheen": GAIN_OFFSET,
}


def describe_warp_weights(manifest: Manifest) -> str:
    """A string that is equal for two models only if they warp alike. It is a key for caches of warped garments."""
    names = [name + suffix for name in ("reader", "fitter") for suffix in ("", INT8_SUFFIX)]
    graph_hashes = [manifest.sha256.get(name) for name in names]
    return json.dumps([graph_hashes, manifest.preprocessing.get("tailoring")], sort_keys=True)


class PartWarpPredictor(TryOnPredictor[PreprocessedPerson, PartWarpGarmentInputs]):
    def __init__(self, model: Model, device: str = "cpu", *, use_shading_network: bool = True) -> None:
        """Without `use_shading_network`, neither the renderer nor the shading network is loaded."""
        with share_cpu_cores():
            self._encoder = TypedGraph(model.read_fastest_graph("reader", device), GarmentEncoderOutputs, device)
        self._warp_network = TypedGraph(model.read_fastest_graph("fitter", device), WarpOutputs, device)
        self._shading_network: TypedGraph[ShadingOutputs] | None = None
        if use_shading_network and "shader" in model.manifest.sha256:
            self._shading_network = TypedGraph(model.read_fastest_graph("shader", device), ShadingOutputs, device)
        self._renderer: TypedGraph[RendererOutputs] | None = None
        if use_shading_network and "renderer" in model.manifest.sha256:
            self._renderer = TypedGraph(model.read_fastest_graph("renderer", device), RendererOutputs, device)
        self._tailoring = model.load_design(Tailoring, "tailoring")

    def preprocess_person(
        self, person: PreprocessedPerson, precompute: Precompute = Precompute.NONE
    ) -> PreprocessedPerson:
        """Return `person` itself, which caches all of this model's person inputs."""
        precompute_person_inputs(person, precompute)
        return person

    def preprocess_garment(self, segmented_garment: SegmentedGarment, *, eager: bool = True) -> PartWarpGarmentInputs:
        garment = split_and_encode_garment(segmented_garment, self._encoder)
        if eager and garment.upper:
            garment.upper.textures()
        return garment

    def list_lazy_values(
        self, person: PreprocessedPerson, garment: PartWarpGarmentInputs
    ) -> Sequence[LazyValue[object]]:
        """The warp network needs neither the inpainting sources nor the textures."""
        return (person.upper_body.inpainting_sources, garment.upper.textures) if garment.upper else ()

    def predict_layer(
        self, person: PreprocessedPerson, garment: PartWarpGarmentInputs, options: TryOnOptions
    ) -> LayerPrediction:
        warp = self.warp_garment(person, garment, options)
        return render_layer(self._renderer, person.parsed, warp) if self._renderer else warp

    def warp_garment(
        self, person: PreprocessedPerson, garment: PartWarpGarmentInputs, options: TryOnOptions
    ) -> RoughWarp:
        if garment.upper is None:
            return build_lower_layer(person, garment, options, self._tailoring)
        person_inputs, source_outline = select_person_inputs(person.upper_body, garment)
        warp_outputs = self._warp_network(*person_inputs, *garment.upper.features)
        geometry = refine_warp(person, garment, warp_outputs, source_outline, options)
        get_shading = schedule_shading(geometry.upper_body, garment.upper, geometry.warp, self._shading_network)
        return build_upper_layer(person, geometry, get_shading)
