"""Training samples for the multi-warp model."""

from numpy.random import Generator

from dressform.imaging.crops import Size, resize_image
from dressform.training.augmentation import apply_affine_matrix, sample_affine_matrix
from dressform.training.garment_augmentation import augment_garment, recolor_garment, sample_channel_permutation
from dressform.training.recipe import Sample
from dressform.tryon.multi_warp.inputs import build_person_input


def make_multi_warp_sample(pair: Sample, rng: Generator, *, input_size: Size, augment: bool) -> Sample:
    """Return (H, W, 4) uint8 arrays at `input_size`, each RGB plus a garment mask."""
    target = resize_image(pair["worn"], input_size)
    garment_image = resize_image(pair["product"], input_size)
    if augment:
        mirror = int(rng.choice([-1, 1]))
        permutation = sample_channel_permutation(rng)
        matrix = sample_affine_matrix(
            input_size, input_size, mirror * rng.uniform(0.93, 1.07), rng.uniform(0.95, 1.03), 2, 2, rng
        )
        target = apply_affine_matrix(recolor_garment(target, target[..., 3] >> 7, permutation), matrix, input_size)
        garment_image = augment_garment(garment_image, mirror, permutation, rng)
    return {"person": build_person_input(target), "product": garment_image, "truth": target}
