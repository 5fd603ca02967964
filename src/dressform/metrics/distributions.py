"""FID, FID∞ and KID between a stream of generated features and a set of real features, in constant memory."""

from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np
import scipy.linalg
import scipy.stats
import torch
from PIL import Image

from dressform.arrays import Array
from dressform.metrics.estimates import Estimate, compute_interval
from dressform.metrics.pretrained import download_backbone, load_tensors
from dressform.networks.inception import INPUT_SIDE, Inception
from dressform.networks.layers import normalize_images

INFERENCE_BATCH_SIZE = 8
FEATURE_BUFFER_SIZE = 2000  # features per update of the moments; KID uses the first buffer of real features
MAX_KID_BLOCK_SIZE = 100
# FID∞ is fitted to this many sample sizes. The first is a fifth of the stream, up to the maximum.
FIT_POINT_COUNT = 15
MAX_FIRST_FIT_SIZE = 5000


class InceptionFeatureExtractor:
    """Maps (H, W, 3) uint8 RGB images of any size to (2048,) float32 pooled Inception-v3 features."""

    def __init__(self) -> None:
        self._network = Inception(load_tensors(download_backbone("inception_v3")))

    def __call__(self, images: Iterable[Array]) -> Iterator[Array]:
        # Pillow's bicubic filter is antialiased, as clean-fid recommends.
        resized_images = (
            np.asarray(Image.fromarray(image).resize((INPUT_SIDE, INPUT_SIDE), Image.Resampling.BICUBIC))
            for image in images
        )
        for batch in batched(resized_images, INFERENCE_BATCH_SIZE, strict=False):
            with torch.inference_mode():
                features = self._network(normalize_images(torch.from_numpy(np.stack(batch)))).numpy()
            yield from features


class RunningMoments:
    """The mean and the unbiased covariance of a stream of features."""

    def __init__(self) -> None:
        self.count = 0
        self._sum: Array = np.zeros(())
        self._outer_product_sum: Array = np.zeros(())

    def add_features(self, features: Array) -> None:
        """Accumulate (N, D) `features` in float64."""
        features = features.astype(float)
        self.count += len(features)
        self._sum = self._sum + features.sum(axis=0)
        self._outer_product_sum = self._outer_product_sum + features.T @ features

    @property
    def mean(self) -> Array:
        return self._sum / self.count

    @property
    def covariance(self) -> Array:
        return np.asarray((self._outer_product_sum - np.outer(self._sum, self.mean)) / (self.count - 1))


class ReferenceStatistics:
    """The moments of the real images' (D,) features, for FID, and the first `FEATURE_BUFFER_SIZE` of them, for KID."""

    def __init__(self, features: Iterable[Array]) -> None:
        moments = RunningMoments()
        self.kid_features = np.zeros(0)
        for buffer in batched(features, FEATURE_BUFFER_SIZE, strict=False):
            if not moments.count:
                self.kid_features = np.array(buffer, float)
            moments.add_features(np.array(buffer))
        self.count = moments.count
        self._mean = moments.mean
        eigenvalues, eigenvectors = scipy.linalg.eigh(moments.covariance)
        is_nonzero = eigenvalues > 1e-10 * eigenvalues.max()
        self._covariance_trace = eigenvalues.sum()
        self._covariance_factor = eigenvectors[:, is_nonzero] * np.sqrt(eigenvalues[is_nonzero])  # (D, rank)

    def compute_frechet_distance(self, generated: RunningMoments) -> float:
        covariance = generated.covariance
        # This symmetric matrix has the same nonzero eigenvalues as the product of the two covariances.
        eigenvalues = scipy.linalg.eigvalsh(self._covariance_factor.T @ covariance @ self._covariance_factor)
        square_root_trace = np.sqrt(eigenvalues.clip(min=0)).sum()
        squared_distance = np.square(generated.mean - self._mean).sum()
        return float(squared_distance + self._covariance_trace + covariance.trace() - 2 * square_root_trace)


class KidAccumulator:
    """Estimate KID, the unbiased squared MMD with a cubic kernel, from blocks of generated features."""

    def __init__(self, real_features: Array) -> None:
        self.generated_count = 0
        self._real_features, real_count = real_features, len(real_features)
        self._block_estimates: list[float] = []
        self._cross_kernel_sums = np.zeros(real_count)  # per real feature
        kernel = _compute_kernel(real_features, real_features)
        np.fill_diagonal(kernel, 0)
        self._real_kernel_means = means = kernel.sum(axis=1) / (real_count - 1)
        kernel -= means[:, None] + means - means.mean()
        np.fill_diagonal(kernel, 0)
        # The variance of the second-order term in the Hoeffding decomposition of the real set's mean kernel.
        self._second_order_variance = 2 * float(np.square(kernel).sum()) / (real_count * (real_count - 1)) ** 2

    def add_block(self, features: Array) -> None:
        kernel, cross_kernel = _compute_kernel(features, features), _compute_kernel(features, self._real_features)
        generated_mean = (kernel.sum() - kernel.trace()) / (kernel.size - len(kernel))
        self._block_estimates.append(generated_mean + self._real_kernel_means.mean() - 2 * cross_kernel.mean())
        self._cross_kernel_sums += cross_kernel.sum(axis=0)
        self.generated_count += len(features)

    def compute_estimate(self) -> Estimate:
        """All blocks share one real set, so the interval adds its jackknife variance to that between blocks."""
        block_count, real_count = len(self._block_estimates), len(self._real_features)
        value = float(np.mean(self._block_estimates))
        if block_count < 2 or real_count < 3:
            return Estimate(value, self.generated_count)
        cross_kernel_means = self._cross_kernel_sums / self.generated_count
        influences = 2 * (self._real_kernel_means * (real_count - 1) / (real_count - 2) - cross_kernel_means)
        # The jackknife counts the second-order term twice (Efron and Stein 1981).
        first_order_variance = max(float(influences.var(ddof=1)) / real_count - 2 * self._second_order_variance, 0)
        components = [
            (float(np.var(self._block_estimates, ddof=1)) / block_count, block_count),
            (first_order_variance + self._second_order_variance, real_count),
        ]
        return Estimate(value, self.generated_count, compute_interval(value, components))


def compute_distribution_metrics(
    reference: ReferenceStatistics, features: Iterable[Array], max_count: int, extrapolate: bool
) -> dict[str, Estimate]:
    """Return "fid" and "kid" of up to `max_count` shuffled (D,) `features`, or nothing if they fill no KID block.

    `extrapolate` adds "fid_infinity" (Chong and Forsyth 2020): the intercept of the linear regression of FID on
    1 / N, over prefixes of N features.
    """
    prefix_sizes = _select_fit_sizes(max_count) if extrapolate else [max_count]
    kid_block_size = int(np.clip(max_count // 8, 2, MAX_KID_BLOCK_SIZE))
    moments = RunningMoments()
    kid = KidAccumulator(reference.kid_features)
    fid_by_size: dict[int, float] = {}
    kid_block: list[Array] = []
    moment_buffer: list[Array] = []
    for feature_count, feature in enumerate(features, start=1):
        kid_block.append(feature)
        moment_buffer.append(feature)
        if len(kid_block) == kid_block_size:
            kid.add_block(np.array(kid_block, float))
            kid_block.clear()
        if feature_count in prefix_sizes or len(moment_buffer) == FEATURE_BUFFER_SIZE:
            moments.add_features(np.array(moment_buffer))
            moment_buffer.clear()
        if feature_count in prefix_sizes:
            fid_by_size[feature_count] = reference.compute_frechet_distance(moments)
    if moment_buffer:  # the stream is shorter than `max_count` when images were skipped
        moments.add_features(np.array(moment_buffer))
    if not kid.generated_count:
        return {}
    if moments.count not in fid_by_size:
        fid_by_size[moments.count] = reference.compute_frechet_distance(moments)
    metrics = {"fid": Estimate(fid_by_size[moments.count], moments.count), "kid": kid.compute_estimate()}
    if extrapolate and len(fid_by_size) > 2:
        regression = scipy.stats.linregress([1 / size for size in fid_by_size], list(fid_by_size.values()))
        metrics["fid_infinity"] = Estimate(float(regression.intercept), moments.count)
    return metrics


def _select_fit_sizes(max_count: int) -> list[int]:
    first_size = min(max(max_count // 5, 2), MAX_FIRST_FIT_SIZE)
    return sorted({int(size) for size in np.linspace(first_size, max_count, FIT_POINT_COUNT).round()})


def _compute_kernel(row_features: Array, column_features: Array) -> Array:
    return np.asarray((row_features @ column_features.T / row_features.shape[1] + 1) ** 3)
