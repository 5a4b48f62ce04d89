"""Builds for other platforms from Linux x86-64, and runs what an emulator can."""
