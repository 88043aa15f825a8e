"""Races generated kernels against cuBLAS, and checks each one first."""
