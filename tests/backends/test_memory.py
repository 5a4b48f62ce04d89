"""Memory beyond inputs and outputs, from the high-water mark of a process of its own."""

import platform

import pytest
import torch

import roi_ops

from ..catalog import BY_NAME, some_ops
from ..memory import MB, extra_bytes, in_own_process, resident

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        platform.libc_ver()[0] != "glibc", reason="reads /proc and trims glibc's heap"
    ),
]


@some_ops("crop", "align", "pool", "precise", "rotated_ratio_2", "resized_cubic", "quad")
@pytest.mark.parametrize(
    ("channels", "sides"),
    [
        pytest.param(1, (4200, 4200), marks=pytest.mark.thorough),
        pytest.param(16, (1100, 1100), marks=pytest.mark.thorough),
        (8, (16, 150_000)),
    ],
)
@in_own_process
def test_scratch_does_not_grow_with_the_map(op, channels, sides, cpu_kernels):
    x = torch.ones(1, channels, *sides, dtype=torch.bfloat16, requires_grad=True)
    corners = torch.tensor([[0.0, 0, sides[1], sides[0]], [5, 5, sides[1] / 2, sides[0] / 2]])
    inputs = op.boxes_from(corners, sides), torch.zeros(2), (16, 40)
    assert extra_bytes(lambda: op(x, *inputs)) < 64 * MB
    assert extra_bytes(lambda: torch.autograd.grad(op(x, *inputs).sum(), x)[0]) < 64 * MB


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.bool, torch.bfloat16, torch.int16, torch.uint16], ids=str
)
@pytest.mark.backends("cpu", "portable")
@in_own_process
def test_no_float_copy_of_the_map(backend, dtype):
    x = torch.ones(2, 4, 4000, 4000, dtype=dtype)
    rois = torch.tensor([[1.0, 0, 0, 3999, 3999]])
    with torch.autocast("cpu"):
        assert extra_bytes(lambda: roi_ops.roi_align(x, rois, 7, 1, 2)) < 64 * MB
        assert extra_bytes(lambda: roi_ops.crop_masks(x[:, 0], rois[:, 1:] / 9, [1], 7)) < 64 * MB


@some_ops("resized", "quad")
@in_own_process
def test_no_float_copy_of_a_photo_or_its_crops(cpu_kernels, op):
    photo = torch.ones(1, 4000, 6000, 3, dtype=torch.uint8).permute(0, 3, 1, 2)
    boxes = op.boxes_from(torch.tensor([[0.0, 0, 6000, 4000]] * 2), photo.shape)
    assert extra_bytes(lambda: op(photo, boxes, torch.zeros(2), 1500, dtype=torch.uint8)) < 16 * MB


@pytest.mark.backends("cpu", "portable")
@in_own_process
def test_nearest_makes_no_copy_of_a_map_of_labels(backend):
    labels = torch.ones(1, 6000, 6000, dtype=torch.int32)
    for dtype in torch.int64, torch.uint8, None:
        crop = roi_ops.ResizedCrop(64, interpolation="nearest", dtype=dtype, fill=255)
        assert extra_bytes(lambda: crop(labels, [[900, 900, 964, 964]])) < 8 * MB


@in_own_process
def test_a_list_of_frames_is_normalised_in_no_more_than_its_result(cpu_kernels):
    frames = [torch.ones(2160, 3840, 3, dtype=torch.uint8).numpy()[..., ::-1] for _ in range(2)]
    options = {"mean": 0.5, "fill": 114, "fit": "center"}
    boxes, quads = (
        [[[-9, -9, 3840, 2160]] * 8] * 2,
        [[[0, 0, 3840, 9, 3840, 2160, 0, 2160]] * 8] * 2,
    )
    assert extra_bytes(lambda: roi_ops.resized_crop(frames, boxes, 640, **options)) < 2 * MB
    assert extra_bytes(lambda: roi_ops.crop_quads(frames, quads, 640, **options)) < 2 * MB


@in_own_process
def test_a_volumes_taps_do_not_grow_with_its_slices_times_its_rows(cpu_kernels):
    x = torch.ones(1, 1, 2048, 2048, 1, requires_grad=True)
    box = torch.tensor([[0.0, 0, 0, 0, 1, 2048, 2048]], requires_grad=True)
    for size in 1, (256, 256, 1):
        crops = roi_ops.roi_align_3d(x, box, size, box_grad=True)
        assert extra_bytes(lambda: roi_ops.roi_align_3d(x, box, size)) < 8 * MB
        assert extra_bytes(lambda: torch.autograd.grad(crops.sum(), (x, box))[0]) < 40 * MB


@in_own_process
def test_no_float32_gradient_of_half_masks(cpu_kernels):
    masks = torch.ones(60, 800, 800, dtype=torch.float16, requires_grad=True)
    total = roi_ops.crop_masks(masks, [[0, 0, 700, 700]], [3], 28).sum()
    assert extra_bytes(lambda: torch.autograd.grad(total, masks)[0]) < 40 * MB


@in_own_process
def test_paste_needs_nothing_beyond_its_output(cpu_kernels):
    masks, boxes = torch.rand(3, 28, 28), torch.tensor([[0.0, 0, 8000, 4000]] * 3)
    assert extra_bytes(lambda: roi_ops.paste_masks(masks, boxes, (4000, 8000))) < 8 * MB


@pytest.mark.backends("portable")
@in_own_process
def test_portable_back_end_works_in_bounded_pieces(backend):
    op = BY_NAME["align"]
    x, boxes, indices = op.inputs(32, 200, (150, 150))  # 90 MB for each temporary, if done at once
    x.requires_grad_()
    assert extra_bytes(lambda: torch.autograd.grad(op(x, boxes, indices).sum(), x)[0]) < 128 * MB


@pytest.mark.thorough
@pytest.mark.backends("portable")
@some_ops("align", "pool", "rotated")
@in_own_process
def test_portable_back_end_keeps_its_stated_bound(backend, op):
    # A large map, large crops, many channels, and many boxes.
    for case in (1, 2900, 1, 1), (3, 700, 4, 400), (300, 200, 4, 7), (2, 12, 50_000, 2):
        channels, side, count, size = case
        x, boxes, indices = op.inputs(channels, count, (side, side))
        inputs = x.requires_grad_(), boxes, indices, (size, size)
        crops = op(*inputs)
        cotangent = torch.ones_like(crops)
        assert extra_bytes(lambda: op(*inputs)) < 200 * MB, case
        assert extra_bytes(lambda: torch.autograd.grad(crops, x, cotangent)[0]) < 200 * MB, case


@pytest.mark.thorough
@in_own_process
def test_memory_is_flat_over_100_000_calls():
    x, rois = torch.ones(1, 8, 9, 9), torch.tensor([[0.0, 1, 1, 7, 7]])
    leaf = x.clone().requires_grad_()

    def call(count):
        for i in range(count):
            if i % 10:
                roi_ops.roi_align(x, rois, 3)
            else:
                roi_ops.multiscale_roi_align(
                    [leaf], rois, 3, [1.0], levels=rois[:, 0]
                ).sum().backward()

    call(2000)
    before = resident()
    call(100_000)
    assert resident() - before < 1 * MB  # a leak of one smallest allocation a call is 3 MB


@pytest.mark.backends("cpu", "portable")
@pytest.mark.parametrize("side", [100, pytest.param(1e6, marks=pytest.mark.thorough)])
@in_own_process
def test_a_paste_in_place_allocates_nothing_of_the_images_size(backend, side):
    image, crops = torch.ones(3, 6000, 6000, dtype=torch.uint8), torch.zeros(1, 3, 32, 32)
    box, alpha = [[-1.0, -1, side, side]], torch.ones(32, 32)

    def paste():
        return roi_ops.paste_crops(image, crops, box, alpha=alpha, inplace=True)[:0]

    assert extra_bytes(paste) < image.nbytes / 2
    assert not image[:, 10:90, 10:90].any()
