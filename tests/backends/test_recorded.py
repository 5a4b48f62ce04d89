"""Against the recorded outputs of peers that cannot be installed beside current PyTorch."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import roi_align
import roi_ops
from roi_ops.compat import faster_rcnn

from ..helpers import assert_matches

DATA = Path(__file__).parents[1] / "data"


def lost_to_rounding(t, module, crop_height, crop_width, transform_fpcoor=True, **_):
    """The cells that the old package blanked, though they lie on the image's edge."""
    lost = []
    for axis, cells in enumerate([crop_height, crop_width]):
        last = t["input"].shape[2 + axis] - 1
        first_end = axis if module == "CropAndResize" else 1 - axis
        a, b = t["boxes"][:, first_end::2, None].cpu().numpy().transpose(1, 0, 2)
        if module == "RoIAlign" and transform_fpcoor:
            step = (b - a) / cells
            a = (a + step / 2 - 0.5) / last
            b = a + step * (cells - 1) / last
        elif module == "RoIAlign":
            a, b = a / last, b / last
        positions = 0.5 * (a + b) * last
        if cells > 1:
            positions = a * last + np.arange(cells, dtype="f") * ((b - a) * last / (cells - 1))
        beyond = np.maximum(-positions, positions - last)
        lost.append(torch.from_numpy((beyond > 0) & (beyond < 1e-4)).to(t["input"].device))
    return lost[0][:, None, :, None] | lost[1][:, None, None, :]


def old_package(t, module, **options):
    crops = getattr(roi_align, module)(**options)(t["input"], t["boxes"], t["indices"])
    return torch.where(lost_to_rounding(t, module, **options), t["output"], crops)


def tensorflow_crop(t, size, **options):
    box_grad = "grad_boxes" in t
    return roi_ops.crop_and_resize(
        t["input"], t["boxes"], t["indices"], size, box_grad=box_grad, **options
    )


def mmcv_max(t, size, **options):
    return roi_ops.roi_align(t["input"], t["boxes"], size, mode="max", **options)


def detectron2_rotated(t, size, **options):
    return roi_ops.roi_align_rotated(t["input"], t["boxes"], size, **options)


def detectron2_paste(t, **options):
    return roi_ops.paste_masks(t["masks"], t["boxes"], **options)


def faster_rcnn_align(t, size, spatial_scale):
    return faster_rcnn.RoIAlign(*size, spatial_scale)(t["input"], t["boxes"])


@pytest.mark.parametrize(
    "peer",
    [
        old_package,
        tensorflow_crop,
        mmcv_max,
        detectron2_rotated,
        detectron2_paste,
        faster_rcnn_align,
    ],
)
def test_recorded_outputs_and_gradients(backend, peer):
    archive = np.load(DATA / f"{peer.__name__}.npz")
    for case, options in enumerate(json.loads(str(archive["cases"]))):
        keys = [key for key in archive if key.startswith(f"{case}/")]
        t = {key.split("/")[1]: torch.from_numpy(archive[key]).to(backend.device) for key in keys}
        if options.get("method") == "nearest":
            t.pop("grad_boxes", None)
        leaves = {
            name: t[name].requires_grad_() for name in ("input", "boxes") if f"grad_{name}" in t
        }
        output = peer(t, **options)
        if output.dtype == torch.bool:
            assert torch.equal(output, t["output"])
        else:
            assert_matches(output, t["output"])
        if leaves:
            output.backward(t["grad_output"])
        for name, leaf in leaves.items():
            assert_matches(leaf.grad, t[f"grad_{name}"])
