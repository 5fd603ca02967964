"""Run the parser network on a crop of a photo."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import Box, Crop
from dressform.models.manifest import Model
from dressform.models.session import GraphSession, share_cpu_cores
from dressform.parsing.labels import FineLabel, Joint, merge_fine_labels

ARCHITECTURE = "parser"
LABEL_STRIDE, JOINT_STRIDE, INSTANCE_STRIDE = 2, 8, 16
INSTANCE_OFFSET_UNIT = 64  # in crop pixels
SIDE_MULTIPLE = 32
OVERVIEW_AREA = 192 * 256
LOG_SCALE_TOLERANCE = 0.2  # the overview is reused for a close-up whose scale is within this log ratio
PREPROCESSING = {
    "input": "upright sRGB bytes, height x width x 3; the graph normalises them",
    "side_multiple": SIDE_MULTIPLE,
    "labels": [label.name.lower() for label in FineLabel],
    "joints": [joint.name.lower() for joint in Joint],
}


@dataclass(frozen=True, eq=False)
class ParserOutput:
    """The parser's predictions for `crop`, as float32 maps. H and W are the size of the crop."""

    crop: Crop
    fine_probabilities: Array  # (`FineLabel`, H / LABEL_STRIDE, W / LABEL_STRIDE), summing to 1 over the labels
    joint_logits: Array  # (`Joint`, H / JOINT_STRIDE, W / JOINT_STRIDE) heatmap logits
    # (3, H / INSTANCE_STRIDE, W / INSTANCE_STRIDE): the x and y offset to the person's neck, and the logarithm of
    # their torso length, in units of `INSTANCE_OFFSET_UNIT`.
    instance_offsets: Array

    @cached_property
    def label_probabilities(self) -> Array:
        return merge_fine_labels(self.fine_probabilities)

    @property
    def label_crop(self) -> Crop:
        return Crop(self.crop.box, (self.label_probabilities.shape[2], self.label_probabilities.shape[1]))


class ParserSession:
    def __init__(self, model: Model, device: str = "cpu") -> None:
        with share_cpu_cores():
            self._graph = GraphSession(model.read_graph("parser"), device)

    def parse_box(self, pixels: Array, box: Box, scale: float) -> ParserOutput:
        """Parse `box` of the (H, W, 3) uint8 `pixels` at `scale`, with each side rounded to `SIDE_MULTIPLE`."""
        width, height = (max(round(side * scale / SIDE_MULTIPLE), 2) * SIDE_MULTIPLE for side in box.size)
        crop = Crop(box, (width, height))
        # A parser of release 0.5.0 also outputs garment classes, which the screener now predicts.
        label_logits, joint_logits, instance_offsets, *_ = self._graph(crop.extract_image(pixels))
        probabilities = np.exp(label_logits - label_logits.max(axis=0))
        probabilities /= probabilities.sum(axis=0)
        return ParserOutput(crop, probabilities, joint_logits, instance_offsets)

    def parse_close_up(self, overview: ParserOutput, pixels: Array, box: Box, scale: float) -> ParserOutput:
        """Like `parse_box`, but return `overview` if it has about that `scale`, as in most catalogue photos."""
        if abs(np.log(scale / overview.crop.scale)) < LOG_SCALE_TOLERANCE:
            return overview
        return self.parse_box(pixels, box, scale)

    def parse_overview(self, pixels: Array, zoom: float = 1) -> ParserOutput:
        """Parse the whole photo, resized to about `zoom`² times `OVERVIEW_AREA` pixels."""
        scale = zoom * float(np.sqrt(OVERVIEW_AREA / pixels[..., 0].size))
        return self.parse_box(pixels, Box.from_image(pixels), scale)
