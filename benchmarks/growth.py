"""Calls whose cost could outgrow their size, at one size and at ten times its elements or boxes."""

from argparse import Namespace
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

import roi_ops

from . import markdown, measure, workloads
from .reports import backward_task, check, extra_megabytes, remaining
from .workloads import Call

Case = tuple[Tensor, Call]


def _side(largest: int, share: float, dims: int) -> int:
    return round(largest * share ** (1 / dims))


def rotated(share: float) -> Case:
    n = _side(2048, share, 2)
    box = [[0, n / 2, n / 2, 0.7 * n, 0.7 * n, 30]]
    return torch.ones(1, 1, n, n), lambda x: roi_ops.roi_align_rotated(x, box, 7)


def volume_max(share: float) -> Case:
    n = _side(256, share, 3)
    box = [[0, 0, 0, 0, n, n, n]]
    return torch.ones(1, 1, n, n, n), lambda x: roi_ops.roi_align_3d(x, box, 1, mode="max")


def pool(share: float) -> Case:
    n = _side(4096, share, 2)
    return torch.ones(1, 1, n, n), lambda x: roi_ops.roi_pool(x, [[0, 0, 0, n, n]], 1)


def one_row(share: float) -> Case:
    n = _side(10**6, share, 1)
    return torch.ones(1, 1, 1, n), lambda x: roi_ops.roi_align(x, [[0, 0, 0, n, 1]], 7)


def thin_volume(share: float) -> Case:
    n = _side(4096, share, 2)
    box = [[0, 0, 0, 0, 1, n, n]]
    return torch.ones(1, 1, n, n, 1), lambda x: roi_ops.roi_align_3d(x, box, 1, aligned=True)


def quad(share: float) -> Case:
    n = _side(2048, share, 2)
    corners = torch.tensor([[0.1, 0.2, 0.8, 0.1, 0.9, 0.8, 0.2, 0.9]]) * n
    return torch.ones(1, 3, n, n), lambda x: roi_ops.crop_quads(x, [corners], n // 2)


def ps_boxes(share: float) -> Case:
    rois = workloads.random_rois(round(20_000 * share), (8, 48), 1, (62, 62))
    return torch.ones(1, 98, 64, 64), lambda x: roi_ops.ps_roi_pool(x, rois, 7)


def half_masks(share: float) -> Case:
    masks = torch.ones(round(300 * share), 800, 800, dtype=torch.float16)
    return masks, lambda x: roi_ops.crop_masks(x, [[100, 100, 700, 700]], [0], 28)


def huge_rotated(share: float) -> Case:
    n = _side(2048, share, 2)
    box = [[0, n / 2, n / 2, 3e6, 3e6, 30]]
    return torch.ones(1, 8, n, n), lambda x: roi_ops.roi_align_rotated(x, box, 7)


def rotated_on_one_row(share: float) -> Case:
    n = _side(2**20, share, 1)
    box = [[0, n / 2, 0.5, 2**20, 2**20, 30]]
    return torch.ones(1, 8, 1, n), lambda x: roi_ops.roi_align_rotated(x, box, 7)


def many_samples(share: float) -> Case:
    box, ratio = [[0, 0, 0, 0, 4, 4, 4]], _side(101, share, 3)
    return torch.ones(1, 1, 4, 4, 4), lambda x: roi_ops.roi_align_3d(
        x, box, 2, 1, ratio, mode="max"
    )


def phone_photo(share: float) -> Case:
    height, width = _side(3000, share, 2), _side(4000, share, 2)
    box = [[0, 0, 0, width, height]]
    return torch.ones(1, 3, height, width), lambda x: roi_ops.resized_crop(
        x, box, 224, interpolation="bicubic"
    )


def cubic_volume(share: float) -> Case:
    n = _side(320, share, 3)
    box = [[0, 0, 0, 0, n, n, n]]
    return torch.ones(1, 1, n, n, n), lambda x: roi_ops.resized_crop_3d(
        x, box, 64, interpolation="bicubic"
    )


def far_border(share: float) -> Case:
    n = _side(1000, share, 3)
    box = [[0, -n, -n, -n, n, n, n]]
    return torch.ones(1, 1, 32, 32, 32), lambda x: roi_ops.resized_crop_3d(
        x, box, 32, padding="border"
    )


def pasted_volume(share: float, order: Sequence[int] = (0, 1, 2, 3)) -> Case:
    n = _side(215, share, 3)
    volume, box = torch.empty_permuted((4, n, n, n), order).fill_(1), [0, 0, 0, n, n, n]
    crops = torch.ones(1, 4, *[n * 3 // 4] * 3)
    return crops, lambda x: roi_ops.paste_crops_3d(volume, x, box)


def pasted_in_fortran_order(share: float) -> Case:
    return pasted_volume(share, order=(3, 2, 1, 0))


def _measure(name: str, x: Tensor, call: Call, options: Namespace) -> dict[str, float]:
    crops = call(x)
    if name not in ("huge_rotated", "rotated_on_one_row"):  # which lie mostly beside the map
        check(name, [crops], [torch.ones_like(crops)], allowed=2e-5)
    tasks = {"forward": lambda: call(x), "backward": backward_task(call, [x], crops)}
    gradient = torch.ones_like(x)
    ms = measure.median_ms({**tasks, "write": gradient.zero_}, options.rounds, options.device)
    return ms | {"MB": int(extra_megabytes(tasks["forward"], [crops], options.device))}


# These are measured on both back ends.
RESIZES_AND_SAMPLES = [phone_photo, cubic_volume, far_border, many_samples]


def growth(options: Namespace) -> None:
    rotated_boxes = [rotated, huge_rotated, rotated_on_one_row]
    others = [volume_max, pool, one_row, thin_volume, quad, ps_boxes, half_masks]
    pastes: list[Callable[[float], Case]] = [pasted_volume, pasted_in_fortran_order]
    _print([*rotated_boxes, *others, *RESIZES_AND_SAMPLES, *pastes], options)


def portable_growth(options: Namespace) -> None:
    _print(RESIZES_AND_SAMPLES, options)


def _print(cases: list[Callable[[float], Case]], options: Namespace) -> None:
    titles = "forward ms", "growth", "backward ms", "growth", "over forward", "extra MB"
    markdown.header("Large call", *titles)
    for case in remaining(cases, options):
        with torch.device(options.device):
            inputs = case(0.1), case(1)
        small, large = (_measure(case.__name__, *each, options) for each in inputs)
        columns = [
            e
            for key in ("forward", "backward")
            for e in (large[key], markdown.ratio(large[key], small[key]))
        ]
        beyond_writing = max(large["backward"] - large["write"], 0)
        markdown.row(
            case.__name__, *columns, markdown.ratio(beyond_writing, large["forward"]), large["MB"]
        )
