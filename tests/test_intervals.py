"""Check the coverage of 95% intervals on distributions with known true values."""

import numpy as np
import pytest

from dressform.metrics.distributions import ReferenceStatistics, compute_distribution_metrics
from dressform.metrics.estimates import estimate_crossed_mean, estimate_mean

TRIAL_COUNT = 500


def compute_coverage(estimates, true_value):
    return np.mean([estimate.interval[0] <= true_value <= estimate.interval[1] for estimate in estimates])


def compute_kernel_mean(row_features, column_features):
    return ((row_features @ column_features.T / row_features.shape[1] + 1) ** 3).mean()


@pytest.mark.parametrize(("real_count", "generated_count", "shift"), [(40, 1000, 0), (40, 1000, 0.3), (200, 80, 0.3)])
def test_kid_interval_covers_the_population_value(real_count, generated_count, shift):
    rng = np.random.default_rng(0)
    real = np.abs(rng.normal(size=(500, 16)))  # finite populations, so that the true KID is exact
    generated = real + shift
    true_value = (
        compute_kernel_mean(real, real)
        + compute_kernel_mean(generated, generated)
        - 2 * compute_kernel_mean(real, generated)
    )
    estimates = [
        compute_distribution_metrics(
            ReferenceStatistics(rng.choice(real, real_count)),
            rng.choice(generated, generated_count),
            generated_count,
            extrapolate=False,
        )
        for _ in range(TRIAL_COUNT)
    ]
    kids = [estimate["kid"] for estimate in estimates]
    assert compute_coverage(kids, true_value) >= 0.91
    mean_margin = np.mean([kid.interval[1] - kid.value for kid in kids])
    assert mean_margin < 3 * np.std([kid.value for kid in kids])


def test_mean_interval_covers_the_population_mean():
    samples = np.random.default_rng(0).normal(size=(TRIAL_COUNT, 8))
    assert 0.91 <= compute_coverage(map(estimate_mean, samples), 0) <= 0.99


@pytest.mark.parametrize(("unit_count", "cluster_count"), [(60, 8), (8, 60)])
def test_crossed_interval_includes_both_sources_of_variance(unit_count, cluster_count):
    rng, estimates = np.random.default_rng(0), []
    for _ in range(TRIAL_COUNT):
        probabilities = 0.5 + rng.uniform(-0.25, 0.25, (unit_count, 1)) + rng.uniform(-0.25, 0.25, cluster_count)
        votes = rng.random(probabilities.shape) < probabilities
        estimates.append(estimate_crossed_mean((*index, vote) for index, vote in np.ndenumerate(votes)))
    assert 0.9 <= compute_coverage(estimates, 0.5) <= 0.99
