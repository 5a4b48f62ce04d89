"""Draws docs/images. The chart reads its figures from docs/performance.md."""

import sys

import matplotlib.pyplot as plt
import skimage.data
import torch
from matplotlib.patches import Rectangle
from torch import Tensor

import roi_align
import roi_ops
from roi_ops.compat import faster_rcnn

from .common import ROOT, run

IMAGES = ROOT / "docs" / "images"
BLUE, ORANGE = "#1f6fb2", "#e08214"


def save(name: str) -> None:
    plt.savefig(IMAGES / name, dpi=100, bbox_inches="tight")
    plt.close()


def draw_conventions() -> None:
    """A crop of a map that holds its own coordinates is the positions of its samples."""
    side, box, first = 9, torch.tensor([[1.0, 1.5, 7.0, 6.0]]), torch.tensor([0])
    ramp = torch.arange(float(side)).expand(side, side)
    positions = torch.stack([ramp, ramp.T])[None]
    samples: dict[str, Tensor] = {
        "crop_and_resize\nbox / (L - 1)": roi_ops.crop_and_resize(
            positions, box[:, [1, 0, 3, 2]] / (side - 1), first, 3
        ),
        "drop-in RoIAlign\ntransform_fpcoor": roi_align.RoIAlign(3, 3)(positions, box, first),
        "roi_align\naligned, ratio 2": roi_ops.roi_align(positions, [box], 6, 1, 1, True),
        "roi_align\nnot aligned, ratio 2": roi_ops.roi_align(positions, [box], 6, 1, 1, False),
        "compat.faster_rcnn\nRoIAlign": faster_rcnn.RoIAlign(3, 3, 1)(positions, [box]),
    }
    figure, axes = plt.subplots(1, len(samples), figsize=(12, 2.9))
    x1, y1, x2, y2 = box[0].tolist()
    for each, (title, crop) in zip(axes, samples.items()):
        each.scatter(*positions[0], s=6, color="0.6")
        each.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color=ORANGE))
        each.scatter(*crop[0], s=24, color=BLUE, marker="x")
        each.set(title=title, aspect="equal", ylim=(side - 0.5, -0.5), xticks=range(0, side, 2))
    figure.supxlabel(
        "Dots: pixel centres. Frame: the box's numbers. Crosses: the samples of a 3x3 output.",
        y=-0.04,
    )
    save("conventions.png")


def draw_aliasing() -> None:
    bricks = skimage.data.brick()  # CC0, from CC0 Textures
    _, axes = plt.subplots(1, 3, figsize=(9, 3))
    axes[0].imshow(bricks, cmap="gray", vmin=0, vmax=255)
    for each, antialias in zip(axes[1:], (False, True)):
        crops = roi_ops.resized_crop(bricks, [[0, 0, 512, 512]], 72, antialias=antialias)
        each.imshow(crops[0, 0], cmap="gray", vmin=0, vmax=255, interpolation="nearest")
        each.set_title(f"{antialias=}")
    for each in axes:
        each.set_axis_off()
    save("aliasing.jpg")


def read_speed_ups(title: str) -> dict[str, float]:
    """The torchvision column of the first table whose first heading is `title`."""
    text = (ROOT / "docs" / "performance.md").read_text()
    table = text[text.index(f"| {title} |") :].split("\n\n")[0]
    heading, _, *rows = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    column = heading.index("torchvision")
    return {row[1]: float(row[column].removesuffix("x")) for row in rows if row[column]}


def draw_speed_ups() -> None:
    names = list(read_speed_ups("Forward"))
    _, axes = plt.subplots(1, 2, sharey=True, figsize=(9, 5))
    for each, title, colour in zip(axes, ("Forward", "Backward"), (BLUE, ORANGE)):
        ratios = read_speed_ups(title)
        bars = each.barh(
            [names.index(name) for name in ratios], list(ratios.values()), color=colour
        )
        each.bar_label(
            bars,
            [f"{ratio:.2g}x" if ratio < 100 else f"{ratio:.0f}x" for ratio in ratios.values()],
            padding=3,
        )
        each.set(title=f"{title}: times faster than torchvision", xticks=[])
        each.set_yticks(range(len(names)), names)
        each.spines[["top", "right", "bottom"]].set_visible(False)
    axes[0].invert_yaxis()
    save("speed.png")


def main() -> None:
    draw_conventions()
    draw_aliasing()
    draw_speed_ups()
    run(sys.executable, "examples/learn_a_crop.py", IMAGES / "learn_a_crop.png")
    run(sys.executable, "examples/crops_for_a_classifier.py", IMAGES / "batch.jpg")
    run(sys.executable, "examples/faces_and_back.py", IMAGES / "faces.jpg")


if __name__ == "__main__":
    main()
