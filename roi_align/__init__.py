"""A drop-in for longcw/RoIAlign.pytorch: the same names and numbers, on roi-ops' kernels."""

from .crop_and_resize import CropAndResize, CropAndResizeFunction
from .roi_align import RoIAlign

__all__ = ["CropAndResize", "CropAndResizeFunction", "RoIAlign"]
