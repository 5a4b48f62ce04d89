"""Runs mmcv-lite's ROI ops, and so mmdetection, without mmcv's compiled extension."""

from . import _stand_in

__all__ = ["install"]


def install() -> None:
    """Supplies `mmcv._ext`, unless a real one loads. Call it before importing `mmcv.ops`."""
    _stand_in.install("mmcv._ext", f"{__package__}._mmcv_ext")
