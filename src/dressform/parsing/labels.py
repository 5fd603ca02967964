"""The parser's labels, garment classes and joints."""

from enum import IntEnum, StrEnum
from math import dist

from dressform.arrays import Array


class ParseLabel(IntEnum):
    """The class of a pixel in a parse map."""

    BACKGROUND = 0
    HAIR = 1
    FACE = 2
    SKIN = 3
    HANDS = 4
    TOP = 5
    OUTERWEAR = 6
    BOTTOM = 7
    DRESS = 8
    OTHER = 9
    PRODUCT = 10  # a garment that is not being worn


class FineLabel(IntEnum):
    """The classes that the parser predicts: each `ParseLabel`, less the subclasses that follow them.

    Right and left are the person's own.
    """

    BACKGROUND = 0
    HAIR = 1
    FACE = 2
    SKIN = 3  # of the neck and torso
    HANDS = 4
    TOP = 5
    OUTERWEAR = 6
    BOTTOM = 7
    DRESS = 8
    OTHER = 9  # hats, scarves and held objects
    PRODUCT = 10
    RIGHT_ARM = 11
    LEFT_ARM = 12
    RIGHT_LEG = 13
    LEFT_LEG = 14
    SHOES = 15  # and socks
    BAG = 16
    JEWELRY = 17
    BELT = 18


ARM_LABELS = [FineLabel.RIGHT_ARM, FineLabel.LEFT_ARM]
LEG_LABELS = [FineLabel.RIGHT_LEG, FineLabel.LEFT_LEG]
# Indexed by `FineLabel`: the `ParseLabel` that includes it, and the `FineLabel` that it has in a mirror image.
PARENT_LABELS = [*ParseLabel, *[ParseLabel.SKIN] * 4, *[ParseLabel.OTHER] * 3, ParseLabel.BOTTOM]
MIRRORED_LABELS = [
    *range(FineLabel.RIGHT_ARM),
    *ARM_LABELS[::-1],
    *LEG_LABELS[::-1],
    *list(FineLabel)[FineLabel.SHOES :],
]


class Category(StrEnum):
    """The garment categories of the public API."""

    TOP = "top"
    BOTTOM = "bottom"
    OUTERWEAR = "outerwear"
    DRESS = "dress"


class GarmentClass(IntEnum):
    """The garment classes that the parser predicts."""

    TOP = 0
    OUTERWEAR = 1
    DRESS = 2
    TROUSERS = 3  # or shorts
    SKIRT = 4

    @property
    def category(self) -> Category:
        return Category.BOTTOM if self in (GarmentClass.TROUSERS, GarmentClass.SKIRT) else Category[self.name]


class LipLabel(IntEnum):
    """The labels of Look Into Person (Gong et al. 2017), which datasets and CP-VTON use, plus `SKIN`."""

    BACKGROUND = 0
    HAT = 1
    HAIR = 2
    GLOVE = 3
    SUNGLASSES = 4
    UPPER_CLOTHES = 5
    DRESS = 6
    COAT = 7
    SOCKS = 8
    PANTS = 9
    JUMPSUIT = 10
    SCARF = 11
    SKIRT = 12
    FACE = 13
    LEFT_ARM = 14
    RIGHT_ARM = 15
    LEFT_LEG = 16
    RIGHT_LEG = 17
    LEFT_SHOE = 18
    RIGHT_SHOE = 19
    SKIN = 20


class Joint(IntEnum):
    """OpenPose's COCO-18 order. Right and left are the person's own."""

    NOSE = 0
    NECK = 1
    RIGHT_SHOULDER = 2
    RIGHT_ELBOW = 3
    RIGHT_WRIST = 4
    LEFT_SHOULDER = 5
    LEFT_ELBOW = 6
    LEFT_WRIST = 7
    RIGHT_HIP = 8
    RIGHT_KNEE = 9
    RIGHT_ANKLE = 10
    LEFT_HIP = 11
    LEFT_KNEE = 12
    LEFT_ANKLE = 13
    RIGHT_EYE = 14
    LEFT_EYE = 15
    RIGHT_EAR = 16
    LEFT_EAR = 17


SHOULDER_JOINTS = [Joint.RIGHT_SHOULDER, Joint.LEFT_SHOULDER]
HIP_JOINTS = [Joint.RIGHT_HIP, Joint.LEFT_HIP]
ARM_JOINTS = (
    [Joint.RIGHT_SHOULDER, Joint.RIGHT_ELBOW, Joint.RIGHT_WRIST],
    [Joint.LEFT_SHOULDER, Joint.LEFT_ELBOW, Joint.LEFT_WRIST],
)
LEG_JOINTS = (
    [Joint.RIGHT_HIP, Joint.RIGHT_KNEE, Joint.RIGHT_ANKLE],
    [Joint.LEFT_HIP, Joint.LEFT_KNEE, Joint.LEFT_ANKLE],
)
MIRRORED_JOINTS = [0, 1, 5, 6, 7, 2, 3, 4, 11, 12, 13, 8, 9, 10, 15, 14, 17, 16]
MIN_KEYPOINT_CONFIDENCE = 0.12  # a joint with a lower confidence is treated as not visible
TORSO_PER_SHOULDER_WIDTH = 1.5


def merge_fine_labels(probabilities: Array) -> Array:
    """Sum (`FineLabel`, H, W) `probabilities` to (`ParseLabel`, H, W). Subclasses that are absent count as 0."""
    merged = probabilities[: len(ParseLabel)].copy()
    for label in range(len(ParseLabel), len(probabilities)):
        merged[PARENT_LABELS[label]] += probabilities[label]
    return merged


def estimate_torso_length(pose: Array) -> float:
    """Return the neck-to-hip distance of an (18, 3) `pose`, in its units.

    It is estimated from the shoulder width if a hip is not visible or the torso is foreshortened.
    """
    right, left = pose[SHOULDER_JOINTS, :2]
    shoulder_estimate = TORSO_PER_SHOULDER_WIDTH * dist(right, left)
    if pose[HIP_JOINTS, 2].min() < MIN_KEYPOINT_CONFIDENCE:
        return shoulder_estimate
    return max(dist(pose[HIP_JOINTS, :2].mean(axis=0), pose[Joint.NECK, :2]), 0.9 * shoulder_estimate)


def has_shoulders(pose: Array) -> bool:
    return bool(pose[SHOULDER_JOINTS, 2].min() >= MIN_KEYPOINT_CONFIDENCE and estimate_torso_length(pose) > 1)
