"""From a photograph and a detector's boxes to a classifier's batch, in one call.

Needs Pillow. Usage: python examples/crops_for_a_classifier.py picture.jpg

The photograph, of Eileen Collins, is by NASA and in the public domain. It came from scikit-image.
"""

import sys
from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torch import Tensor

from roi_ops import resized_crop

PHOTOGRAPH = Path(__file__).with_name("astronaut.jpg")
# x1, y1, x2, y2 in pixels. The last one overhangs the photograph, as a detector's boxes often do.
BOXES = [(150, 20, 300, 200), (350, 0, 470, 290), (270, 335, 530, 540)]
SIDE = 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def classifier_batch(photo: Image.Image) -> Tensor:
    return resized_crop(photo, BOXES, SIDE, clip=True, fit="center", fill=114, mean=MEAN, std=STD)


def draw(photo: Image.Image, batch: Tensor) -> Image.Image:
    """The photograph with its boxes, and beside it the batch, turned back into colours."""
    marked = photo.copy()
    for box in BOXES:
        ImageDraw.Draw(marked).rectangle(box, outline="yellow", width=4)
    colours = (batch.permute(0, 2, 3, 1) * torch.tensor(STD) + torch.tensor(MEAN)) * 255
    tiles = [marked.resize((SIDE, SIDE)), *map(Image.fromarray, colours.round().byte().numpy())]
    pitch = SIDE + 4
    sheet = Image.new("RGB", (len(tiles) * pitch, SIDE), "white")
    for place, tile in enumerate(tiles):
        sheet.paste(tile, (place * pitch, 0))
    return sheet


def main() -> None:
    with Image.open(PHOTOGRAPH) as photo:
        batch = classifier_batch(photo)
        print(f"a batch of {list(batch.shape)}")
        draw(photo, batch).save(sys.argv[1])


if __name__ == "__main__":
    main()
