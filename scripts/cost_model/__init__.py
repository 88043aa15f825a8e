"""Measures kernels on random shapes, and fits the rates of subcuber/spec/h100.toml to the times."""
