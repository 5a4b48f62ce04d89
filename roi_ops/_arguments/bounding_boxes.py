"""Reads torchvision's BoundingBoxes by their format, without importing torchvision."""

from typing import Any

import torch
from torch import Tensor

from .._core.conventions import CENTRE_SIZE_ANGLE, CORNERS, OUTERMOST_FIRST

_UPRIGHT = "XYXY", "XYWH", "CXCYWH"
_COLUMNS = {**dict.fromkeys(_UPRIGHT, 4), "XYWHR": 5, "CXCYWHR": 5, "XYXYXYXY": 8}


def has_format(boxes: Any) -> bool:
    if type(boxes) is Tensor or not isinstance(boxes, Tensor) or not hasattr(boxes, "canvas_size"):
        return False
    # The class also takes corners with an index in front, which are then a table like any other.
    return boxes.format.name != "XYXY" or boxes.shape[-1] == 4  # type: ignore[attr-defined]


def _corners(kind: str, values: Tensor) -> Tensor:
    first, second = values[:, :2], values[:, 2:]
    if kind == "CXCYWH":
        return torch.cat([first - second / 2, first + second / 2], 1)
    return torch.cat([first, first + second], 1) if kind == "XYWH" else values


def _centre_size_angle(kind: str, values: Tensor) -> Tensor:
    if kind in _UPRIGHT:
        low, high = _corners(kind, values).split(2, 1)
        return torch.cat([(low + high) / 2, high - low, torch.zeros_like(low[:, :1])], 1)
    if kind == "XYXYXYXY":
        first, second, third, _ = values.split(2, 1)
        dx, dy = (second - first).unbind(1)
        width, height = torch.hypot(dx, dy), (third - second).norm(dim=1)
        degrees = torch.atan2(-dy, dx).rad2deg()
        return torch.cat([(first + third) / 2, torch.stack([width, height, degrees], 1)], 1)
    if kind == "CXCYWHR":
        return values
    x, y, width, height, degrees = values.unbind(1)  # turned about its first corner
    sine, cosine = degrees.deg2rad().sin(), degrees.deg2rad().cos()
    centre = x + (width * cosine + height * sine) / 2, y + (height * cosine - width * sine) / 2
    return torch.stack([*centre, width, height, degrees], 1)


def _quad(kind: str, values: Tensor) -> Tensor:
    if kind == "XYXYXYXY":
        return values
    if kind in _UPRIGHT:
        x1, y1, x2, y2 = _corners(kind, values).unbind(1)
        return torch.stack([x1, y1, x2, y1, x2, y2, x1, y2], 1)
    centre, sides, degrees = _centre_size_angle(kind, values).split(2, 1)
    sine, cosine = degrees.deg2rad().sin(), degrees.deg2rad().cos()
    across = torch.cat([cosine, -sine], 1) * sides[:, :1] / 2
    down = torch.cat([sine, cosine], 1) * sides[:, 1:] / 2
    top, bottom = centre - down, centre + down
    return torch.cat([top - across, top + across, bottom + across, bottom - across], 1)


def in_form(name: str, boxes: Any, form: int, dims: int, dtype: torch.dtype) -> Tensor:
    kind = boxes.format.name
    if boxes.dim() != 2 or boxes.shape[1] != _COLUMNS.get(kind):
        raise ValueError(f"{name} has shape {list(boxes.shape)}, which is not of format {kind}")
    values = boxes.as_subclass(Tensor).to(dtype)
    if form == CENTRE_SIZE_ANGLE:
        return _centre_size_angle(kind, values)
    if form == CORNERS:
        return _quad(kind, values)
    if form == OUTERMOST_FIRST or dims != 2 or kind not in _UPRIGHT:
        takes = "normalised" if form == OUTERMOST_FIRST else "upright" if dims == 2 else "3-D"
        fitting = (
            "roi_align and resized_crop" if kind in _UPRIGHT else "roi_align_rotated and crop_quads"
        )
        raise ValueError(
            f"{name} is a BoundingBoxes of format {kind}, but this op takes {takes} boxes; "
            f"{fitting} take these"
        )
    return _corners(kind, values)
