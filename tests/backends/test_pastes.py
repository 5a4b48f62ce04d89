"""The pastes' values and gradients: against the formulas, Pillow and OpenCV, and by round trips."""

import itertools

import numpy as np
import pytest
import torch

import roi_ops
from benchmarks.launches import Launches, recording
from roi_ops._dispatch import paste_ops, paste_tiles

from .. import reference
from ..helpers import assert_matches, channels_last
from .test_photos import FILTERS, KINDS, photo
from .test_portable import WRITE_BACK_ON_MPS

# Overlapping; growing and shrinking; past two borders; around the image; within a pixel; outside.
BOXES = [
    [2.25, 1.5, 15.75, 9.125],
    [9, 4, 12, 8],
    [-6.5, 7.25, 8, 19],
    [6.25, 6.25, 6.75, 6.75],
    [30, 3, 41, 8],
]
VOLUME_BOXES = [[1.25, 0.5, 1, 7.5, 5, 3], [-2, 2, -1.5, 3, 4.25, 6]]
MATRICES = [
    [[0.61, 0.23, -2.073], [-0.19, 0.57, 1.134]],
    [[-1.73, 0.11, 25.312], [0.07, 1.91, -9.433]],
    [[0.11, -0.83, 6.174], [0.79, 0.13, -11.292]],
    [[1, 0, 50], [0, 1, 0]],
]
CASES = {
    "boxes": (roi_ops.paste_crops, BOXES, (13, 17), (5, 7)),
    "volume": (roi_ops.paste_crops_3d, VOLUME_BOXES, (5, 6, 8), (3, 4, 5)),
    "matrices": (roi_ops.paste_affine, MATRICES, (13, 17), (5, 7)),
}
every_paste = pytest.mark.parametrize("case", CASES)


def inputs_of(case, dtype=torch.float32, channels=2, device="cpu"):
    """The function, and an image, crops, boxes and an alpha for it."""
    function, boxes, sides, size = CASES[case]
    image, crops = torch.rand(channels, *sides) * 255, torch.rand(len(boxes), channels, *size) * 255
    alpha = torch.rand(len(boxes), 1, *size, dtype=torch.float64)
    return function, image.to(device, dtype), crops.to(device, dtype), boxes, alpha.to(device)


def with_gradients(function, *tensors):
    leaves = [each.detach().requires_grad_() for each in tensors]
    result = function(*leaves)
    weights = torch.arange(result.numel()).view(result.shape) % 7 - 3
    return result, *torch.autograd.grad(result, leaves, weights.to(result))


@pytest.mark.parametrize(
    ("case", "options"),
    [
        *(("boxes", {"interpolation": kind}) for kind in FILTERS),
        *(
            ("boxes", {"interpolation": kind, "antialias": False})
            for kind in ("bilinear", "lanczos")
        ),
        *(("volume", {"interpolation": kind}) for kind in ("bilinear", "nearest", "area")),
        *(("matrices", {"interpolation": kind}) for kind in KINDS),
        *(("matrices", {"interpolation": kind, "sampling_ratio": 3}) for kind in KINDS),
        ("boxes", {"clip": True}),
        ("boxes", {"fit": "corner", "interpolation": "nearest"}),
        ("boxes", {"clip": True, "fit": "center"}),
    ],
    ids=str,
)
def test_values_and_gradients_follow_the_formula(backend, case, options):
    paste, image, crops, boxes, alpha = inputs_of(case, torch.float64, device=backend.device)
    for given in (image, crops), (image, crops, alpha), (image, crops, alpha[0, 0]):

        def ours(image, crops, alpha=None):
            return paste(image, crops, boxes, alpha=alpha, **options)

        def formula(image, crops, alpha=None):
            return reference.pasted(image, crops, boxes, alpha, **options)

        expected = with_gradients(formula, *(each.cpu() for each in given))
        for got, wanted in zip(with_gradients(ours, *given), expected, strict=True):
            assert_matches(got, wanted)
        assert_matches(ours(*given), expected[0])


@every_paste
@pytest.mark.parametrize("channels", [1, 3, 9])
@pytest.mark.no_map_gradient
def test_small_tiles_in_any_layout_give_the_same_picture(backend, case, channels, monkeypatch):
    monkeypatch.setattr(paste_tiles, "_SMALL_TILE", 60 * channels)
    paste, image, crops, boxes, alpha = inputs_of(case, channels=channels, device=backend.device)
    for canvas, own in (image, alpha), (channels_last(image[None])[0], None), (image, None):
        result = paste(canvas, crops, boxes, alpha=own)
        assert result.stride() == canvas.stride()
        assert_matches(
            result,
            reference.pasted(image.cpu(), crops.cpu(), boxes, own if own is None else own.cpu()),
        )


@every_paste
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.uint16, torch.int32], ids=str)
@pytest.mark.python_side
def test_an_integer_image_is_rounded_and_saturated(backend, case, dtype):
    paste, image, crops, boxes, alpha = inputs_of(case, dtype)
    limits, boxes, alpha = torch.iinfo(dtype), boxes[:1], alpha[:1]
    for source in crops[:1], crops[:1].float() * 3 - 255:
        for own in None, alpha:
            result = paste(
                image.to(backend.device), source, boxes, alpha=own, interpolation="bicubic"
            )
            expected = reference.pasted(image, source, boxes, own, "bicubic")
            assert result.dtype == dtype
            assert (
                result.cpu().double() - expected.clamp(limits.min, limits.max)
            ).abs().max() < 0.75


@pytest.mark.parametrize("kind", [each for each in FILTERS if each != "area"])
@pytest.mark.no_map_gradient
def test_whole_pixels_equal_pillows(backend, kind):
    pictures = pytest.importorskip("PIL.Image")
    image, crops = photo(1).float(), torch.rand(4, 1, 21, 25) * 255
    boxes = [[3, 5, 46, 32], [10, 9, 17, 14], [-8, 30, 21, 49], [-70, -50, 31, 21]]
    expected = pictures.fromarray(image[0].numpy()).copy()
    for crop, (x1, y1, x2, y2) in zip(crops, boxes):
        size, resample = (x2 - x1, y2 - y1), pictures.Resampling[kind.upper()]
        expected.paste(pictures.fromarray(crop[0].numpy()).resize(size, resample), (x1, y1))
    result = roi_ops.paste_crops(image.to(backend.device), crops, boxes, interpolation=kind)
    assert_matches(result[0], torch.from_numpy(np.array(expected)))


@pytest.mark.no_map_gradient
def test_faces_are_within_a_level_of_opencvs(backend):
    cv2 = pytest.importorskip("cv2")
    if int(cv2.__version__.split(".")[0]) < 5:
        pytest.skip("before version 5, OpenCV rounds positions to 1/32 px")
    image, face, alpha = photo(), photo(sides=(20, 24)), torch.rand(20, 24)
    frame, matrix = image.permute(1, 2, 0).numpy(), np.array(MATRICES[0])
    back = {"M": matrix, "dsize": (53, 41), "flags": cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP}
    over = cv2.warpAffine((face * alpha).permute(1, 2, 0).numpy(), **back)
    expected = frame * (1 - cv2.warpAffine(alpha.numpy(), **back)[..., None]) + over
    result = roi_ops.paste_affine(image.to(backend.device), face[None], [matrix], alpha=alpha)
    assert np.abs(result.cpu().permute(1, 2, 0).numpy() - expected).max() < 0.51


@pytest.mark.parametrize("kind", FILTERS)
@pytest.mark.no_map_gradient
def test_a_round_trip_of_whole_pixels_changes_nothing(backend, kind):
    boxes, options = [[3, 5, 23, 22], [-4, 30, 16, 47]], {"interpolation": kind}
    for image in photo().to(backend.device), torch.randn(3, 41, 53, device=backend.device):
        crops = roi_ops.resized_crop(image, boxes, (17, 20), dtype=image.dtype, **options)
        assert torch.equal(roi_ops.paste_crops(image, crops, boxes, **options), image)
        if kind in KINDS:
            quarter_turn = [[[0, 1, -4], [-1, 0, 30]]]
            crops = roi_ops.crop_affine(image, quarter_turn, (17, 20), **options)
            assert torch.equal(roi_ops.paste_affine(image, crops, quarter_turn, **options), image)


@pytest.mark.no_map_gradient
def test_a_ramp_comes_back_unshifted(backend):
    ramp = (torch.arange(40.0) + 3 * torch.arange(30.0)[:, None]).to(backend.device)
    box, inner = [[5.3, 4.8, 31.9, 24.1]], (slice(8, 22), slice(8, 29))
    crops = roi_ops.resized_crop(ramp, box, 64)
    assert_matches(roi_ops.paste_crops(0 * ramp, crops, box, antialias=False)[inner], ramp[inner])
    matrices = roi_ops.affine_from_boxes(box, 64)
    crops = roi_ops.crop_affine(ramp, matrices, 64)
    assert_matches(roi_ops.paste_affine(0 * ramp, crops, matrices)[inner], ramp[inner])


@every_paste
@pytest.mark.no_map_gradient
def test_labels_keep_every_digit(backend, case):
    paste, image, crops, boxes, alpha = inputs_of(case, torch.int64, channels=1)
    for own in None, alpha > 0.5:
        expected = reference.pasted(image, crops, boxes, own, "nearest").long() - 2**62
        canvas = (image - 2**62).to(backend.device)
        result = paste(canvas, crops - 2**62, boxes, alpha=own, interpolation="nearest")
        assert torch.equal(result.cpu(), expected)


@every_paste
@pytest.mark.no_map_gradient
def test_a_nan_without_a_share_stays_out(backend, case):
    paste, image, crops, boxes, alpha = inputs_of(case, device=backend.device)
    assert torch.equal(paste(image, crops * torch.nan, boxes, alpha=alpha * 0), image)
    image, crops, boxes, ones = image * torch.nan, crops[:1], boxes[:1], torch.ones_like(alpha[:1])
    covered = reference.pasted(torch.zeros(image.shape), crops.cpu() * 0 + 1, boxes) > 1 - 1e-9
    assert covered.any()
    for own in None, ones, ones.bool():
        assert torch.equal(paste(image, crops, boxes, alpha=own).isfinite().cpu(), covered)


@pytest.mark.parametrize("kind", FILTERS)
@pytest.mark.no_map_gradient
def test_a_huge_box_shows_one_point_of_its_crop(backend, kind):
    image, crop = torch.zeros(1, 3, 4, device=backend.device), torch.full((1, 1, 3, 3), 5.0)
    for far in 1e4, 1e9, 1e30, 3e38:
        for box in [-far, -far, far, far], [0, 0, far, far], [-far, -far, 4, 3]:
            assert_matches(roi_ops.paste_crops(image, crop, [box], interpolation=kind), image + 5)
        if kind in KINDS:
            matrix = [[1 / far, 0, 1], [0, 1 / far, 1]]
            assert_matches(
                roi_ops.paste_affine(image, crop, [matrix], interpolation=kind), image + 5
            )


@pytest.mark.parametrize("fit", ["center", "corner"])
@pytest.mark.no_map_gradient
def test_a_paste_undoes_clip_and_fit(backend, fit):
    """The pictures have the sizes of the clipped boxes, so nothing is resampled."""
    frames = [
        torch.rand(3, 30, 40, device=backend.device),
        torch.rand(3, 20, 9, device=backend.device),
    ]
    boxes, options = [[[24, -8, 50, 5]], [[2, 4, 70, 90]]], {"clip": True, "fit": fit}
    crops = roi_ops.resized_crop(frames, boxes, 16, fill=torch.nan, **options)
    first, second = roi_ops.paste_crops([0 * each for each in frames], crops, boxes, **options)
    assert torch.equal(first[:, :5, 24:], frames[0][:, :5, 24:])
    assert torch.equal(second[:, 4:, 2:], frames[1][:, 4:, 2:])
    assert first.count_nonzero() == 3 * 5 * 16 and second.count_nonzero() == 3 * 16 * 7


@pytest.mark.no_map_gradient
def test_a_sampling_ratio_averages_a_crop_that_shrinks(backend):
    crop, image = torch.rand(1, 1, 40, 40), torch.zeros(1, 8, 8, device=backend.device)
    result = roi_ops.paste_affine(image, crop, [[5, 0, 2], [0, 5, 2]], sampling_ratio=5)
    assert_matches(result, torch.nn.functional.avg_pool2d(crop[0], 5))


@every_paste
@pytest.mark.no_map_gradient
def test_any_dtype_into_any_other(backend, case):
    paste, image, crops, boxes, alpha = inputs_of(case)
    halves = torch.float16, torch.bfloat16
    integers = torch.int8, torch.uint8, torch.int16, torch.uint16, torch.int32, torch.uint32
    dtypes = [*halves, torch.float32, torch.float64, *integers, torch.int64]
    image, crops, boxes, alpha = image // 4, crops[:1] // 4, boxes[:1], alpha[:1] > 0.3
    for own in None, alpha:
        expected = reference.pasted(image, crops, boxes, own, "nearest")
        for turn, (of_image, of_crops) in enumerate(itertools.product(dtypes, repeat=2)):
            given = image.to(of_image).to(backend.device), crops.to(of_crops), boxes
            of_alpha = own if own is None else own.to(dtypes[turn % 7])
            result = paste(*given, alpha=of_alpha, interpolation="nearest")
            assert result.dtype == of_image and torch.equal(result.cpu().double(), expected)
        mask = paste((image > 30).to(backend.device), crops > 30, boxes, alpha=own)
        expected = reference.pasted(image > 30, crops > 30, boxes, own)
        is_clear = (expected - 0.5).abs() > 1e-4
        assert torch.equal(mask.cpu()[is_clear], (expected > 0.5)[is_clear])


@pytest.mark.parametrize("dtype", [torch.int32, torch.uint32], ids=str)
@pytest.mark.no_map_gradient
def test_whole_pixels_keep_every_digit_under_any_filter(backend, dtype):
    values = torch.randint(2**30, 2**31, (1, 2, 5, 6))
    image, crops = torch.zeros(2, 5, 6, dtype=dtype).to(backend.device), values.to(dtype)
    for kind, alpha in itertools.product(KINDS, [None, torch.ones(5, 6)]):
        for paste, place in (
            (roi_ops.paste_crops, [0, 0, 6, 5]),
            (roi_ops.paste_affine, torch.eye(2, 3)),
        ):
            result = paste(image, crops, place, alpha=alpha, interpolation=kind)
            assert torch.equal(result.cpu().long(), values[0])


@pytest.mark.no_map_gradient
def test_many_boxes_on_a_long_list_keep_their_order(backend):
    images = [torch.rand(1, 5 + number % 7, 30 + number) for number in range(18)]
    corners, owners = torch.rand(300, 2) * torch.tensor([40, 6]), torch.arange(300) % 3 * 17 // 2
    boxes = torch.cat([corners - 2, corners + 5], 1)
    crops, alpha = torch.rand(300, 1, 3, 3), torch.rand(3, 3)
    table = torch.cat([owners[:, None], boxes], 1)
    results = roi_ops.paste_crops(
        [each.to(backend.device) for each in images], crops, table, alpha=alpha
    )
    for number, (image, result) in enumerate(zip(images, results, strict=True)):
        own = owners == number
        assert_matches(result, reference.pasted(image, crops[own], boxes[own], alpha))


@pytest.mark.no_map_gradient
def test_a_crop_that_shrinks_to_a_pixel_is_whole_there(backend):
    image, crop = (
        torch.full((1, 1, 2), torch.nan, device=backend.device),
        torch.rand(1, 1, 600, 700),
    )
    result = roi_ops.paste_crops(
        image, crop, [0, 0, 1, 1], alpha=torch.ones(600, 700), interpolation="area"
    )
    assert_matches(result[0, 0, 0], crop.double().mean())


@every_paste
@pytest.mark.backends("cuda-on-host")
@pytest.mark.python_side
def test_the_blocks_do_not_grow_with_the_crops(backend, case):
    paste, image, crops, boxes, _ = inputs_of(case)

    def blocks_for(copies):
        before = torch.ops._roi_ops_cuda_on_host.jobs_launched()
        paste(image, crops.tile(copies, *[1] * image.ndim), boxes * copies)
        return torch.ops._roi_ops_cuda_on_host.jobs_launched() - before

    assert blocks_for(1) == blocks_for(40) > 0


@every_paste
@pytest.mark.backends("portable")
def test_the_portable_form_only_copies_into_parts_of_a_tensor(backend, case, monkeypatch):
    launches = Launches()
    for name in "paste_in_tiles", "take_back_in_tiles":
        monkeypatch.setattr(paste_ops, name, recording(launches)(getattr(paste_ops, name)))
    paste, image, crops, boxes, alpha = inputs_of(case)
    with_gradients(lambda i, c, a: paste(i, c, boxes, alpha=a), image, crops, alpha.float())
    paste(image.byte(), crops.byte(), boxes, alpha=alpha.float())
    assert "copy_" in launches.writes_to_parts and launches.writes_to_parts <= WRITE_BACK_ON_MPS


@every_paste
@pytest.mark.backends("cuda")
@pytest.mark.no_map_gradient
def test_a_graph_replays_a_paste_with_other_boxes(backend, case):
    """A capture fails if anything waits for the GPU."""
    paste, image, crops, boxes, alpha = inputs_of(case, device=backend.device)
    boxes, graph = torch.tensor(boxes, device=backend.device), torch.cuda.CUDAGraph()
    paste(image, crops, boxes, alpha=alpha)
    with torch.cuda.graph(graph):
        result = paste(image, crops, boxes, alpha=alpha)
    boxes.copy_(boxes.flip(0))
    graph.replay()
    assert_matches(result, reference.pasted(*(e.cpu() for e in (image, crops, boxes, alpha))))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=str)
@pytest.mark.no_map_gradient
def test_wide_warps_in_any_layout_follow_the_formula(backend, kind, dtype):
    """Rows of several blocks, which begin before the crop and end beyond it."""
    matrix = [[[0.212, 0.312, -5.1175], [-0.088, 0.692, 7.2345]]]  # no sample lies on a tie
    for channels, layout in (3, channels_last), (5, torch.clone), (1, torch.clone):
        image = layout(torch.randint(256, (1, channels, 14, 150)).to(dtype))[0]
        crops, alpha = (
            layout(torch.randint(256, (1, channels, 12, 25)).to(dtype)),
            torch.rand(25, 12).T,
        )
        for own, ratio in (None, 1), (alpha, 1), (alpha, 2):
            options = {"interpolation": kind, "sampling_ratio": ratio}
            result = roi_ops.paste_affine(
                image.to(backend.device), crops, matrix, alpha=own, **options
            )
            expected = reference.pasted(image, crops, matrix, own, **options)
            if dtype == torch.uint8:
                assert (result.cpu() - expected.clamp(0, 255)).abs().max() < 0.51
            else:
                assert_matches(result, expected)


@every_paste
@pytest.mark.no_map_gradient
def test_wild_boxes_write_only_values_between_the_two(backend, case):
    paste, image, crops, boxes, alpha = inputs_of(case, device=backend.device)
    extremes = torch.tensor([0, 1e-30, 1e-4, 0.5, 1, 3, 7, 1e4, 1e9, 3e38])
    shape = torch.tensor(boxes).shape
    for turn in range(30):
        wild = extremes[torch.randint(10, shape)] * (torch.randint(3, shape).clamp(max=1) * 2 - 1)
        around = torch.full([side + 2 for side in image.shape], 7.0, device=backend.device)
        canvas = around[(slice(1, -1),) * image.ndim].fill_(1)
        options = {"interpolation": KINDS[turn % 3], "alpha": alpha if turn % 2 else None}
        paste(canvas, crops * 0 + 2, wild, inplace=True, **options)
        assert canvas.min() >= 1 - 1e-5 and canvas.max() <= 2 + 1e-5, wild
        assert (around == 7).sum() == around.numel() - canvas.numel()
