"""A rigged body made of capsules, so that the synthetic data tests need no `anny`."""

from functools import cache

import numpy as np
from scipy.special import softmax
from skimage.measure import marching_cubes

from dressform.training.synthetic.skeleton import Body, find_edges

VOXEL_SIZE = 0.02
# For each bone: its origin, its end, its radius, and the factor by which it is wider than deep.
CENTRAL_BONES = [
    ((0, 0.56, 0), (0, 0.5, 0), 0.105, 1.55),
    ((0, 0.48, 0), (0, 0.34, 0), 0.09, 1.4),
    ((0, 0.31, 0), (0, 0.12, 0), 0.1, 1.5),
    ((0, 0.02, 0), (0, -0.07, 0), 0.052, 1),
    ((0, -0.1, -0.02), (0, -0.15, -0.02), 0.085, 0.9),
]
LEFT_BONES = [
    ((0.03, 0.06, 0), (0.15, 0.09, 0), 0.05, 1),
    ((0.17, 0.1, 0), (0.35, 0.3, 0), 0.042, 1),
    ((0.35, 0.3, 0), (0.48, 0.45, -0.12), 0.033, 1),
    ((0.48, 0.45, -0.12), (0.55, 0.53, -0.19), 0.028, 1),
    ((0.095, 0.57, 0), (0.13, 0.97, 0), 0.068, 1),
    ((0.13, 0.97, 0), (0.17, 1.37, 0), 0.045, 1),
    ((0.17, 1.37, 0), (0.17, 1.41, -0.13), 0.036, 1),
]
FACE_POINTS = [(0, -0.11, -0.105), (-0.03, -0.14, -0.1), (0.03, -0.14, -0.1), (-0.075, -0.12, 0), (0.075, -0.12, 0)]


@cache
def create_mannequin(girth=1.0):
    bones = list(CENTRAL_BONES)
    for origin, end, *shape in LEFT_BONES:
        bones += [(np.multiply(origin, (sign, 1, 1)), np.multiply(end, (sign, 1, 1)), *shape) for sign in (-1, 1)]

    def compute_distances(points):
        distances = []
        for origin, end, radius, aspect in bones:
            axis, offsets = np.subtract(end, origin), points - origin
            offsets -= (offsets @ axis / (axis @ axis)).clip(0, 1)[..., None] * axis
            scale = girth if origin[1] > 0.2 else 1
            distances.append(np.linalg.norm(offsets / (aspect, 1, 1), axis=-1) - scale * radius)
        return np.stack(distances, axis=-1)

    corner = np.array([-0.64, -0.28, -0.28])
    grid = corner + VOXEL_SIZE * np.moveaxis(np.indices((65, 90, 24)), 0, -1)
    vertices, faces, _, _ = marching_cubes(compute_distances(grid).min(axis=-1), 0, spacing=(VOXEL_SIZE,) * 3)
    vertices = (vertices + corner).astype(np.float32)
    weights = softmax(-compute_distances(vertices) / 0.006, axis=1).astype(np.float32)
    joints = np.array([bone[0] for bone in bones], np.float32)
    return Body(vertices, faces, find_edges(faces), weights, joints, np.array(FACE_POINTS), is_female=True)
