"""Decide what a new top replaces, what it goes behind, and what it may only cover."""

from dataclasses import dataclass
from enum import IntEnum
from functools import reduce

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.crops import Crop, make_coordinate_grid
from dressform.imaging.matting import refine_matte
from dressform.imaging.morphology import to_uint8_mask
from dressform.parsing.labels import ParseLabel
from dressform.parsing.person import ParsedPerson
from dressform.tryon.rules.strays import prints, strays
from dressform.tryon.skeleton import ARM_RADIUS, BodyCoordinates, Skeleton

# In torso lengths below the neck. What is worn below these lines stays, as a skirt or a coat's tail.
DRESS_WAIST = 0.85
LOWEST_HEM = 1.45
SLEEVE_RADIUS = 1.6 * ARM_RADIUS
WRIST = 1.5  # cells of the labels
WAIST_SLACK = 0.2  # how far a real hem may stray from a smooth line


class Region(IntEnum):
    BACKGROUND = 0
    HEAD = 1
    OCCLUDER = 2  # hands and accessories, which stay in front
    SKIN = 3
    SOURCE_GARMENT = 4  # the old top
    BOTTOM = 5


MEMBERS = {
    Region.BACKGROUND: [ParseLabel.BACKGROUND],
    Region.HEAD: [ParseLabel.HAIR, ParseLabel.FACE],
    Region.OCCLUDER: [ParseLabel.HANDS, ParseLabel.OTHER],
    Region.SKIN: [ParseLabel.SKIN],
    Region.SOURCE_GARMENT: [ParseLabel.TOP, ParseLabel.OUTERWEAR, ParseLabel.DRESS, ParseLabel.PRODUCT],
    Region.BOTTOM: [ParseLabel.BOTTOM],
}


@dataclass(frozen=True, eq=False)
class RegionMap:
    crop: Crop
    probabilities: Array  # (regions, H, W) probabilities

    @classmethod
    def from_parsed_person(cls, figure: ParsedPerson, skeleton: Skeleton) -> RegionMap:
        shares = np.array([figure.label_probabilities[MEMBERS[region]].sum(axis=0) for region in Region])
        body = skeleton.transform_points(figure.crop.transform_from_photo).compute_body_coordinates(
            make_coordinate_grid(shares.shape[1:])
        )
        _split_at_waist(shares, figure.label_probabilities, body)
        missed = strays(figure, shares[Region.SOURCE_GARMENT], body.skeleton.torso_length)
        missed |= prints(shares[Region.SOURCE_GARMENT] == shares.max(axis=0), body.arm_distance < SLEEVE_RADIUS)
        shares[:, missed] = np.eye(len(Region))[Region.SOURCE_GARMENT, :, None]
        return cls(figure.crop, np.array([cv2.GaussianBlur(share, (3, 3), 0.6) for share in shares]))

    def replacing(self, mask: Array) -> RegionMap:
        """With a user's mask, in this window, taken as the old top. What it leaves of ours stays in front."""
        shares = self.probabilities * (1 - mask)
        shares[Region.OCCLUDER] += shares[Region.SOURCE_GARMENT]
        shares[Region.SOURCE_GARMENT] = mask
        return RegionMap(self.crop, shares)

    def resample_probability(self, window: Crop, *regions: Region) -> Array:
        return window.resample_image(reduce(np.add, (self.probabilities[region] for region in regions)), self.crop)

    def resample_probabilities(self, window: Crop) -> Array:
        """(regions, H, W): each region's share there."""
        return np.array([window.resample_image(share, self.crop) for share in self.probabilities])

    def compute_matte(self, window: Crop, image: Array, *regions: Region) -> Array:
        """Their share, moved onto the edges of `image`, which is the photo in that window."""
        return refine_matte(
            self.resample_probability(window, *regions), image, band_radius=window.scale / self.crop.scale
        )

    def in_front(self, window: Crop, image: Array) -> Array:
        """Head and hands, as bytes. No edge shows where a hand ends, so a smooth line parts it from its arm."""
        held, skin = (
            cv2.GaussianBlur(self.probabilities[region], (0, 0), WRIST) for region in (Region.OCCLUDER, Region.SKIN)
        )
        wrist = self.probabilities[Region.SKIN] * (held > 0.02)
        front = window.resample_image(
            self.probabilities[Region.HEAD] + self.probabilities[Region.OCCLUDER] + wrist, self.crop
        )
        past_wrist = (held - skin) / (held + skin + 1e-3) + 8 * self.probabilities[Region.HEAD]
        past_wrist[held < 0.005] += 4
        matte = refine_matte(front, image, band_radius=window.scale / self.crop.scale)
        return to_uint8_mask(np.minimum(matte, window.resample_image(0.5 + 12 * past_wrist, self.crop), out=matte))

    def compute_index_map(self, window: Crop) -> Array:
        """The likeliest region of each pixel of a window."""
        shares = [window.resample_image(share, self.crop) for share in self.probabilities]
        best, index = reduce(np.maximum, shares), np.zeros(window.size[::-1], np.uint8)
        for region in reversed(Region):  # several times quicker than `argmax` over a first axis
            np.copyto(index, region.value, where=shares[region] == best)
        return index


def _split_at_waist(shares: Array, labels: Array, body: BodyCoordinates) -> None:
    """Share the clothing out between the old top and the bottom, in place."""
    (across, down), arm_distance = body.torso_coordinates, _sleeve_distance(shares[Region.SKIN], body)
    on_trunk = (np.abs(across) < 1.4) & (arm_distance > 1.2 * ARM_RADIUS)
    # The parser can take a patch of a patterned skirt for the top, or the reverse; one waistline settles both.
    below_waist = _below_waist(
        (shares[Region.SOURCE_GARMENT] - shares[Region.BOTTOM]) * on_trunk, body.skeleton.torso_length
    )
    stray_top = on_trunk & (down > 0.6) & (below_waist > WAIST_SLACK)
    stray_bottom = (below_waist < -WAIST_SLACK) & (down < DRESS_WAIST)

    thighs = on_trunk & (np.abs(down - LOWEST_HEM - 0.05) < 0.1)
    in_dress = labels[ParseLabel.DRESS].sum() > 0.5 * shares[Region.SOURCE_GARMENT].sum()
    in_dress |= labels[ParseLabel.TOP][thighs].sum() > 0.4 * thighs.sum() + 10  # a "top" that long is one too
    skirt = (down > (DRESS_WAIST if in_dress else LOWEST_HEM)) & (arm_distance >= SLEEVE_RADIUS)
    _move(shares, Region.SOURCE_GARMENT, Region.BOTTOM, skirt | stray_top)
    _move(shares, Region.BOTTOM, Region.SOURCE_GARMENT, stray_bottom)


def _sleeve_distance(skin: Array, body: BodyCoordinates) -> Array:
    """From the nearest bone that may have a sleeve. Cloth beside a bare forearm is none."""
    distances = []
    for (_, _, upper), (along, _, lower) in body.bone_coordinates:
        middle = (lower < 0.4 * ARM_RADIUS) & (np.abs(along - 0.4) < 0.3)
        distances += [upper] if skin[middle].sum() > 0.7 * middle.sum() else [upper, lower]
    return np.asarray(reduce(np.minimum, distances))


def _move(shares: Array, source: Region, target: Region, where: Array) -> None:
    shares[target] += shares[source] * where
    shares[source] *= ~where


def _below_waist(top_lead: Array, unit: float) -> Array:
    """Each cell's depth, in torso lengths, under the smooth line that best has top above it and bottom below."""
    smoothed_margin: Array = cv2.blur(top_lead, (2 * round(0.3 * unit) + 1, 1))
    agreement = np.cumsum(smoothed_margin, axis=0)
    evidence = agreement.max(axis=0).clip(min=0) + 1e-3
    # Columns beside the body have no line of their own, and take their neighbours'.
    weighted, weight = (
        cv2.blur(row[None].astype(np.float32), (2 * round(0.3 * unit) + 1, 1))
        for row in (evidence * agreement.argmax(axis=0), evidence)
    )
    return np.asarray((np.arange(len(top_lead))[:, None] - weighted / weight) / unit)
