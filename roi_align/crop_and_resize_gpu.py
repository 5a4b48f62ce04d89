"""The same functions as `crop_and_resize_cpu`, which serve every device."""

from .crop_and_resize_cpu import backward, forward

__all__ = ["backward", "forward"]
