"""Compiles Strassen-like schemes into CUDA kernels for large matrix products."""
