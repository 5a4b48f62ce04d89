import pytest
import torch

import roi_ops

from ..catalog import with_indices
from ..helpers import assert_matches, assert_same_function, channels_last, import_torchvision

SCALES = [1 / 4, 1 / 8, 1 / 16, 1 / 32]


def pyramid(side, device="cpu", channels=5):
    return {
        str(i): torch.randn(2, channels, int(side * s), int(side * s), device=device)
        for i, s in enumerate(SCALES)
    }


def spread_boxes(side):
    """Of every level, and some exactly between two."""
    sides = torch.tensor([8.0, 60, 111, 112, 200, 224, 300, 448, 500])[:, None]
    corners = (torch.rand(9, 2) * (side - sides)).round()
    return list(torch.cat([corners, corners + sides], 1).split([4, 5]))


def level_markers(count, device="cpu"):
    return [torch.full((1, 1, 600, 600), float(i), device=device) for i in range(count)]


def test_outputs_and_gradients_equal_torchvisions(backend):
    features, boxes = pyramid(512), spread_boxes(512)
    modules = [
        source.MultiScaleRoIAlign(list(features), 3, 2)
        for source in (roi_ops, import_torchvision().ops)
    ]

    def run(module, flat):
        parts = flat.split([each.numel() for each in features.values()])
        maps = {name: part.view(each.shape) for (name, each), part in zip(features.items(), parts)}
        maps["1"] = channels_last(maps["1"])
        return module(maps, boxes, [(512, 512), (500, 400)])

    flat = torch.cat([each.flatten() for each in features.values()]).to(backend.device)
    assert_same_function(lambda x: run(modules[0], x), lambda x: run(modules[1], x), flat)


def oblong_boxes(count):
    sides = (torch.rand(count, 2) * 6.2).exp() + 4  # of any aspect, up to 500
    corners = torch.rand(count, 2) * (512 - sides).clamp(min=0)
    return list(torch.cat([corners, corners + sides], 1).chunk(2))


@pytest.mark.parametrize("canonical", [{}, {"canonical_scale": 90, "canonical_level": 3}], ids=str)
@pytest.mark.parametrize("shapes", [[(200, 250), (512, 500)], [(512, 100), (90, 512)]], ids=str)
@pytest.mark.no_map_gradient
def test_oblong_boxes_and_unlike_images_equal_torchvisions(backend, canonical, shapes):
    features, boxes = pyramid(512, channels=2), oblong_boxes(60)
    ours, theirs = (
        source.MultiScaleRoIAlign(list(features), (2, 3), 3, **canonical)
        for source in (roi_ops, import_torchvision().ops)
    )
    on_device = {name: each.to(backend.device) for name, each in features.items()}
    assert_matches(ours(on_device, boxes, shapes), theirs(features, boxes, shapes))


@pytest.mark.parametrize(("ratio", "aligned"), [(1, True), (3, False), (-1, True)])
@pytest.mark.no_map_gradient
def test_aligned_and_sampling_ratio_reach_every_level(backend, ratio, aligned):
    peer, maps = import_torchvision().ops, list(pyramid(512, channels=2).values())
    boxes = oblong_boxes(40)
    levels = peer.poolers.LevelMapper(2, 5)(boxes)
    on_each = [peer.roi_align(x, boxes, 2, s, ratio, aligned) for x, s in zip(maps, SCALES)]
    maps = [each.to(backend.device) for each in maps]
    crops = roi_ops.multiscale_roi_align(maps, boxes, 2, SCALES, ratio, aligned)
    assert_matches(crops, torch.stack(on_each)[levels, torch.arange(40)])


@pytest.mark.no_map_gradient
def test_whole_pixel_boxes_around_each_boundary_get_torchvisions_level(backend):
    sides = torch.cat([torch.arange(-3.0, 4) + edge for edge in (112, 224, 448)])
    boxes = torch.nn.functional.pad(torch.cartesian_prod(sides, sides), (2, 0))
    crops = roi_ops.multiscale_roi_align(level_markers(4, backend.device), [boxes], 1, SCALES, 1)
    expected = import_torchvision().ops.poolers.LevelMapper(2, 5)([boxes])
    assert torch.equal(crops.flatten().cpu().round().long(), expected)


def test_a_level_without_boxes_gets_a_zero_gradient(backend):
    maps = [each.requires_grad_() for each in pyramid(64, backend.device).values()]
    for rois in (torch.tensor([[1.0, 2, 2, 30, 30]]), torch.zeros(0, 5)):
        gradients = torch.autograd.grad(
            roi_ops.multiscale_roi_align(maps, rois, 2, SCALES).sum(), maps
        )
        assert [bool(each.any()) for each in gradients] == [len(rois) > 0, False, False, False]


def test_nothing_is_remembered_between_calls():
    module = roi_ops.MultiScaleRoIAlign(["0", "1", "2", "3"], 3, 2)
    before = dict(vars(module))
    for side, shrink in ((512, 1), (1024, 2)):
        features, boxes = pyramid(side // shrink), spread_boxes(side)
        fresh = import_torchvision().ops.MultiScaleRoIAlign(["0", "1", "2", "3"], 3, 2)
        assert_matches(
            module(features, boxes, [(side, side)] * 2), fresh(features, boxes, [(side, side)] * 2)
        )
    assert vars(module) == before


@pytest.mark.parametrize(
    ("scales", "expected"),
    [
        ([1 / 4, 1 / 8, 1 / 16, 1 / 32], [0, 0, 1, 2, 3, 3]),
        ([1 / 4, 1 / 32], [0, 0, 0, 1, 1, 1]),
        ([1 / 4, 1 / 16], [0, 0, 0, 1, 1, 1]),
        ([1 / 16, 1 / 4, 1 / 4], [1, 1, 1, 0, 0, 0]),
        ([1 / 5, 1 / 7], [0, 0, 1, 1, 1, 1]),
        ([1 / 32, 1 / 16, 1 / 8], [2, 2, 2, 1, 0, 0]),
    ],
)
@pytest.mark.no_map_gradient
def test_a_box_goes_to_the_nearest_level_present(backend, scales, expected):
    sides = torch.tensor([0.0, 56, 112, 224, 448, 896])[:, None]
    boxes = torch.cat([sides * 0, sides * 0, sides, sides], 1)
    boxes = torch.cat([boxes, torch.tensor([[900.0, 0, 0, 900]])])  # reversed: to the finest
    maps = level_markers(len(scales), backend.device)
    crops = roi_ops.multiscale_roi_align(maps, [boxes], 1, scales)
    assert crops.flatten().tolist() == [*expected, expected[0]]


@pytest.mark.no_map_gradient
def test_levels_given_by_the_caller(backend):
    maps, rois = level_markers(3, backend.device), with_indices(torch.ones(3, 4), torch.zeros(3))
    crops = roi_ops.multiscale_roi_align(maps, rois, 1, SCALES[:3], levels=torch.tensor([2, 0, 1]))
    assert crops.flatten().tolist() == [2, 0, 1]
    if backend.device == "cpu":
        error = (
            (RuntimeError, "assert")
            if backend.emulated
            else (IndexError, "box 1 has level 3, but there are 3")
        )
        with pytest.raises(error[0], match=error[1]):
            roi_ops.multiscale_roi_align(maps, rois, 1, SCALES[:3], levels=torch.tensor([2, 3, 1]))


def test_levels_of_different_dtypes_follow_the_first():
    maps = level_markers(2)
    crops = roi_ops.multiscale_roi_align(
        [maps[0].bfloat16(), maps[1]], torch.tensor([[0.0, 0, 0, 200, 200]]), 1, SCALES[:2]
    )
    assert (crops.dtype, crops.item()) == (torch.bfloat16, 1)


def test_each_levels_gradient_has_its_own_layout(backend):
    maps = list(pyramid(64, backend.device).values())
    maps[1] = channels_last(maps[1])
    crops = roi_ops.multiscale_roi_align(
        [each.requires_grad_() for each in maps], torch.tensor([[1.0, 2, 2, 30, 30]]), 2, SCALES
    )
    gradients = torch.autograd.grad(crops.sum(), maps)
    assert [each.stride() for each in gradients] == [each.stride() for each in maps]


def test_a_bad_index_is_not_blamed_on_the_level():
    rois, levels = torch.tensor([[4.0, 0, 0, 1, 1]]), torch.tensor([1])
    with pytest.raises(IndexError, match="box 0 has index 4, but the batch size is 1"):
        roi_ops.multiscale_roi_align(level_markers(2), rois, 1, SCALES[:2], levels=levels)


def test_module_scales_follow_their_names():
    features, boxes = pyramid(512), spread_boxes(512)
    module = roi_ops.MultiScaleRoIAlign(["2", "0"], 3, 2, scales=[1 / 16, 1 / 4], aligned=True)
    expected = roi_ops.multiscale_roi_align(
        [features["0"], features["2"]], boxes, 3, [1 / 4, 1 / 16], aligned=True
    )
    assert torch.equal(module(features, boxes), expected)


def test_unknown_feature_name_raises():
    with pytest.raises(ValueError, match=r"featmap_names has \['p5'\], expected names among \['0'"):
        roi_ops.MultiScaleRoIAlign(["0", "p5"], 3, 2)(pyramid(64), [], [(64, 64)])
