"""Checks that need more than pytest. Run each from the checkout: `python -m scripts.NAME`."""

import time

# Before a script imports torch, which on a cold machine can take a minute.
STARTED = time.monotonic()
