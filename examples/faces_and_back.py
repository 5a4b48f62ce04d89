"""Aligns faces, changes them, and blends them back into their photograph.

Needs Pillow. Usage: python examples/faces_and_back.py picture.jpg

The photograph, of Eileen Collins, is by NASA and in the public domain. It came from scikit-image.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from roi_ops import crop_affine, paste_affine

PHOTOGRAPH = Path(__file__).with_name("astronaut.jpg")
EYES = [((203, 101), (246, 104))]  # for each face, as a detector of landmarks gives them
SIDE = 256
ALIGNED_EYES = (96, 112), (160, 112)


def matrix_for(eyes: tuple[tuple[int, int], ...]) -> list[list[float]]:
    """Turns, scales and shifts. As complex numbers, the first two are one factor."""
    (left, right), (to_left, to_right) = (
        [complex(*each) for each in pair] for pair in (eyes, ALIGNED_EYES)
    )
    factor = (to_right - to_left) / (right - left)
    shift = to_left - factor * left
    return [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]]


def soft_oval() -> Tensor:
    along = torch.linspace(-1, 1, SIDE)
    distance = torch.hypot(along[:, None] / 0.8, along / 0.6)
    return ((1 - distance) * 6).clamp(0, 1)


def model(faces: Tensor) -> Tensor:
    """Stands for a network that restores faces. This one takes their colour, so that it shows."""
    return faces.mean(1, keepdim=True).expand_as(faces)


def main() -> None:
    photo = np.array(Image.open(PHOTOGRAPH))
    matrices = [matrix_for(each) for each in EYES]
    faces = crop_affine(photo, matrices, SIDE, interpolation="bicubic", padding="border")
    changed = model(faces)
    result = paste_affine(photo, changed, matrices, alpha=soft_oval())

    crops = torch.cat([faces[0], changed[0]], 1).clamp(0, 255).byte().permute(1, 2, 0).numpy()
    Image.fromarray(np.hstack([photo, crops, result])).save(sys.argv[1])


if __name__ == "__main__":
    main()
