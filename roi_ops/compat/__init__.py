"""The ROI layers of code bases whose own extensions no longer build, with their conventions."""
