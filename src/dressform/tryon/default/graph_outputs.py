"""The outputs of the default model's graphs, for one sample. H and W are the size of the network crop."""

from typing import NamedTuple

from dressform.arrays import Array


class GarmentEncoderOutputs(NamedTuple):
    part_masks: Array  # (3, H, W) in [0, 1]: torso and each sleeve, in the garment crop
    anchors: Array  # (3, ANCHOR_COUNT, 2): xy in the garment crop, normalized to [-1, 1]
    embedding: Array  # (32,) in [-1, 1]
    part_log_probabilities: Array  # (4, H, W): the three parts and the garment's interior
    shape_parameters: Array  # (16,): see `networks.part_warp.compute_anchors`


class WarpOutputs(NamedTuple):
    sampling_grids: Array  # (3, 2, H, W): for each part, xy in the garment crop, normalized to [-1, 1]
    layout_logits: Array  # (layout classes, H, W)
    log_gains: Array  # (4, H, W): one for the garment and three for skin
    warped_part_masks: Array  # (3, H, W) in [0, 1]
    grid_offsets: Array  # (6, H / 8, W / 8): the learned residual of `sampling_grids`


class ShadingOutputs(NamedTuple):
    skin_log_gain: Array  # (3, H, W)
    fine_log_gains: Array  # (2, 2 H, 2 W): garment and skin


class RendererOutputs(NamedTuple):
    """The fields of `networks.renderer.RenderedLayers`, each (C, H, W) in the renderer's crop."""

    background: Array
    body: Array
    garment_gain: Array
    photo_gain: Array
    body_logit: Array
    garment_logit: Array
    photo_alpha: Array
    body_classes: Array
