"""Each confidence feature responds to the defect that it measures, and lowers the confidence."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from dressform.demo.drawing import rasterize_outline
from dressform.demo.tops import T_SHIRT
from dressform.parsing.labels import ARM_JOINTS, SHOULDER_JOINTS
from dressform.tryon.confidence import compute_confidence_features, estimate_confidence


@pytest.fixture(scope="module")
def garment(studio, garment_images):
    return studio.garment(garment_images["t-shirt"]).segmented


def make_prediction(covered_fraction=1.0):
    """Return a prediction that erases 100 rows and draws the garment over `covered_fraction` of them."""
    erase_mask = np.ones((100, 100))
    garment_mask = erase_mask * (np.arange(100)[:, None] < 100 * covered_fraction)
    return SimpleNamespace(get_erase_mask=lambda crop: erase_mask, get_garment_mask=lambda crop: garment_mask)


def test_frontal_pose_with_a_clean_garment_has_high_confidence(studio, person, garment_images):
    assert studio.try_on(person, garment_images["t-shirt"]).confidence > 0.8


@pytest.mark.parametrize(
    "feature",
    ["keypoint_uncertainty", "torso_rotation", "inpainted_fraction", "garment_asymmetry", "class_uncertainty"],
)
def test_defect_raises_its_feature_and_lowers_the_confidence(studio, person, garment, garment_images, feature):
    clean_inputs = person.parsed, garment, make_prediction()
    pose, prediction = person.parsed.pose.copy(), make_prediction()
    match feature:
        case "keypoint_uncertainty":
            pose[np.ravel(ARM_JOINTS), 2] *= 0.5
        case "torso_rotation":
            pose[SHOULDER_JOINTS, 0] = pose[SHOULDER_JOINTS, 0].mean() + np.array([-40, 40])
        case "inpainted_fraction":
            prediction = make_prediction(covered_fraction=0.4)
        case "garment_asymmetry":
            alpha = (255 * rasterize_outline(T_SHIRT)).astype(np.uint8)
            alpha[450:, :400] = 0
            garment = studio.garment(np.dstack([garment_images["t-shirt"], alpha]), category="top").segmented
        case "class_uncertainty":
            class_count = len(garment.class_probabilities)
            garment = replace(garment, class_probabilities=0.3 * garment.class_probabilities + 0.7 / class_count)
    degraded_inputs = replace(person.parsed, pose=pose), garment, prediction

    clean_features = compute_confidence_features(*clean_inputs)
    assert compute_confidence_features(*degraded_inputs)[feature] > clean_features[feature] + 0.2
    assert estimate_confidence(*degraded_inputs) < estimate_confidence(*clean_inputs) - 0.02
