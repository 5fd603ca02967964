"""Adult bodies sampled from the parametric model `anny` (Apache-2.0, with CC0 assets)."""

import numpy as np
import torch

from dressform.arrays import smoothstep
from dressform.training.synthetic.skeleton import Body, Bone, find_edges

ADULT_AGE_RANGE = (0.78, 0.95)  # of anny's `age` parameter, which it calibrates to 18 years at 0.77
FEMALE_PROBABILITY = 0.68
MIN_WEIGHT = 0.2
FACE_KEYPOINTS = ["nose", "right_eye", "left_eye", "right_ear", "left_ear"]
ANNY_TO_BODY_FRAME = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]], np.float32)
# The anny bone at the origin of each `Bone`. Every other anny bone is merged into its closest listed ancestor.
ANNY_BONES = ["root", "spine04", "spine02", "neck01", "head"] + [
    f"{name}.{side}"
    for name in ("clavicle", "upperarm01", "lowerarm01", "wrist", "upperleg01", "lowerleg01", "foot")
    for side in "RL"
]


def _sample_weight(rng: np.random.Generator) -> float:
    """Return a value of anny's `weight` parameter. Values above 1 extrapolate its blend shapes."""
    return rng.uniform(MIN_WEIGHT, 1) if rng.random() < 0.65 else rng.uniform(1, 2.2)


class BodySampler:
    """Samples women and men, from thin to very large. It needs the `synthetic` extra.

    On first use, anny takes about a minute to write an 800 MB cache to `ANNY_CACHE_DIR` (default `~/.cache/anny`).
    """

    def __init__(self) -> None:
        import anny
        from anny.keypoints import KeypointsRegressor

        self._model = anny.Anny(skinning_method="lbs", extrapolate_phenotypes=True).to(dtype=torch.float32)
        self._face_regressor = KeypointsRegressor.coco(self._model, FACE_KEYPOINTS).regression_weights.numpy()
        self._joint_indices = [self._model.bone_labels.index(name) for name in ANNY_BONES]
        merged_bones: list[int] = []
        for name, parent in zip(self._model.bone_labels, self._model.bone_parents, strict=True):
            merged_bones.append(ANNY_BONES.index(name) if name in ANNY_BONES else merged_bones[parent])
        self._weights = self._model.dense_vertex_bone_weights.numpy() @ np.eye(len(Bone), dtype="f4")[merged_bones]
        self._faces = self._model.faces.numpy()
        self._edges = find_edges(self._faces)

    def sample_body(self, rng: np.random.Generator) -> Body:
        return self._sample_phenotype(rng, rng.random() < FEMALE_PROBABILITY, _sample_weight(rng))

    def sample_body_pair(self, rng: np.random.Generator) -> tuple[Body, Body]:
        """Return the source and the target body of a pair. They have the same sex, and the source is seldom larger."""
        is_female, target_weight = rng.random() < FEMALE_PROBABILITY, _sample_weight(rng)
        source_weight = rng.uniform(MIN_WEIGHT, target_weight + 0.2)
        source, target = (self._sample_phenotype(rng, is_female, each) for each in (source_weight, target_weight))
        return source, target

    def _sample_phenotype(self, rng: np.random.Generator, is_female: bool, weight: float) -> Body:
        phenotype = {
            "gender": rng.uniform(0.88, 1) if is_female else rng.uniform(0, 0.12),
            "age": rng.triangular(ADULT_AGE_RANGE[0], *ADULT_AGE_RANGE),
            "muscle": rng.uniform(0.1, 0.55 if is_female else 0.8),
            "weight": torch.tensor([min(weight, 1.0), weight]),
            "height": rng.uniform(0.24, 0.48),
            "proportions": rng.uniform(0, 0.8),
        }
        with torch.inference_mode():
            output = self._model(phenotype_kwargs=phenotype)
        bounded, extrapolated = output["rest_vertices"].numpy() @ ANNY_TO_BODY_FRAME.T
        joints = output["rest_bone_heads"][0].numpy()[self._joint_indices] @ ANNY_TO_BODY_FRAME.T
        # Extrapolation deforms the neck and the shoulders, so it fades out above the chest.
        fraction = 0.15 + 0.85 * smoothstep(bounded[:, 1] - joints[Bone.NECK, 1], 0.05, 0.3)
        vertices = bounded + (extrapolated - bounded) * fraction[:, None]
        is_shoulder = (vertices[:, 0] > 0.42 * joints[Bone.LEFT_UPPER_ARM, 0]) & (self._weights[:, Bone.HEAD] < 0.1)
        origin = np.array([0, vertices[is_shoulder, 1].min() - 0.003, joints[Bone.NECK, 2]], np.float32)
        vertices, joints = vertices - origin, joints - origin
        face_points = self._face_regressor @ vertices
        return Body(vertices, self._faces, self._edges, self._weights, joints, face_points, is_female)
