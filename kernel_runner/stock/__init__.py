"""Level-0 entrants from unmodified CUTLASS: declared by its own emitters, and built with nvcc."""
