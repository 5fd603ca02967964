"""The default model's prediction for an upper-body garment, and its rule-based compositing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np

from dressform.arrays import Array
from dressform.concurrency import StepRunner, run_sequentially
from dressform.imaging.crops import Box, Crop
from dressform.parsing.labels import ParseLabel
from dressform.tryon.compositing import GainMap, SignedDistanceMask, blend_in_place
from dressform.tryon.default.inputs import GARMENT_PARTS, LayoutClass
from dressform.tryon.default.rough_warp import RoughMasks, RoughWarp
from dressform.tryon.prediction import UpperLayerPrediction
from dressform.tryon.rules import outerwear
from dressform.tryon.rules.light import ShadingMaps
from dressform.tryon.rules.lower.prediction import LowerLayerPrediction
from dressform.tryon.rules.outlines import estimate_signed_distance
from dressform.tryon.rules.painting import (
    GarmentTile,
    PartSampler,
    UncoveredBody,
    composite_body,
    composite_garment,
    compute_garment_gain,
    iterate_garment_tiles,
    list_straps,
    shade_skin,
)
from dressform.tryon.rules.straps import strap_alpha
from dressform.tryon.rules.textures import sample_texture
from dressform.tryon.rules.upper_garment import UpperGarmentInputs
from dressform.tryon.rules.warp_prediction import WarpPrediction


@dataclass(frozen=True, eq=False)
class PartWarpLayerPrediction(UpperLayerPrediction, RoughWarp):
    garment: UpperGarmentInputs
    warp: WarpPrediction
    get_shading: Callable[[], ShadingMaps]
    lower: LowerLayerPrediction | None = None
    _part_samplers: dict[float, PartSampler] = field(default_factory=dict, init=False)  # by scale

    @property
    def box(self) -> Box:
        boxes = [self.upper_body.network_crop.box, *([self.lower.box] if self.lower else [])]
        return Box.from_points(np.vstack([box.corners for box in boxes]))

    @property
    def uncovered_mask(self) -> Array:
        return self.warp.uncovered_mask

    def composite_image(self, pixels: Array, run_steps: StepRunner = run_sequentially) -> Array:
        (skin, gain), (uncovered, tiles) = run_steps(self._compute_shading, lambda: self._sample_unshaded(pixels))
        image = pixels.copy()
        if self.lower:
            self.lower.composite_body(image)
        composite_body(image, self.upper_body, uncovered, skin)
        if self.lower and self.lower.panels:
            self.lower.composite_garment(image, self._build_inpainted_arm_mask())
        composite_garment(image, gain, tiles)
        return image

    def iterate_warps(self, crop: Crop) -> Iterator[tuple[Array, Array]]:
        yield from self.lower.iterate_warps(crop) if self.lower else ()
        network_crop = self.upper_body.network_crop
        texture = self.garment.textures().select_level(crop.size[1])
        grids = self.garment.compute_sampling_grids(self.warp, self.upper_body.torso_coordinates[1], texture)
        for grid, part_mask in zip(grids, self.warp.warped_parts, strict=True):
            yield sample_texture(texture, grid, network_crop, crop), crop.resample_mask(part_mask, network_crop)

    def get_amodal_mask(self, crop: Crop) -> Array:
        return SignedDistanceMask(self.warp.garment_signed_distance, self.upper_body.network_crop).render_alpha(crop)

    def get_garment_mask(self, crop: Crop) -> Array:
        return np.maximum(super().get_garment_mask(crop), self.lower.get_garment_mask(crop) if self.lower else 0)

    def get_erase_mask(self, crop: Crop) -> Array:
        return np.maximum(super().get_erase_mask(crop), self.lower.get_erase_mask(crop) if self.lower else 0)

    def get_revealed_masks(self, crop: Crop) -> dict[ParseLabel, Array]:
        body, skin = (
            crop.resample_mask((logit_margin > 0).astype(np.float32), self.upper_body.network_crop)
            for logit_margin in (self.warp.body_logit_margin, self.warp.skin_logit_margin)
        )
        upper_masks = {ParseLabel.BOTTOM: body * (1 - skin), ParseLabel.SKIN: body * skin}
        lower_masks = self.lower.get_revealed_masks(crop) if self.lower else {}
        return {label: np.maximum(mask, lower_masks.get(label, 0)) for label, mask in upper_masks.items()}

    def rasterize_masks(self, crop: Crop) -> RoughMasks:
        upper_body, warp, network_crop = self.upper_body, self.warp, self.upper_body.network_crop
        sleeve_margin = warp.compute_logit_margin(GARMENT_PARTS[1:], GARMENT_PARTS[:1])
        garment, body, skin, sleeves = (
            crop.resample_mask(distance, network_crop) > 0
            for distance in (
                warp.garment_signed_distance,
                warp.body_signed_distance,
                estimate_signed_distance(warp.skin_logit_margin),
                estimate_signed_distance(sleeve_margin),
            )
        )
        if straps := list_straps(upper_body, self.garment, warp):
            garment |= body & (strap_alpha(straps, network_crop, crop) > 0.5)
        garment &= upper_body.resample_editable_mask(crop) > 0.5
        masks = RoughMasks(
            garment=garment,
            sleeves=garment & sleeves,
            skin=body & skin,
            clothes=body & ~skin,
            erased=upper_body.resample_erase_mask(crop) > 0.5,
            occluders=crop.resample_mask(~upper_body.editable_mask, upper_body.detail_crop) > 127,
            covered=crop.resample_mask(upper_body.exposure_zones.groin.astype(np.float32), network_crop) > 0.5,
        )
        return self._add_lower_masks(masks, self.lower.rasterize_masks(crop), crop) if self.lower else masks

    def sample_garment(self, crop: Crop) -> Array:
        if crop.scale not in self._part_samplers:
            self._part_samplers[crop.scale] = PartSampler(self.upper_body, self.garment, self.warp, crop.scale)
        image = self._part_samplers[crop.scale](crop)
        if not (self.lower and self.lower.panels):
            return image
        network_crop, skirt = self.upper_body.network_crop, self.lower.sample_garment(crop)
        margin = self.warp.garment_signed_distance - self.lower.resample_signed_distance(network_crop).clip(-3.9, 0)
        margin[-1] = -4  # the skirt continues below the network crop
        blend_in_place(skirt, image, SignedDistanceMask(margin, network_crop).render_alpha(crop))
        return skirt

    def check_skin_mask(self, skin_mask: Array, crop: Crop, garment_name: str, person_name: str) -> None:
        uncovered = self.upper_body.network_crop.resample_mask(skin_mask, crop)
        self.upper_body.exposure_zones.check_coverage(uncovered, garment_name, person_name)

    def _add_lower_masks(self, upper: RoughMasks, lower: RoughMasks, crop: Crop) -> RoughMasks:
        is_behind_arms = self._build_inpainted_arm_mask().render_alpha(crop) > 0.5
        is_below = crop.resample_mask(np.ones_like(self.upper_body.editable_mask), self.upper_body.detail_crop) == 0
        legs = (lower.skin | lower.clothes) & lower.erased & ~is_behind_arms
        return upper._replace(
            garment=upper.garment | (lower.garment & ~is_behind_arms),
            skin=np.where(legs, lower.skin, upper.skin),
            clothes=np.where(legs, lower.clothes, upper.clothes),
            erased=upper.erased | lower.erased,
            occluders=upper.occluders | (lower.occluders & is_below),
        )

    def _compute_shading(self) -> tuple[Array, GainMap]:
        """Run the shading network. Return the shaded skin image and the garment's gain."""
        shading = self.get_shading()
        skin = shade_skin(self.upper_body, shading)
        return skin, compute_garment_gain(self.upper_body.network_crop, self.garment, shading)

    def _sample_unshaded(self, pixels: Array) -> tuple[UncoveredBody, Iterator[GarmentTile]]:
        """Run the steps that are independent of shading. Tiles after the first stay lazy, to bound memory."""
        uncovered = UncoveredBody.from_warp(pixels, self.upper_body, self.warp)
        tiles = iterate_garment_tiles(self.upper_body, self.garment, self.warp, uncovered.body)
        return uncovered, chain(list(islice(tiles, 1)), tiles)

    def _build_inpainted_arm_mask(self) -> SignedDistanceMask:
        upper_body = self.upper_body
        erased = upper_body.exposure_zones.erase_mask * (upper_body.torso_coordinates[1] > outerwear.SEAM - 0.05)
        other_classes = [LayoutClass.BACKGROUND, LayoutClass.BOTTOM, *GARMENT_PARTS]
        logit_margin = np.minimum(self.warp.compute_logit_margin([LayoutClass.SKIN], other_classes), 12 * erased - 1)
        return SignedDistanceMask(estimate_signed_distance(logit_margin), upper_body.network_crop)
