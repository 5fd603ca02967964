"""The Shape Matching Net recipe."""
