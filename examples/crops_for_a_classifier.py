"""From a photo and a detector's boxes to a classifier's batch, with a picture of aliasing.

Needs Pillow. Usage: python examples/crops_for_a_classifier.py photo.jpg picture.png
"""

import sys

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from roi_ops import resized_crop

SIDE = 96
# x1, y1, x2, y2 as shares of the photo. A detector would give these.
BOXES = torch.tensor([[0.0, 0, 1, 1], [0.05, 0.3, 0.75, 1], [0.45, 0.02, 0.95, 0.52]])
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None] * 255


def classifier_batch(image: Tensor, boxes: Tensor) -> Tensor:
    """The photo's bytes are read where they lie; only the crops are floats."""
    return (resized_crop(image, boxes, SIDE) - MEAN) / STD


def draw(photo: Image.Image, image: Tensor, boxes: Tensor) -> Image.Image:
    """The photo, then its crops without antialiasing above those with it, enlarged."""
    tile, gap = 2 * SIDE, 4
    height = 2 * tile + gap
    width = height * photo.width // photo.height
    sheet = Image.new("RGB", (width + len(boxes) * (tile + gap), height), "white")
    sheet.paste(photo.resize((width, height)))
    pen = ImageDraw.Draw(sheet)
    for box in (boxes * (height - 1) / photo.height).tolist():
        pen.rectangle(box, outline="yellow", width=2)
    for row, antialias in enumerate((False, True)):
        crops = resized_crop(image, boxes, SIDE, antialias=antialias, dtype=torch.uint8)
        for column, crop in enumerate(crops.permute(0, 2, 3, 1).numpy()):
            corner = width + gap + column * (tile + gap), row * (tile + gap)
            sheet.paste(
                Image.fromarray(crop).resize((tile, tile), Image.Resampling.NEAREST), corner
            )
        label = width + 2 * gap, row * (tile + gap) + gap
        pen.text(label, f"{antialias=}", "white", font_size=16, stroke_width=2, stroke_fill="black")
    return sheet


def main() -> None:
    photo = Image.open(sys.argv[1]).convert("RGB")
    image = torch.from_numpy(np.array(photo)).permute(2, 0, 1)
    boxes = (BOXES * torch.tensor(photo.size * 2)).round()
    batch = classifier_batch(image, boxes)
    print(f"a batch of {list(batch.shape)}, with mean {batch.mean():.3f}")
    draw(photo, image, boxes).save(sys.argv[2])


if __name__ == "__main__":
    main()
