"""The experiments of the CP-VTON and multi-warp papers, with training budgets that suit a CPU."""
