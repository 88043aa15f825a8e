"""Measured choices: `subcuber tune` stores them, and "auto" prefers them."""
