"""What the photo and the product settle about each pixel's owner, which the fitter is not told."""

from dataclasses import dataclass

import cv2
import numpy as np

from dressform.arrays import Array, smoothstep
from dressform.imaging.morphology import dilate_mask
from dressform.tryon.default.inputs import COORDINATE_GRID, CROP_HEIGHT, CROP_WIDTH, GARMENT_PARTS, LayoutClass
from dressform.tryon.exposure import ExposureZones
from dressform.tryon.rules.regions import Region
from dressform.tryon.skeleton import ARM_RADIUS, BodyCoordinates

RULED_OUT = -6.0  # the logit of an owner that the photo contradicts
OUTLINE_TRUST = 6  # logits
# A sleeve can miss its arm, so its absence counts for less than the torso's.
LEAST_COVER = (-0.5, -0.2, -0.2)
HEM_SPAN = (41, 9)
SHOULDER_PER_ELBOW = 1.15  # how much thicker an arm is at the top


@dataclass(frozen=True, eq=False)
class Priors:
    """Maps in the frame."""

    logits: Array  # (owners, H, W)
    reach: Array  # (parts, H, W): how far that part decides what is bare
    not_skin: dict[LayoutClass, Array]  # for an owner, 1 where it takes whatever would have been painted as skin
    trunk: Array
    hem: Array  # 1 where a new hem would have no old one to follow
    may_show: Array  # what a gap in the cloth must reach to be a real one

    @classmethod
    def of(cls, shares: Array, body: BodyCoordinates, zones: ExposureZones, bare_arms: Array | float) -> Priors:
        """From each region's share of the frame."""
        # Where the photo stays, it can only show what it showed or be covered by cloth.
        kept = 1 - zones.erase_mask
        backdrop, skin, bottom = (shares[region] * kept for region in (Region.BACKGROUND, Region.SKIN, Region.BOTTOM))
        beside_arms = bare_arms * zones.erase_mask * (1 - shares[Region.SKIN] - shares[Region.OCCLUDER])
        forearm_distance = np.minimum(*(forearm[2] for _, forearm in body.bone_coordinates))
        hands = shares[Region.OCCLUDER] * kept * (forearm_distance < 2 * ARM_RADIUS)
        wrists = (
            dilate_mask(hands, 4) * zones.erase_mask * (forearm_distance < ARM_RADIUS)
        )  # as wide as the hands that they meet
        against = np.zeros((len(LayoutClass), CROP_HEIGHT, CROP_WIDTH), np.float32)
        against[LayoutClass.BACKGROUND] = (
            np.maximum.reduce([skin + 2.5 * hands, 0.6 * dilate_mask(skin, 1), wrists]) + bottom
        )
        against[LayoutClass.SKIN] = backdrop + bottom + beside_arms
        against[LayoutClass.BOTTOM] = (
            backdrop + skin + 0.3 * zones.erase_mask
        )  # in doubt, real cloth beats painted trousers
        against[LayoutClass.TORSO] = 2 * skin * (3 - 2 * forearm_distance / ARM_RADIUS).clip(0, 1)
        across, down = body.torso_coordinates
        off_body = np.maximum(_past_the_arms(body, skin), _beside_the_neck(body) * zones.erase_mask)
        not_skin = {LayoutClass.BACKGROUND: off_body, LayoutClass.BOTTOM: zones.groin.astype(np.float32)}
        trunk, belly = (np.abs(across) < 0.8) & (np.abs(down - 0.65) < 0.55), (np.abs(across) < 0.75) & (down > 0.4)
        may_show = ~belly & ((kept > 0.5) | (down < 0.2) | (body.arm_distance < 0.4 * ARM_RADIUS))
        hem = cv2.blur(dilate_mask(zones.erase_mask, -3), (5, 5)) * smoothstep(down, 0.5, 0.6)
        return cls(RULED_OUT * against, _reach(body), not_skin, trunk, hem, may_show)

    def apply_priors(self, owners: Array, parts: Array) -> Array:
        """The fitter's logits with these priors, and with the warped product's own outline, taken into account."""
        owners = owners + self.logits
        for heir, share in self.not_skin.items():
            skin = owners[LayoutClass.SKIN]
            owners[heir] = cv2.log(cv2.exp(owners[heir].clip(-60, 60)) + cv2.exp(skin.clip(-60, 60)) * share)
            skin += cv2.log((1 - share).clip(1e-9, 1))
        parts_logits = owners[GARMENT_PARTS[0] :]
        # The network hedges a neckline or cuff into a round, average one; the product does not.
        covered = sum(
            (part - 0.5).clip(least, 1) * reach
            for part, least, reach in zip(parts, LEAST_COVER, self.reach, strict=True)
        )
        over_skin = (0.5 + (owners[LayoutClass.SKIN] - owners[LayoutClass.BACKGROUND]) / 4).clip(0, 1)
        parts_logits += OUTLINE_TRUST * over_skin * covered
        _level_hem(owners, self.hem)
        cloth = parts_logits.max(axis=0) > owners[: GARMENT_PARTS[0]].max(axis=0)
        # Scraps are left where an old cuff was, and holes at its zip and armpits.
        scraps, holes = _cut_off(cloth, self.trunk), _cut_off(~cloth, self.may_show)
        owners[LayoutClass.TORSO] -= 2 * RULED_OUT * holes
        parts_logits += 3 * RULED_OUT * scraps
        owners[LayoutClass.SKIN] += RULED_OUT / 2 * scraps
        return owners


def _level_hem(owners: Array, where: Array) -> None:
    """Share torso and bottom out again, in place. Unsure of a length, the network draws a ragged hem."""
    torso, bottom = owners[LayoutClass.TORSO], owners[LayoutClass.BOTTOM]
    either = np.maximum(torso, bottom)
    weight, lead = (either >= owners.max(axis=0)).astype(np.float32), (torso - bottom).clip(-2, 2)
    level = 8 * _along_hem(lead * weight) / (_along_hem(weight) + 1e-3)
    level = torso - bottom + where * weight * (level - torso + bottom)
    torso[:], bottom[:] = either + (lost := level.clip(-np.inf, 0)), either + lost - level


def _along_hem(values: Array) -> Array:
    """One box alone would let a ripple through."""
    return cv2.blur(cv2.blur(values, HEM_SPAN), (HEM_SPAN[0] // 3, 1))


def _cut_off(mask: Array, home: Array) -> Array:
    """1 on the parts of a mask that do not reach `home`, with a margin."""
    count, numbers = cv2.connectedComponents(mask.view(np.uint8), ltype=cv2.CV_16U)
    if count == 2 and (mask & home).any():
        return np.zeros(mask.shape, np.float32)
    labels = np.asarray(numbers, np.uint16)
    lost = (np.bincount(labels[home], minlength=count) == 0).take(labels) & mask
    return np.asarray(dilate_mask(lost.view(np.uint8), 2) > (mask & ~lost), np.float32)


def _reach(body: BodyCoordinates) -> Array:
    """The neckline is the torso's; each arm, its sleeve's."""
    sleeves = []
    for arm in (0, 1):
        from_shoulder = body.skeleton.compute_joint_distance(COORDINATE_GRID, 3 * arm)
        on_arm = (3 - 1.5 * body.arm_distances[arm] / ARM_RADIUS).clip(0, 1)
        sleeves.append(on_arm * (from_shoulder / ARM_RADIUS - 1).clip(0, 1))
    across, down = body.torso_coordinates
    neckline = (5 - 10 * down).clip(0, 1) * (3 - 3 * np.abs(across)).clip(0, 1) * (1 - np.maximum(*sleeves))
    return np.array([1.5 * neckline, *sleeves], np.float32)


def _beside_the_neck(body: BodyCoordinates) -> Array:
    """1 above the shoulders' slope, where an old hood or collar stood."""
    across, down = body.torso_coordinates
    nose_across, nose_down = body.skeleton.to_torso_coordinates(body.skeleton.points[7])
    from_neck = np.abs(across - float(nose_across / min(nose_down, -0.3)) * down / 2)
    above = smoothstep(0.17 * np.abs(across).clip(max=1) - down, 0.25, 0.29) * smoothstep(from_neck, 0.36, 0.46)
    return np.asarray(above * (np.abs(across) < 0.85))


def _past_the_arms(body: BodyCoordinates, skin: Array) -> Array:
    """1 where a loose old sleeve stood off an arm, going by the thickness of the arm below it."""
    past, across = np.zeros_like(skin), body.torso_coordinates[0]
    for arm, side in enumerate((-1, 1)):
        along, sideways, _ = body.bone_coordinates[arm][0]
        outwards, distance = -side * sideways > 0, body.arm_distances[arm]
        seen = distance[(skin > 0.5) & outwards & (np.abs(along - 0.75) < 0.25) & (distance < 2 * ARM_RADIUS)]
        if len(seen) > 20:
            radius = max(SHOULDER_PER_ELBOW * float(np.sort(seen)[round(0.97 * (len(seen) - 1))]), 0.95 * ARM_RADIUS)
            beside = (side * across > 1) & outwards & (along < 1)
            past += beside * ((distance - radius) / (0.3 * ARM_RADIUS)).clip(0, 1)
    return past.clip(0, 1)
