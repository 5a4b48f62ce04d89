"""A whole Mask R-CNN, before and after replace_torchvision_ops."""

import copy
from argparse import Namespace
from functools import partial

import torch
import torchvision
from torch import Tensor, nn

import roi_ops

from . import markdown, measure, workloads
from .reports import check, remaining

SIDE = 512


def _training_step(
    model: nn.Module, images: list[Tensor], targets: list[dict[str, Tensor]]
) -> Tensor:
    torch.manual_seed(0)
    model.train().zero_grad()
    loss = sum(model(images, targets).values())
    loss.backward()
    return loss.detach()


@torch.no_grad()
def _inference(model: nn.Module, images: list[Tensor]) -> Tensor:
    return model.eval()(images)[0]["scores"]


def models(options: Namespace) -> None:
    torch.manual_seed(0)
    before = torchvision.models.detection.maskrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, min_size=SIDE, max_size=SIDE, box_score_thresh=0.0
    ).to(options.device)
    with torch.device(options.device):
        images = [workloads.drawn(torch.rand, 3, SIDE, SIDE)]
        boxes = workloads.random_rois(8, (32, 300), 1, (SIDE, SIDE))[:, 1:]
        masks = workloads.drawn(torch.randint, 0, 2, (8, SIDE, SIDE), dtype=torch.uint8)
        targets = [{"boxes": boxes, "labels": torch.ones(8, dtype=torch.int64), "masks": masks}]
    after = roi_ops.replace_torchvision_ops(copy.deepcopy(before))
    markdown.header(f"Mask R-CNN R50-FPN, one {SIDE} px image", "before ms", "after ms", "speed-up")
    rows = {
        "training step": partial(_training_step, images=images, targets=targets),
        "inference": partial(_inference, images=images),
    }
    for name, run in remaining(rows.items(), options):
        after.load_state_dict(before.state_dict())  # training moves the batch norms' statistics
        check(name, [run(after)], [run(before)])
        ms = measure.median_ms(
            {"before": partial(run, before), "after": partial(run, after)},
            options.rounds,
            options.device,
        )
        markdown.row(name, ms["before"], ms["after"], f"{ms['before'] / ms['after']:.2f}x")
