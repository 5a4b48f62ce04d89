"""For code bases whose own extensions no longer build: their ROI layers, and stand-ins."""
