"""The fitter's small maps for one pair."""

from dataclasses import dataclass, field
from functools import cached_property, reduce

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.tryon.default.inputs import CROP_HEIGHT, CROP_WIDTH, GARMENT_PARTS, LayoutClass
from dressform.tryon.rules.outlines import SourceOutline, estimate_signed_distance, without_pinholes

BODY_SMOOTHING = 1.6
SOFTENING = cv2.getGaussianKernel(5, 0.9, cv2.CV_32F)


def likeliest(owners: Array, these: list[LayoutClass]) -> Array:
    """The greatest of some owners' logits. Indexing by the list would copy them all first."""
    return np.asarray(reduce(np.maximum, (owners[owner] for owner in these)))


@dataclass(frozen=True, eq=False)
class WarpPrediction:
    """As `networks.part_warp.Fit` describes them, with what the photo and the product settle added to `owners`."""

    sampling_grids: Array
    layout_logits: Array
    log_gains: Array
    warped_parts: Array
    limit: Array | None = None  # the most that cloth may lead by, where an open front parts it
    continues: Array = field(
        default_factory=lambda: np.zeros((CROP_HEIGHT, CROP_WIDTH), bool)
    )  # where a skirt takes over
    guide: SourceOutline | None = None
    is_hem_aligned: bool = False  # `sampling_grids` already reach the product's hem where the garment ends

    def compute_logit_margin(self, these: list[LayoutClass], over: list[LayoutClass]) -> Array:
        """Positive where the likeliest of `these` is likelier than all of `over`."""
        return np.asarray(likeliest(self.layout_logits, these) - likeliest(self.layout_logits, over))

    @cached_property
    def garment_logit_margin(self) -> Array:
        # The parts share one probability along a seam, so the sum speaks for cloth and the largest would not.
        shares = [cv2.exp(logits.clip(-40, 80)) for logits in self.layout_logits]  # which a float holds
        lead = cv2.log(reduce(np.add, shares[GARMENT_PARTS[0] :])) - cv2.log(reduce(np.add, shares[: GARMENT_PARTS[0]]))
        return np.asarray(lead if self.limit is None else np.minimum(lead, self.limit))

    @cached_property
    def own_depth(self) -> Array:
        """Of the cloth, before the old outline guides it."""
        return estimate_signed_distance(self.garment_logit_margin)

    @cached_property
    def garment_signed_distance(self) -> Array:
        depth = self.own_depth
        if self.guide:
            skin = (self.body_logit_margin > 0) & (self.skin_logit_margin > 0) & (depth < 0)
            depth = self.guide.pulled(depth, skin.astype(np.float32))
        return without_pinholes(depth)

    @cached_property
    def body_logit_margin(self) -> Array:
        # Cloth is left out of this contest, so that under its soft edge lies whatever is next to that edge.
        return self.compute_logit_margin([LayoutClass.SKIN, LayoutClass.BOTTOM], [LayoutClass.BACKGROUND])

    @property
    def body_signed_distance(self) -> Array:
        """Smoother than cloth's, so that a painted arm runs into the real one without a step."""
        return estimate_signed_distance(self.body_logit_margin, BODY_SMOOTHING)

    @property
    def layout(self) -> Array:
        """The shares of skin, bottom, cloth and each sleeve, as painted. A bodice goes on under its skirt."""
        left, right = (
            self.compute_logit_margin([sleeve], [part for part in GARMENT_PARTS if part != sleeve])
            for sleeve in GARMENT_PARTS[1:]
        )
        cloth: Array
        cloth, body, skin, left, right = (
            cv2.sepFilter2D(lead.clip(-6, 6), -1, SOFTENING, SOFTENING / 3, delta=0.5).clip(0, 1)
            for lead in (self.garment_logit_margin, self.body_logit_margin, self.skin_logit_margin, left, right)
        )
        cloth = np.maximum(cloth, self.continues)
        body *= 1 - cloth
        return np.array([body * skin, body * (1 - skin), cloth, cloth * left, cloth * right])

    @cached_property
    def skin_logit_margin(self) -> Array:
        return np.asarray(self.layout_logits[LayoutClass.SKIN] - self.layout_logits[LayoutClass.BOTTOM])

    @cached_property
    def on_torso(self) -> Array:
        return np.asarray(self.layout_logits[LayoutClass.TORSO] == self.layout_logits.max(axis=0))

    @cached_property
    def uncovered_mask(self) -> Array:
        """Where the body would be bare."""
        return np.asarray(
            (self.garment_logit_margin < 0)
            & (self.layout_logits[LayoutClass.SKIN] > self.layout_logits[LayoutClass.BACKGROUND])
        )

    @property
    def garment_height(self) -> float:
        """How many of the person frame's pixels the product's frame is high, going by the torso."""
        span = np.linalg.norm(self.sampling_grids[0, :, -1] - self.sampling_grids[0, :, 0], axis=0).mean()
        return float(2 * CROP_HEIGHT / span)
