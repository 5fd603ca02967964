"""A parsed person with the user's mask, and the inputs that are derived from them."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from dressform.arrays import Array, make_read_only
from dressform.errors import NoPersonError, OutfitError
from dressform.imaging.reading import Photo
from dressform.parsing.labels import (
    LEG_JOINTS,
    MIN_KEYPOINT_CONFIDENCE,
    Joint,
    ParseLabel,
    estimate_torso_length,
    has_shoulders,
)
from dressform.parsing.person import ParsedPerson
from dressform.tryon.prediction import LayerPrediction
from dressform.tryon.rules.lower.body import LowerBodyInputs, prepare_lower_body
from dressform.tryon.rules.lower.underlay import EraseMode, Underlay
from dressform.tryon.rules.upper_body import UpperBodyInputs, prepare_upper_body


@dataclass(frozen=True, eq=False)
class PreprocessedPerson:
    """The upper-body and lower-body inputs are computed on first access and cached."""

    parsed: ParsedPerson
    mask: Photo | None = None
    confine: bool = True
    _underlays: dict[EraseMode, Underlay] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        person = self.parsed
        torso_length = estimate_torso_length(person.pose)
        torso_area = (torso_length * person.crop.scale) ** 2
        hair_area = person.label_probabilities[ParseLabel.HAIR].sum() / torso_area
        face_area = person.label_probabilities[ParseLabel.FACE].sum() / torso_area
        is_head_in_photo = person.pose[Joint.NECK, 1] > 0.45 * torso_length
        if hair_area > 0.08 and face_area < 0.006 and is_head_in_photo:
            raise NoPersonError(f"{person.photo.name}: the person is seen from behind; use a photo from the front")

    @property
    def has_visible_legs(self) -> bool:
        """Whether both knees are in the photo. The parser predicts knees that are outside it at its bottom edge."""
        knees = self.parsed.pose[[knee for _, knee, _ in LEG_JOINTS]]
        return bool(
            knees[:, 2].min() >= 2 * MIN_KEYPOINT_CONFIDENCE
            and knees[:, 1].max() < 0.93 * len(self.parsed.photo.pixels)
        )

    @property
    def has_visible_hips(self) -> bool:
        """Whether `lower_body` can be computed."""
        with suppress(NoPersonError, OutfitError):
            return self.lower_body is not None
        return False

    @cached_property
    def upper_body(self) -> UpperBodyInputs:
        if not has_shoulders(self.parsed.pose):
            raise NoPersonError(f"{self.parsed.photo.name}: does not show both shoulders, which this garment needs")
        return prepare_upper_body(self.parsed, self.mask, self.confine)

    @cached_property
    def lower_body(self) -> LowerBodyInputs:
        if self.mask and self.confine:
            raise OutfitError(f"{self.mask.name}: a mask is for a top, and this garment reaches below one")
        return prepare_lower_body(self.parsed)

    def get_underlay(self, mode: EraseMode) -> Underlay:
        if mode not in self._underlays:
            self._underlays[mode] = Underlay.from_lower_body(self.lower_body, mode)
        return self._underlays[mode]

    def apply_layer(self, prediction: LayerPrediction, image: Array, garment_label: ParseLabel) -> PreprocessedPerson:
        """Return the next layer's input, given the (H, W, 3) uint8 `image` that `prediction` composited.

        The parse map is updated from the prediction's masks, so the parser does not run again.
        """
        crop = self.parsed.crop
        erase_mask = prediction.get_erase_mask(crop)
        label_masks = [
            (ParseLabel.BACKGROUND, erase_mask),
            *((label, erase_mask * mask) for label, mask in prediction.get_revealed_masks(crop).items()),
            (garment_label, prediction.get_garment_mask(crop)),
        ]
        probabilities = self.parsed.fine_probabilities.copy()
        for label, mask in label_masks:
            probabilities *= 1 - mask
            probabilities[label] += mask
        parsed_person = replace(
            self.parsed,
            photo=replace(self.parsed.photo, pixels=make_read_only(image)),
            fine_probabilities=make_read_only(probabilities),
            dataset_maps=None,
        )
        # A confining mask limits every layer. Any other marks the source garment, which the first layer replaced.
        return PreprocessedPerson(parsed_person, self.mask if self.confine else None)

    def restore_unmasked_pixels(self, image: Array) -> None:
        """Copy the photo into `image`, (H, W, 3) uint8, wherever a confining mask is not white.

        Layers are blended through a resampled mask, whose edge can extend past the full-resolution one.
        """
        if self.mask and self.confine:
            is_unmasked = self.mask.pixels[..., 1] <= 127
            if self.mask.alpha is not None:
                is_unmasked |= self.mask.alpha <= 127
            cv2.copyTo(self.parsed.photo.pixels, is_unmasked.view(np.uint8), image)
