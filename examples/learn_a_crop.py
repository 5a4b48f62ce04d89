"""Moves a box by gradient descent until its crop matches a target, and saves a picture of it.

Needs Pillow. Usage: python examples/learn_a_crop.py [picture.png]
"""

import sys

import torch
from PIL import Image, ImageDraw
from torch import Tensor

from roi_ops import crop_and_resize

SIDE, CROP, STEPS = 256, 64, 300
START = torch.tensor([0.1, 0.1, 0.6, 0.7])  # y1, x1, y2, x2
TARGET = torch.tensor([0.42, 0.36, 0.82, 0.8])


def make_scene() -> Tensor:
    """Smooth colour, so that the loss slopes toward the target from afar, with finer detail."""
    torch.manual_seed(0)
    ramp = torch.linspace(0, 1, SIDE).expand(SIDE, SIDE)
    coarse = torch.stack([ramp, ramp.T, 1 - ramp * ramp.T])
    detail = torch.nn.functional.interpolate(torch.rand(1, 3, 9, 9), SIDE, mode="bicubic")
    return (0.65 * coarse + 0.35 * detail).clamp(0, 1)


def crop(scene: Tensor, box: Tensor) -> Tensor:
    return crop_and_resize(scene, box[None], torch.tensor([0]), CROP, box_grad=True)


def learn(scene: Tensor, wanted: Tensor) -> list[Tensor]:
    """Returns the box at every step."""
    box = START.clone().requires_grad_()
    optimiser = torch.optim.Adam([box], lr=0.01)
    path = [START]
    for _ in range(STEPS):
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(crop(scene, box), wanted).backward()
        optimiser.step()
        path.append(box.detach().clone())
    return path


def as_picture(pixels: Tensor) -> Image.Image:
    values = bytes((pixels[0].permute(1, 2, 0) * 255).byte().flatten().tolist())
    return Image.frombytes("RGB", pixels.shape[:1:-1], values).resize((SIDE, SIDE))


def draw(scene: Tensor, path: list[Tensor]) -> Image.Image:
    panels = {
        "the box, from black to white": scene,
        "first crop": crop(scene, path[0]),
        "last crop": crop(scene, path[-1]),
        "target": crop(scene, TARGET),
    }
    picture = Image.new("RGB", (len(panels) * (SIDE + 8) - 8, SIDE + 20), "white")
    pen = ImageDraw.Draw(picture)
    for i, (title, pixels) in enumerate(panels.items()):
        picture.paste(as_picture(pixels), (i * (SIDE + 8), 0))
        pen.text((i * (SIDE + 8), SIDE + 4), title, "black")
    for i, step in enumerate((0, 6, 12, 18, 24, STEPS)):
        y1, x1, y2, x2 = (path[step] * (SIDE - 1)).tolist()
        pen.rectangle((x1, y1, x2, y2), outline=(51 * i,) * 3, width=2)
    return picture


def main() -> None:
    destination = sys.argv[1] if len(sys.argv) > 1 else "learn_a_crop.png"
    scene = make_scene()
    path = learn(scene, crop(scene, TARGET))
    draw(scene, path).save(destination)
    error = (path[-1] - TARGET).abs().max() * (SIDE - 1)
    print(f"the box ended {error:.3f} px from the target; see {destination}")


if __name__ == "__main__":
    main()
