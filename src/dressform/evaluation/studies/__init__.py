"""User studies: CP-VTON's pairwise comparison, and Li et al.'s real-or-synthesised test."""
