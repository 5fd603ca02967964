"""The CP-VTON recipe."""
