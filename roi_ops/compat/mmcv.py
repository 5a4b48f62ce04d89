"""Runs mmcv-lite's ROI ops, and so mmdetection, without mmcv's compiled extension."""

from . import _stand_in

__all__ = ["install"]


def install() -> None:
    """Lets mmcv's ROI ops run without its compiled extension, `mmcv._ext`.

    Call it before you import `mmcv.ops` or mmdet. If the real extension loads, it is used instead.
    """
    _stand_in.install("mmcv._ext", f"{__package__}._mmcv_ext")
