"""What a person's photo offers to paint with, where their old top is erased."""

from dataclasses import dataclass

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import Crop
from dressform.imaging.matting import inpaint_smooth
from dressform.imaging.morphology import dilate_mask
from dressform.parsing.labels import ParseLabel
from dressform.parsing.person import ParsedPerson
from dressform.tryon.rules.backdrop import Backdrop, continued
from dressform.tryon.rules.folds import extract_folds
from dressform.tryon.rules.regions import Region
from dressform.tryon.rules.skin_tone import SkinToneMap

UNSEEN_BOTTOM = (44, 48, 60)  # plain dark trousers, for someone whose own are wholly hidden


@dataclass(frozen=True, eq=False)
class Swatches:
    """Boolean maps in the frame of where the photo is sure to show each thing, untinged by the old top."""

    regions: list[Array]
    hands: Array
    face: Array

    @classmethod
    def of(cls, figure: ParsedPerson, frame: Crop, shares: Array, erased: Array) -> Swatches:
        clear = dilate_mask(erased, 1) < 0.05
        sure = [dilate_mask((share > 0.8).view(np.uint8), -1).view(bool) & clear for share in shares]
        hands, face = (
            figure.resample_probability([label], frame) > 0.85 for label in (ParseLabel.HANDS, ParseLabel.FACE)
        )
        return cls(sure, hands & sure[Region.OCCLUDER], face)

    @property
    def bare(self) -> Array:
        return np.asarray(self.regions[Region.SKIN] | self.hands)


@dataclass(frozen=True, eq=False)
class InpaintingSources:
    """Maps in the frame."""

    complexion: SkinToneMap
    backdrop: Backdrop
    bottom: Array  # its colours, continued over the frame
    sure_bottom: Array  # true where the photo shows it
    folds: Array  # log gains

    @classmethod
    def of(
        cls, figure: ParsedPerson, frame: Crop, detail: Crop, swatches: Swatches, worn: Array, unit: float
    ) -> InpaintingSources:
        """`worn` is true on the old top. Some of `swatches` must be skin."""
        colours, sure = frame.extract_image(figure.photo.pixels), swatches.regions
        complexion = SkinToneMap.from_masks(colours, sure[Region.SKIN], swatches.hands, swatches.face, unit)
        assert complexion is not None
        smooth = _behind(colours, sure, figure.resample_probability([ParseLabel.HAIR], frame))
        return cls(
            complexion,
            Backdrop.of(smooth, frame, sure[Region.BACKGROUND], figure.photo.pixels, detail),
            cv2.convertScaleAbs(continued(colours, sure[Region.BOTTOM], UNSEEN_BOTTOM)),
            sure[Region.BOTTOM],
            extract_folds(colours, worn, unit),
        )


def _behind(colours: Array, sure: list[Array], hair: Array) -> Array:
    """What is behind the old top: the backdrop, or hair where that is what borders it."""
    backdrop = continued(colours, sure[Region.BACKGROUND])
    if (sure_hair := sure[Region.HEAD] & (hair > 0.8)).any():
        near_hair, near_backdrop = (
            cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 1.5) for mask in (hair, sure[Region.BACKGROUND])
        )
        share = (4 * near_hair - 16 * near_backdrop).clip(0, 1)
        backdrop = cv2.blendLinear(inpaint_smooth(colours, sure_hair), backdrop, share, 1 - share)
    return cv2.convertScaleAbs(backdrop)
