"""The named kernels, and the Plan of each."""
