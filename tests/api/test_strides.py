"""The strides that MultiScaleRoIAlign infers, against the true ones and torchvision's."""

import math

import pytest
import torch

from roi_ops._arguments.strides import infer_scales

from ..helpers import import_torchvision

SCALES = [1 / 4, 1 / 8, 1 / 16, 1 / 32]


def inferred_strides(image, sides):
    maps = [torch.empty(1, 1, side, side, device="meta") for side in sides]
    return [1 / scale for scale in infer_scales(maps, [(image, image)])]


def test_scales_are_inferred_for_padded_and_rounded_maps():
    strides = [4, 8, 16, 32]
    for image in range(34, 1400):
        padded = math.ceil(image / 32) * 32
        assert inferred_strides(image, [padded // each for each in strides]) == strides
        assert inferred_strides(image, [image // each for each in strides]) == strides
        assert inferred_strides(image, [math.ceil(image / each) for each in strides]) == strides


@pytest.mark.parametrize(
    ("image", "sides", "strides"),
    [
        (600, [37], [16]),
        (224, [6], [32]),
        (299, [35, 17, 8], [8, 16, 32]),
        (256, [8, 64], [32, 4]),
        (100, [200], [0.5]),
        (256, [61, 28], [4, 8]),
    ],
)
def test_scales_are_inferred_for_unusual_backbones(image, sides, strides):
    assert inferred_strides(image, sides) == strides


@pytest.mark.parametrize("image", [(128, 1024), (1024, 128)])
def test_scales_are_inferred_for_oblong_images(image):
    maps = [torch.empty(1, 1, *(int(side * s) for side in image), device="meta") for s in SCALES]
    assert infer_scales(maps, [image]) == SCALES


def unpadded(side, kernel, stages):
    """After so many convolutions without padding, each followed by a 2x2 pool."""
    for _ in range(stages):
        side = (side - kernel + 1) // 2
    return side


@pytest.mark.parametrize("image", [(64, 96), (48, 48), (80, 80), (76, 76)], ids=str)
def test_small_images_through_unpadded_convolutions(image):
    feature_map = torch.empty(1, 1, *(unpadded(side, 5, 2) for side in image))
    assert infer_scales([feature_map], [image]) == [1 / 4]


@pytest.mark.parametrize("kernel", [3, 5, 7])
@pytest.mark.parametrize("stages", [1, 2, 3, 4])
def test_a_lone_map_gets_torchvisions_stride_unless_padding_explains_it(kernel, stages):
    theirs = import_torchvision().ops.poolers._infer_scale
    for height in range(16, 400):
        for image in (height, height), (height, height * 3 // 2):
            sides = [unpadded(side, kernel, stages) for side in image]
            if min(sides) < 1:
                continue
            feature_map = torch.empty(1, 1, *sides, device="meta")
            (scale,) = infer_scales([feature_map], [image])
            multiples = 2, 4, 8, 16, 32, 1 / scale
            padded = [[math.ceil(side / m) * m * scale for side in image] for m in multiples]
            assert scale == theirs(feature_map, image) or sides in padded, image


@pytest.mark.parametrize("multiple", [32, 64])
def test_padded_pyramids_of_oblong_images(multiple):
    for height in range(34, 400):
        for image in (height, height + 45), (height + 300, height):
            sides = [math.ceil(side / multiple) * multiple for side in image]
            maps = [torch.empty(1, 1, *(int(n * s) for n in sides), device="meta") for s in SCALES]
            assert infer_scales(maps, [image]) == SCALES, image
