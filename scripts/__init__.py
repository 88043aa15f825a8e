"""Measurements of the project itself. Run them from the checkout, as in `python -m scripts.evaluate`."""
