"""Checks that need more than pytest. Run each from the checkout: `python -m scripts.NAME`."""
