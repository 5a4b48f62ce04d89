"""The CUDA engine's table of taps: batches of boxes, long runs of taps, and lists of images."""

import pytest
import torch

import roi_ops

from ... import reference
from ...catalog import some_ops
from ...helpers import assert_matches, assert_matches_reference, channels_last, with_gradient

pytestmark = pytest.mark.backends("cuda-on-host", "cuda")


@some_ops("align", "resized", "pool", "align_max")
def test_boxes_in_several_batches(backend, op):
    """Any box on so long a map could need megabytes of taps, so three fill a table."""
    if backend.emulated and "deterministic" in backend.name and op.name != "align":
        pytest.skip("each of the long map's windows takes its time on the host")
    short, boxes, indices = op.inputs(1, 7, (3, 11), device=backend.device)
    boxes[:, 2] = boxes[:, 2].clamp(max=5)
    boxes[:, 0] = boxes[:, 0].clamp(max=4)
    indices[:] = 0

    def on_a_long_map(x, boxes, **options):
        return op(torch.nn.functional.pad(x[:1], (0, 200_000)), boxes, indices, **options)

    got = with_gradient(lambda x: on_a_long_map(x, boxes), short)
    expected = with_gradient(lambda x: op.reference(x, boxes, indices), short)
    assert_matches(got[0], expected[0])
    assert_matches(got[1], expected[1])
    if op.box_grad:  # beside the same boxes in one batch
        slopes = with_gradient(lambda b: on_a_long_map(short, b, box_grad=True), boxes)[1]
        at_once = with_gradient(lambda b: op(short, b, indices, box_grad=True), boxes)[1]
        assert_matches(slopes, at_once)


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("interpolation", ["bilinear", "lanczos", "area"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.int16], ids=str)
@pytest.mark.parametrize(("channels", "width"), [(1, 900), (3, 900), (3, 901), (4, 900), (6, 900)])
def test_photos_whose_lines_take_several_rounds(backend, interpolation, dtype, channels, width):
    """Rows of whole words and others, and taps that fit shared memory and others."""
    image = torch.randint(256, (1, channels, 23, width)).to(backend.device, dtype)
    boxes = torch.tensor([[-30.5, -2, 880.2, 25], [13, 3, 230, 20], [601, 1, width, 9]])
    options = {"interpolation": interpolation, "fill": 7}
    expected = torch.stack([reference.photo(image[0].cpu(), e, (5, 37), **options) for e in boxes])
    for form in image, channels_last(image):
        assert_matches(roi_ops.resized_crop(form[0], boxes, (5, 37), **options), expected)


@some_ops("resized_3d", "align_3d")
def test_a_volume_that_shrinks_on_every_axis(backend, op):
    x, boxes, indices = op.inputs(1, 2, (14, 20, 300), device=backend.device)
    assert_matches_reference(op, x, boxes, indices, (2, 5, 6))


@pytest.mark.backends("cuda-on-host")
@pytest.mark.python_side
def test_the_blocks_for_a_list_follow_its_length(backend):
    def blocks_for(count):
        images = [torch.full((3, 4, 4 + number % 3), float(number)) for number in range(count)]
        before = torch.ops._roi_ops_cuda_on_host.jobs_launched()
        crops = roi_ops.resized_crop(images, [[[0, 0, 4, 4]]] * count, 2)
        assert_matches(crops[:, 0, 0, 0], torch.arange(count))
        return torch.ops._roi_ops_cuda_on_host.jobs_launched() - before

    # One to upload its image, one for its row of the table, and one for its only tile.
    assert blocks_for(400) - blocks_for(200) == 3 * 200
