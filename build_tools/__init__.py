"""Builds the native libraries, for setup.py and for the tests. Never imports torch."""
