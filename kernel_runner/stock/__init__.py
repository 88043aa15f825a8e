"""Level-0 implementations from unmodified CUTLASS: declared by its own emitters, and built with nvcc."""
