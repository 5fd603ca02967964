"""Random poses, and the OpenPose keypoints of a posed body."""

import numpy as np
from scipy.spatial.transform import Rotation

from dressform.arrays import Array
from dressform.parsing.labels import ARM_JOINTS, HIP_JOINTS, LEG_JOINTS, SHOULDER_JOINTS, Joint
from dressform.training.synthetic.sampling import choose_weighted
from dressform.training.synthetic.skeleton import (
    SIDE_SIGNS,
    Body,
    Bone,
    compute_bone_transforms,
    compute_swing_rotation,
    get_arm_bones,
    get_leg_bones,
    normalize_vectors,
    transform_points,
)

STANCE_WEIGHTS = {"standing": 5, "crossed": 1, "striding": 2, "sitting": 1.3, "perching": 1}
GESTURE_WEIGHTS = {"down": 4, "crossed": 2, "hip": 2, "pocket": 1.5, "front": 1.5, "chest": 1, "raised": 1, "back": 0.4}
FACE_JOINTS = [Joint.NOSE, Joint.RIGHT_EYE, Joint.LEFT_EYE, Joint.RIGHT_EAR, Joint.LEFT_EAR]
OPENPOSE_SHOULDER_SCALE = 0.92  # the distance between its shoulders, relative to that between the joints
OPENPOSE_HIP_OFFSET = 0.04  # OpenPose puts the hips this far below the hip joints


def create_rotation(pitch: float = 0, yaw: float = 0, roll: float = 0) -> Array:
    """Return the (3, 3) rotation by `pitch` about x, then `roll` about z, then `yaw` about y, in degrees."""
    return np.asarray(Rotation.from_euler("xzy", [pitch, roll, yaw], degrees=True).as_matrix())


def create_display_pose(body: Body, arm_angle: float) -> Array:
    """Return the bone transforms of a symmetric stance with straight arms, `arm_angle` degrees from vertical."""
    rotations = np.tile(np.eye(3), (len(Bone), 1, 1))
    for side, sign in enumerate(SIDE_SIGNS):
        arm = np.array([sign * np.tan(np.radians(arm_angle)), 1, -0.05])
        _aim_limb(body, rotations, get_arm_bones(side), arm, arm)
        leg = np.array([sign * 0.04, 1, 0])
        _aim_limb(body, rotations, get_leg_bones(side), leg, leg)
    return compute_bone_transforms(body, rotations)


def sample_pose(rng: np.random.Generator, body: Body, stance: str, gesture: str) -> Array:
    """Return bone transforms for a key of `STANCE_WEIGHTS` and a key of `GESTURE_WEIGHTS`."""
    rotations = np.tile(np.eye(3), (len(Bone), 1, 1))
    sway = rng.normal(0, 3)
    rotations[Bone.PELVIS] = create_rotation(-8 * (stance == "sitting"), rng.normal(0, 4), sway)
    rotations[Bone.SPINE] = create_rotation(rng.normal(0, 3), rng.normal(0, 4), -0.4 * sway)
    chest = create_rotation(rng.normal(0, 3), rng.normal(0, 7), rng.normal(-0.7 * sway, 2))
    rotations[[Bone.CHEST, Bone.RIGHT_CLAVICLE, Bone.LEFT_CLAVICLE]] = chest
    head_angles = rng.normal(0, [6, 18, 5])
    rotations[Bone.NECK] = chest @ create_rotation(*head_angles / 2)
    rotations[Bone.HEAD] = chest @ create_rotation(*head_angles)
    leading_side = int(rng.integers(2))
    _pose_legs(rng, body, rotations, stance, leading_side)
    for side in (0, 1):
        is_independent = side != leading_side and gesture != "crossed" and rng.random() < 0.45
        arm_gesture = choose_weighted(rng, {"down": 4, "hip": 1, "pocket": 1}) if is_independent else gesture
        if stance == "sitting" and arm_gesture in ("pocket", "front", "back"):
            arm_gesture = "lap"
        _pose_arm(rng, body, rotations, side, arm_gesture, side == leading_side, stance == "striding")
    return compute_bone_transforms(body, rotations)


def _aim_limb(body: Body, rotations: Array, bones: list[int], upper: Array, lower: Array) -> None:
    """Set the `rotations` of a limb's three `bones` so that its segments have directions `upper` and `lower`."""
    rest_upper, rest_lower = np.diff(body.joints[bones], axis=0)
    rotations[bones[0]] = compute_swing_rotation(rest_upper, upper)
    rotations[bones[1:]] = compute_swing_rotation(rotations[bones[0]] @ rest_lower, lower) @ rotations[bones[0]]


def _pose_legs(rng: np.random.Generator, body: Body, rotations: Array, stance: str, leading_side: int) -> None:
    amount, heel_pitch = rng.uniform(0.5, 1), rng.uniform(0, 28) * body.is_female
    for side, sign in enumerate(SIDE_SIGNS):
        is_leading = side == leading_side
        spread = rng.uniform(-0.05, 0.08)
        match stance:  # the forward angles of the thigh and the shin, in degrees
            case "striding":
                angles = amount * np.array([27, 10] if is_leading else [-12, -42])
                spread = -0.04
            case "sitting":
                angles = np.array([62 + 22 * amount, rng.uniform(-25, 25)])
            case "perching":
                angles = np.array([55 * amount, rng.uniform(-30, 10)] if is_leading else [32 * amount, 18 * amount])
            case "crossed":
                angles, spread = (np.array([14.0, 5]), -0.2) if is_leading else (np.array([-2.0, -5]), -0.1)
            case _:
                angles = amount * np.array([12, -9]) if is_leading else np.array([1.0, -3])
        upper, lower = (np.array([sign * spread, np.cos(angle), -np.sin(angle)]) for angle in np.radians(angles))
        _aim_limb(body, rotations, get_leg_bones(side), upper, lower)
        foot_pitch = heel_pitch + max(0, -0.6 * angles[1])
        rotations[Bone.RIGHT_FOOT + side] = create_rotation(foot_pitch, -sign * rng.uniform(0, 20))


def _pose_arm(
    rng: np.random.Generator, body: Body, rotations: Array, side: int, gesture: str, is_leading: bool, swings: bool
) -> None:
    """Solve two-bone inverse kinematics for a wrist target and an elbow direction, both given for the left arm."""
    bones, sign, levels = get_arm_bones(side), SIDE_SIGNS[side], body.levels
    upper_length, lower_length = body.arm_lengths
    torso = body.vertices[body.weights[:, Bone.RIGHT_UPPER_ARM : Bone.RIGHT_THIGH].sum(axis=1) < 0.1]
    torso = torso[(torso[:, 1] > levels["armpit"]) & (torso[:, 1] < levels["crotch"])]
    width, front, back = torso[:, 0].max(), torso[:, 2].min(), torso[:, 2].max()
    middle, hand_direction = (front + back) / 2, None
    match gesture:
        case "crossed":
            target = (-0.07, levels["cropped"] - 0.02 - 0.055 * is_leading, front - 0.035 - 0.03 * is_leading)
            pole, hand_direction = (0.7, 0.8, -0.7), (-1.0, -0.15, 0.55)
        case "hip":
            target, pole = (width + 0.02, levels["waist"] + 0.02, middle), (1, 0, 0.35)
            hand_direction = (-0.6, 0.6, -0.65)
        case "pocket":
            target, pole = (width - 0.015, levels["hip"] - 0.05, front + 0.045), (0.7, 0, 0.8)
            hand_direction = (-0.55, 0.75, 0.4)
        case "front":
            target, pole = (0.08, rng.uniform(levels["waist"], levels["hip"]), front - 0.06), (1, 0.3, 0.3)
        case "lap":
            target, pole = (0.13, levels["hip"] - 0.13, front - 0.1), (1, 0.3, 0.6)
        case "chest":
            target, pole = (rng.uniform(0, 0.2), rng.uniform(0.05, 0.3), front - 0.1), (0.5, 1, 0)
        case "raised":
            target, pole = (rng.uniform(0.15, 0.5), rng.uniform(-0.4, 0), middle - 0.08), (1, 0.3, -0.3)
            rotations[Bone.RIGHT_CLAVICLE + side] = rotations[Bone.CHEST] @ create_rotation(roll=-sign * 12)
        case "back":
            target, pole = (0.1, levels["hip"] - 0.03, back + 0.05), (1, 0, 0.6)
        case _:
            swing = (0.16 if is_leading else -0.2) * swings + rng.normal(-0.02, 0.04)
            reach = body.joints[bones[0], 1] + (upper_length + lower_length) * rng.uniform(0.94, 1)
            target, pole = (width + rng.uniform(0.05, 0.13), reach, middle + swing), (0.4, 0, 1)
    transforms, mirror = compute_bone_transforms(body, rotations), np.array([sign, 1, 1])
    parent = Bone.PELVIS if gesture in ("hip", "pocket", "lap", "back", "down") else Bone.CHEST
    wrist = transform_points(transforms[parent], mirror * target + rng.normal(0, 0.008, 3))
    offset = wrist - transform_points(transforms[bones[0]], body.joints[bones[0]])
    distance = min(float(np.linalg.norm(offset)), 0.995 * (upper_length + lower_length))
    axis, elbow_direction = normalize_vectors(offset), mirror * pole + rng.normal(0, 0.1, 3)
    along = (distance**2 + upper_length**2 - lower_length**2) / (2 * distance)
    across = np.sqrt(max(upper_length**2 - along**2, 0))
    elbow = along * axis + across * normalize_vectors(elbow_direction - axis * (elbow_direction @ axis))
    forearm = distance * axis - elbow
    _aim_limb(body, rotations, bones, elbow, forearm)
    if hand_direction is not None:
        bend = compute_swing_rotation(forearm, rotations[parent] @ (mirror * hand_direction))
        rotations[bones[2]] = bend @ rotations[bones[2]]


def compute_keypoints(body: Body, transforms: Array) -> Array:
    """Return the (18, 3) posed positions of the `Joint`s, with OpenPose's neck between the shoulders."""
    joints = transform_points(transforms, body.joints)
    keypoints = np.zeros((len(Joint), 3), np.float32)
    for side in (0, 1):
        keypoints[ARM_JOINTS[side]] = joints[get_arm_bones(side)]
        keypoints[LEG_JOINTS[side]] = joints[get_leg_bones(side)]
    shoulders = keypoints[SHOULDER_JOINTS]
    keypoints[SHOULDER_JOINTS] += (OPENPOSE_SHOULDER_SCALE - 1) * (shoulders - shoulders.mean(axis=0))
    keypoints[HIP_JOINTS] += OPENPOSE_HIP_OFFSET * transforms[Bone.PELVIS, :, 1]
    keypoints[Joint.NECK] = keypoints[SHOULDER_JOINTS].mean(axis=0)
    keypoints[FACE_JOINTS] = transform_points(transforms[Bone.HEAD], body.face_points)
    return keypoints
