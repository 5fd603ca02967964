"""The Multi-warp Try-on Net (Li et al. 2020)."""
