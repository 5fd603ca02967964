"""Full-reference image metrics. Images are (H, W, 3) uint8 RGB, and both arguments of a metric have the same size."""

from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from skimage.metrics import structural_similarity
from torch import Tensor

from dressform.arrays import Array
from dressform.metrics.pretrained import download_backbone, load_pretrained_vgg, load_tensors
from dressform.networks.layers import normalize_images

LPIPS_WEIGHTS_PATH = "torchmetrics/functional/image/lpips_models/vgg.pth"
LPIPS_TAPS = ("relu1_2", "relu2_2", "relu3_3", "relu4_3", "relu5_3")
ORIENTATION_COUNT = 8
SCALE_COUNT = 3


def compute_l1(generated: Array, target: Array) -> float:
    """Return the mean absolute error, in [0, 1]."""
    return float(np.mean(cv2.mean(cv2.absdiff(generated, target))[:3]) / 255)


def compute_ssim(generated: Array, target: Array) -> float:
    """Return SSIM with the Gaussian window of Wang et al. 2004, averaged over the channels."""
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2, "data_range": 255}
    return float(structural_similarity(generated.astype(np.float32), target.astype(np.float32), **options))  # type: ignore[no-untyped-call]


def load_lpips_weights() -> list[Tensor]:
    """Return the learned channel weights of LPIPS 0.1 on VGG16: one (C,) float32 tensor for each of `LPIPS_TAPS`."""
    # torchmetrics ships these weights. Its own LPIPS class would download VGG16 through torchvision, not the hub.
    state_dict = load_tensors(Path(str(distribution("torchmetrics").locate_file(LPIPS_WEIGHTS_PATH))))
    return [state_dict[f"lin{index}.model.1.weight"].flatten() for index in range(len(LPIPS_TAPS))]


class Lpips:
    """The LPIPS distance (Zhang et al. 2018), version 0.1, on VGG16."""

    def __init__(self) -> None:
        self._vgg = load_pretrained_vgg("vgg16", LPIPS_TAPS, download_backbone("vgg16"))
        self._channel_weights = load_lpips_weights()

    def __call__(self, generated: Array, target: Array) -> float:
        return self.compute_distances([generated], target)[0]

    @torch.inference_mode()
    def compute_distances(self, generated_images: Sequence[Array], target: Array) -> list[float]:
        """Return the distance from each of `generated_images` to `target`, whose features are computed once."""
        batch = normalize_images(torch.from_numpy(np.stack([target, *generated_images])))
        distances = torch.zeros(len(generated_images))
        for features, weights in zip(self._vgg(batch), self._channel_weights, strict=True):
            normalized = F.normalize(features.float(), dim=1)
            distances += ((normalized[1:] - normalized[:1]).square_().mean(dim=(2, 3)) * weights).sum(dim=1)
        return distances.tolist()


def compute_total_variation(image: Array) -> float:
    """Return the mean anisotropic total variation, which is CP-VTON's measure of a garment's texture detail."""
    return compute_l1(image[1:], image[:-1]) + compute_l1(image[:, 1:], image[:, :-1])


def compute_texture_similarity(generated: Array, target: Array, garment_mask: Array) -> float:
    """Return the weighted Jaccard index, in [0, 1], of the gradient histograms in the (H, W) bool `garment_mask`.

    The histograms are invariant to a small translation of a print, which L1 penalizes more than a blur.
    """
    histograms = np.array([_compute_gradient_histograms(image, garment_mask) for image in (generated, target)])
    return float((histograms.min(axis=0).sum() + 1e-6) / (histograms.max(axis=0).sum() + 1e-6))


def _compute_gradient_histograms(image: Array, mask: Array) -> Array:
    """Return the gradient magnitude per pixel of `mask`, with shape (`SCALE_COUNT`, `ORIENTATION_COUNT`)."""
    grayscale: Array = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    mask = mask.astype(np.float32)
    histograms = []
    for _ in range(SCALE_COUNT):
        magnitude, angle = cv2.cartToPolar(cv2.Sobel(grayscale, -1, 1, 0), cv2.Sobel(grayscale, -1, 0, 1))
        interior_mask = cv2.erode(mask, np.ones((5, 5))) > 0.99
        bin_indices = np.rint(angle[interior_mask] * ORIENTATION_COUNT / np.pi).astype(int) % ORIENTATION_COUNT
        histogram = np.bincount(bin_indices, magnitude[interior_mask], ORIENTATION_COUNT)
        histograms.append(histogram / max(interior_mask.sum(), 1))
        grayscale, mask = cv2.pyrDown(grayscale), cv2.pyrDown(mask)
    return np.array(histograms)
