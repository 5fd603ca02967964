"""Image metrics, distribution metrics, confidence intervals and timing."""
