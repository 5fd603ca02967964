"""The multi-warp recipe."""
