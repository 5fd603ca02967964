"""Outlines as signed distances, and moving a new top's onto the old one's, since a real outline looks worn."""

from dataclasses import dataclass
from math import ceil

import cv2
import numpy as np

from dressform.arrays import Array, compute_magnitude, smoothstep
from dressform.tryon.rules.regions import Region
from dressform.tryon.skeleton import ARM_RADIUS, BodyCoordinates

MAX_LEAD = 6
PINHOLE = 14  # frame pixels round
PULL = 3  # frame pixels: the whole way from this near, and not at all from twice as far
ROUGH = 0.14  # frame pixels of zigzag, past which an outline is that of stripes and not of cloth


def estimate_signed_distance(lead: Array, smoothing: float = 0.9) -> Array:
    """How far each pixel is inside the zero crossing of logits, up to 4. A doubtful edge is as crisp as a sure one."""
    lead = cv2.GaussianBlur(lead.clip(-MAX_LEAD, MAX_LEAD), (2 * ceil(2.2 * smoothing) + 1,) * 2, smoothing)
    slope = compute_magnitude(cv2.Sobel(lead, -1, 1, 0, scale=1 / 8), cv2.Sobel(lead, -1, 0, 1, scale=1 / 8))
    return np.asarray((lead / (cv2.blur(slope, (3, 3)) + 0.1)).clip(-4, 4))


def without_pinholes(depth: Array) -> Array:
    """A speck of backdrop or of skin, as in an armpit, looks like a hole in the cloth."""
    depth, gaps = depth.copy(), (depth < 0.2).view(np.uint8)
    for outline in cv2.findContours(gaps, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        if len(outline) < PINHOLE and cv2.contourArea(outline, oriented=True) <= 0:  # an island's runs the other way
            x, y, width, height = cv2.boundingRect(outline)
            hole = depth[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1]
            hole.clip(min=0.5, out=hole)
    return depth


@dataclass(frozen=True, eq=False)
class SourceOutline:
    """Maps in the frame."""

    depth: Array
    trust: Array
    skin: Array  # the share that is bare in the photo
    hidden: Array  # and that is behind head or hands
    arms: Array  # 1 along bare arms, whose real edge a new top should meet

    @classmethod
    def of(cls, worn: Array, shares: Array, body: BodyCoordinates) -> SourceOutline:
        """From the old top's matte and each region's share."""
        skin, in_front = shares[Region.SKIN], shares[Region.HEAD] + shares[Region.OCCLUDER]
        arms = _along_bare_arms(worn, skin, body)
        depth = cv2.GaussianBlur(_continued(worn - 0.5, 0.5), (3, 3), 0.45)
        zigzag = np.abs(depth - cv2.blur(depth, (3, 3)))
        near = (np.abs(depth) < 1.5).astype(np.float32)
        zigzag = cv2.blur(zigzag * near, (15, 15)) / (cv2.blur(near, (15, 15)) + 0.01)
        trust = np.maximum(_away_from(skin + in_front, 5), arms) * smoothstep(zigzag, ROUGH, 0.6 * ROUGH)
        return cls(cv2.GaussianBlur(depth, (3, 3), 0.55), trust, skin, in_front, arms)

    def pulled(self, depth: Array, skin: Array) -> Array:
        """A new outline, moved onto this one where they are near. Necklines and cuffs keep their shape."""
        depth = _continued(depth, 1.5)
        way = self.depth - depth
        nearness = (2 - cv2.blur(np.abs(way), (7, 7)) / PULL).clip(0, 1)
        # A short old sleeve would leave its corner in a long new one.
        trust = self.trust * np.maximum(_away_from(skin, 5), self.arms) * _away_from(3 * self.skin * (depth > 1), 33)
        return np.asarray(depth + way * nearness * trust)


def _along_bare_arms(worn: Array, skin: Array, body: BodyCoordinates) -> Array:
    """1 on and beside the lengths of arm that the photo shows whole, so that none need be painted."""
    on_bone, side = body.arm_distance < 0.4 * ARM_RADIUS, 2 * round(1.5 * ARM_RADIUS * body.skeleton.torso_length) + 1
    bare, covered = (cv2.blur(share * on_bone, (side, side * 2 // 3)) for share in (skin, worn))
    return np.asarray(smoothstep(bare - 6 * covered, 0, 0.04) * smoothstep(body.torso_coordinates[1], 0.25, 0.35))


def _continued(depth: Array, reach: float) -> Array:
    """A depth that is right only within `reach` of its edge, made right everywhere."""
    inside = (depth > 0).view(np.uint8)
    inwards, outwards = (cv2.distanceTransform(side, cv2.DIST_L2, 3) for side in (inside, 1 - inside))
    far = (inwards - outwards + np.float32(0.5) - inside).clip(-4 * PULL, 4 * PULL)
    return np.where(np.abs(far) <= reach, depth, far)


def _away_from(share: Array, side: int) -> Array:
    return np.asarray((1 - 4 * cv2.blur(share, (side, side))).clip(0, 1))
