"""Measures kernels on random shapes, and fits the constants of subcuber/plan/rates.py to the times."""
