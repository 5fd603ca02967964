"""Estimate the probability that a try-on is acceptable, from features that need no ground truth."""

import numpy as np

from dressform.imaging.crops import Crop
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.labels import ARM_JOINTS, LEG_JOINTS, SHOULDER_JOINTS, Category, estimate_torso_length
from dressform.parsing.person import ParsedPerson
from dressform.tryon.prediction import LayerPrediction

# Coefficients of a logistic regression. `docs/measurements.md` reports its accuracy.
BIAS = 3.7
WEIGHTS = {
    "keypoint_uncertainty": -3.9,
    "torso_rotation": -1.6,
    "inpainted_fraction": -2.9,
    "garment_asymmetry": -2.8,
    "class_uncertainty": -3.2,
}
FRONTAL_SHOULDER_WIDTH = 0.62  # in torso lengths


def compute_confidence_features(
    person: ParsedPerson, garment: SegmentedGarment, prediction: LayerPrediction
) -> dict[str, float]:
    """Return a value in [0, 1] for each key of `WEIGHTS`, where 0 is best."""
    garment_mask = prediction.get_garment_mask(person.crop)
    erase_mask = prediction.get_erase_mask(person.crop)
    edited_area = np.maximum(garment_mask, erase_mask).sum() + 1
    joints = LEG_JOINTS if garment.garment_class.category == Category.BOTTOM else ARM_JOINTS
    matte = garment.resample_matte(Crop.from_scale(garment.box, 64 / max(garment.box.size)))
    pose = person.pose
    shoulder_width = float(np.linalg.norm(np.subtract(*pose[SHOULDER_JOINTS, :2]))) / estimate_torso_length(pose)
    return {
        "keypoint_uncertainty": float(1 - pose[np.ravel(joints), 2].mean()),
        "torso_rotation": float(np.clip(1 - shoulder_width / FRONTAL_SHOULDER_WIDTH, 0, 1)),
        "inpainted_fraction": float((erase_mask * (1 - garment_mask)).sum() / edited_area),
        "garment_asymmetry": float(np.abs(matte - matte[:, ::-1]).sum() / (2 * matte.sum() + 1)),
        "class_uncertainty": float(1 - garment.class_probabilities.max()),
    }


def estimate_confidence(person: ParsedPerson, garment: SegmentedGarment, prediction: LayerPrediction) -> float:
    features = compute_confidence_features(person, garment, prediction)
    logit = BIAS + sum(WEIGHTS[name] * value for name, value in features.items())
    return float(1 / (1 + np.exp(-logit)))
