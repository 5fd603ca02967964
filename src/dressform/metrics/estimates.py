"""Point estimates with 95% confidence intervals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.stats


@dataclass(frozen=True)
class Estimate:
    value: float
    samples: int
    interval: tuple[float, float] | None = None  # the 95% confidence interval; None if there are too few samples


def estimate_mean(values: Iterable[float]) -> Estimate:
    """Estimate the population mean from independent `values`."""
    samples = np.fromiter(values, float)
    mean, count = float(samples.mean()), len(samples)
    if count < 2:
        return Estimate(mean, count)
    return Estimate(mean, count, compute_interval(mean, [(float(samples.var(ddof=1)) / count, count)]))


def compute_interval(value: float, components: Sequence[tuple[float, int]]) -> tuple[float, float]:
    """Return the 95% t interval for independent (variance, sample count) `components`, by Welch and Satterthwaite."""
    variances, sample_counts = np.array(components, float).T
    if not variances.sum():
        return value, value
    degrees_of_freedom = 1 / (np.square(variances / variances.sum()) / (sample_counts - 1)).sum()
    margin = float(scipy.stats.t.ppf(0.975, degrees_of_freedom) * np.sqrt(variances.sum()))
    return value - margin, value + margin


def estimate_crossed_mean(observations: Iterable[tuple[int | str, int | str, float]]) -> Estimate:
    """Estimate the mean of the units' means from (unit, cluster, value) `observations`, such as votes on images.

    Units and clusters are both random samples, so the variance is two-way cluster-robust (Cameron et al. 2011).
    """
    units, clusters, values = map(np.array, zip(*observations, strict=True))
    unit_indices, cluster_indices = (np.unique(keys, return_inverse=True)[1] for keys in (units, clusters))
    unit_sizes, cluster_count = np.bincount(unit_indices), int(cluster_indices.max()) + 1
    unit_means, unit_count = np.bincount(unit_indices, values) / unit_sizes, len(unit_sizes)
    if min(unit_count, cluster_count) < 2:
        return estimate_mean(unit_means)
    mean = float(unit_means.mean())
    residuals = (values - mean) / (unit_count * unit_sizes[unit_indices])
    cluster_variance = np.square(np.bincount(cluster_indices, residuals)).sum() * cluster_count / (cluster_count - 1)
    excess_variance = max(float(cluster_variance - np.square(residuals).sum()), 0)  # not in the units' variance
    components = [(float(unit_means.var(ddof=1)) / unit_count, unit_count), (excess_variance, cluster_count)]
    return Estimate(mean, unit_count, compute_interval(mean, components))
