"""What the pastes take and refuse, and how they meet autograd, compile and export."""

import importlib.util
import io
from functools import partial

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import roi_ops
from roi_ops._geometry.tiles import tiles_of_matrix

from .. import reference
from ..backends.test_pastes import every_paste, inputs_of, with_gradients
from ..helpers import assert_matches, channels_last


def arrays_of(image):
    """Plain, with the channels backwards, flipped, byte-swapped, and in Fortran's order."""
    hwc = image.permute(1, 2, 0).numpy()
    yield hwc.copy()
    yield hwc[..., ::-1].copy()[..., ::-1]
    yield hwc[::-1].copy()[::-1]
    yield hwc.astype(hwc.dtype.newbyteorder())
    yield hwc.copy("F")


@pytest.mark.parametrize("case", ["boxes", "matrices"])
@pytest.mark.parametrize("inplace", [False, True])
def test_an_array_stays_one(case, inplace):
    paste, image, crops, boxes, _ = inputs_of(case, channels=3)
    for array in arrays_of(image):
        result = paste(array, crops.requires_grad_(), boxes, inplace=inplace)
        assert (result is array) == inplace and result.dtype == array.dtype
        assert np.array_equal(array, image.permute(1, 2, 0)) != inplace
        got = torch.from_numpy(result.astype(np.float32)).permute(2, 0, 1)
        assert_matches(got, reference.pasted(image, crops, boxes))


def test_batches_and_lists():
    _, image, crops, boxes, _ = inputs_of("boxes")
    table = torch.cat([torch.tensor([[1], [0], [1], [-1], [0]]), torch.tensor(boxes)], 1)
    expected = [reference.pasted(image, crops[n], table[n, 1:]) for n in ([1, 4], [0, 2])]
    assert_matches(
        roi_ops.paste_crops(torch.stack([image] * 2), crops, table), torch.stack(expected)
    )
    first, second = roi_ops.paste_crops(
        [image, image[:, :9].permute(1, 2, 0).numpy()], crops, table
    )
    assert_matches(first, expected[0])
    assert_matches(torch.from_numpy(second).permute(2, 0, 1), expected[1][:, :9])
    untouched, last = roi_ops.paste_crops([image] * 2, crops[[0, 2]], [None, table[[0, 2], 1:]])
    assert torch.equal(untouched, image) and untouched is not image
    assert_matches(last, expected[1])


def test_a_side_longer_than_any_crops():
    result = roi_ops.paste_crops(
        torch.zeros(1, 70_000), torch.tensor([[[[0.0, 1]]]]), [[0, 0, 70_000, 1]]
    )
    assert_matches(result[0], ((torch.arange(70_000) + 0.5) / 35_000 - 0.5).clamp(0, 1))


def test_what_covers_nothing_pastes_nothing_and_gets_a_gradient_of_zeros():
    nan, inf, image = torch.nan, torch.inf, torch.rand(2, 9, 9)
    boxes = [[5, 5, 2, 8], [3, 3, 3, 8], [1, 1, nan, 8], [-inf, 1, 8, 8], [1.6, 1, 2.4, 8]]
    matrices = [[[1, 2, 0], [2, 4, 0]], [[0.1, 0.7, 0], [0.3, 2.1, 0]], [[1, 0, nan], [0, 1, 0]]]
    cases = (
        (roi_ops.paste_crops, boxes),
        (roi_ops.paste_affine, matrices),
        (roi_ops.paste_crops, []),
    )
    for paste, given in cases:
        crops, alpha = (torch.rand(len(given), n, 3, 3, requires_grad=True) for n in (2, 1))
        result = paste(image, crops, given, alpha=alpha)
        assert torch.equal(result, image)
        assert not any(each.any() for each in torch.autograd.grad(result.sum(), [crops, alpha]))
    assert roi_ops.paste_crops(image[:0], torch.ones(1, 0, 2, 2), [[0, 0, 5, 5]]).shape == (0, 9, 9)


def test_crops_that_are_views_of_the_image_can_swap_places():
    image = torch.arange(4.0).view(1, 4)
    roi_ops.paste_crops(image, image.view(2, 1, 1, 2), [[2, 0, 4, 1], [0, 0, 2, 1]], inplace=True)
    assert image.tolist() == [[2, 3, 0, 1]]
    array = np.arange(4.0).reshape(1, 4)
    crops = torch.from_numpy(array).view(2, 1, 1, 2)
    roi_ops.paste_crops(array[:, ::-1], crops, [[0, 0, 2, 1], [2, 0, 4, 1]], inplace=True)
    assert array[:, ::-1].tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"boxes": [[0, 0, 0, 4, 4], [1, 0, 0, 4, 4]]}, IndexError, "box 1 has index 1, but"),
        ({"boxes": [[0, 0, 0, 4, 4], [0.5, 0, 0, 4, 4]]}, ValueError, "box 1 has index 0.5"),
        ({"crops": torch.ones(3, 2, 3, 3)}, ValueError, "crops has 3 entries, expected 2"),
        ({"crops": torch.ones(2, 1, 3, 3)}, ValueError, r"expected \[K, 2, h, w\]"),
        ({"crops": torch.ones(2, 2, 0, 3)}, ValueError, "expected sides from 1"),
        ({"crops": np.ones((2, 2, 3, 3))}, ValueError, r"expected \[K, h, w, 2\], as an array"),
        ({"crops": [1, 2]}, TypeError, "crops is a list, expected a tensor or a numpy array"),
        ({"crops": torch.ones(2, 2, 3, 3).long()}, ValueError, r'"nearest", or call \.float'),
        ({"alpha": torch.ones(4, 3, 3)}, ValueError, r"\[2, 1, 3, 3\] or \[2, 3, 3\], or \[3, 3"),
        ({"alpha": torch.full((3, 3), 255)}, ValueError, "divide a mask of bytes by 255"),
        ({"alpha": torch.full((3, 3), torch.nan)}, ValueError, "alpha is from nan"),
        ({"interpolation": "box"}, ValueError, "interpolation is 'box'"),
        ({"inplace": "yes"}, ValueError, "inplace is 'yes'"),
    ],
)
def test_a_call_that_raises_has_written_nothing(changes, error, message):
    image = torch.zeros(1, 2, 5, 5)
    arguments = {"crops": torch.ones(2, 2, 3, 3), "boxes": [[0, 0, 0, 4, 4]] * 2, "inplace": True}
    with pytest.raises(error, match=message):
        roi_ops.paste_crops(image, **arguments | changes)
    assert not image.any()


def test_images_that_cannot_be_written_to():
    read_only = np.zeros((5, 5), np.float32)
    read_only.flags.writeable = False
    with torch.inference_mode():
        for_inference = torch.zeros(5, 5)
    crops, boxes = torch.ones(2, 1, 3, 3), [[[0, 0, 4, 4]]] * 2
    for image, error, message in [
        (read_only, ValueError, r"image\[1\] is read-only"),
        (torch.zeros(()).expand(5, 5), ValueError, r"image\[1\] is expanded"),
        (torch.zeros(5, 5, requires_grad=True), RuntimeError, "leaf Variable"),
        (for_inference, RuntimeError, "inference tensor"),
    ]:
        first = torch.zeros(5, 5)
        with pytest.raises(error, match=message):
            roi_ops.paste_crops([first, image], crops, boxes, inplace=True)
        assert not first.any() and not image.any()
        assert roi_ops.paste_crops([first, image], crops, boxes)[1].sum() == 16
    with pytest.raises(TypeError, match="is a PIL image"):
        roi_ops.paste_crops(pytest.importorskip("PIL.Image").new("L", (5, 5)), crops[:1], boxes[0])


def test_a_thin_slanted_crop_costs_its_own_area():
    matrix = [0.5, 0.5, 0, -0.5, 0.5, 2]  # along the diagonal
    tiles = tiles_of_matrix(matrix, (4000, 4000), budget=2**16, crop_sides=(4, 4000), reach=1)
    areas = [(y.stop - y.start) * (x.stop - x.start) for (y, x), _ in tiles]
    assert 4000 * 8 < sum(areas) < 4000 * 50


@every_paste
@pytest.mark.parametrize("inplace", [False, True])
def test_gradcheck(case, inplace):
    paste, image, crops, boxes, alpha = inputs_of(case, torch.float64)
    alpha = alpha.clamp(0.001, 0.999)  # at the ends, a difference would reach past a kink
    leaves = [each.requires_grad_() for each in (image / 255, crops / 255, alpha)]

    def function(image, crops, alpha):
        return paste(image * 1, crops, boxes, alpha=alpha, inplace=inplace)

    assert torch.autograd.gradcheck(function, leaves, check_forward_ad=True, fast_mode=True)
    squared = lambda image, crops: function(image, crops, alpha.detach()) ** 2  # noqa: E731
    assert torch.autograd.gradgradcheck(squared, leaves[:2], fast_mode=True)
    *_, to_alpha = torch.autograd.grad(function(*leaves).sum(), leaves, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        to_alpha.sum().backward()


@every_paste
@pytest.mark.parametrize("way", ["autograd", "func"])
@pytest.mark.parametrize("kind", ["bilinear", "bicubic"])
def test_a_hard_alpha_has_the_slopes_from_in_between(case, way, kind):
    if way == "func" and torch.__version__ < "2.10":
        pytest.skip("it cannot list torch.func's tensors")
    paste, image, crops, boxes, alpha = inputs_of(case, torch.float64)
    for hard in alpha * 0, alpha * 0 + 1, alpha.round():

        def gradients(function):
            def total(image, crops, alpha):
                return function(image, crops, boxes, alpha=alpha, interpolation=kind).square().sum()

            if way == "func":
                return torch.func.grad(total, (0, 1, 2))(image, crops, hard)
            leaves = [each.clone().requires_grad_() for each in (image, crops, hard)]
            return torch.autograd.grad(total(*leaves), leaves)

        got, expected = gradients(paste), gradients(reference.pasted)
        assert expected[2].any()
        for pair in zip(got, expected):
            assert_matches(*pair)


@every_paste
def test_under_a_checkpoint(case):
    paste, image, crops, boxes, alpha = inputs_of(case, torch.float64)

    def checkpointed(image, crops, alpha):
        return checkpoint(paste, image, crops, boxes, alpha=alpha, use_reentrant=False)

    expected = with_gradients(lambda i, c, a: reference.pasted(i, c, boxes, a), image, crops, alpha)
    for pair in zip(with_gradients(checkpointed, image, crops, alpha), expected):
        assert_matches(*pair)


@every_paste
@pytest.mark.parametrize("in_dims", [(0, 0, 0), (None, 0, None), (None, None, 0)], ids=str)
@pytest.mark.skipif(torch.__version__ < "2.10", reason="it cannot list torch.func's tensors")
def test_vmap(case, in_dims):
    paste, image, crops, boxes, alpha = inputs_of(case)
    first = image, crops, alpha
    second = [each if dim is None else each.flip(-1) for each, dim in zip(first, in_dims)]
    given = [a if dim is None else torch.stack([a, b]) for a, b, dim in zip(first, second, in_dims)]
    results = torch.vmap(lambda i, c, a: paste(i, c, boxes, alpha=a), in_dims)(*given)
    for result, (image, crops, alpha) in zip(results, (first, second), strict=True):
        assert_matches(result, reference.pasted(image, crops, boxes, alpha))


def test_a_tensor_in_a_list_with_an_array_gives_the_crops_their_gradient():
    crops, box = torch.rand(2, 1, 2, 2, requires_grad=True), [[0, 0, 2, 2]]
    images = [torch.zeros(3, 3), np.zeros((3, 3), np.float32)[::-1]]
    tensor, array = roi_ops.paste_crops(images, crops, [box, box])
    assert np.array_equal(array[:2, :2], crops[1, 0].detach())
    assert torch.autograd.grad(tensor.sum(), crops)[0].flatten().tolist() == [1] * 4 + [0] * 4


def test_crops_may_be_an_array_and_alpha_may_lack_its_channel():
    _, image, crops, boxes, alpha = inputs_of("boxes", channels=3)
    expected, array = reference.pasted(image, crops, boxes, alpha), crops.movedim(1, 3).numpy()
    for given in array, array[..., ::-1].copy()[..., ::-1], array[::-1].copy()[::-1]:
        assert_matches(roi_ops.paste_crops(image, given, boxes, alpha=alpha[:, 0]), expected)
    assert_matches(
        roi_ops.paste_crops(image, crops[:1], boxes[0]), reference.pasted(image, crops, boxes[:1])
    )


@pytest.mark.skipif(torch.__version__ < "2.10", reason="it cannot list torch.func's tensors")
def test_torch_func():
    paste, image, crops, boxes, alpha = inputs_of("boxes", torch.float64)
    got, expected = (
        torch.func.grad(lambda c, a: each(image, c, boxes, alpha=a).square().sum(), (0, 1))(
            crops, alpha
        )
        for each in (paste, reference.pasted)
    )
    for pair in zip(got, expected):
        assert_matches(*pair)


def test_autograd_notices_a_paste_into_a_tensor_that_it_kept():
    image, weight = torch.ones(5, 5), torch.ones((), requires_grad=True)
    product = (image * weight).sum()
    roi_ops.paste_crops(image, torch.zeros(1, 1, 2, 2), [[0, 0, 2, 2]], inplace=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


class Pasting(torch.nn.Module):
    def __init__(self, paste, inplace=False):
        super().__init__()
        self.paste, self.inplace = paste, inplace

    def forward(self, image, crops, boxes, alpha):
        canvas = image + 1
        result = self.paste(canvas, crops, boxes, alpha=alpha, inplace=self.inplace)
        return (canvas if self.inplace else result) * 2


def exported(model, example, **options):
    count = {0: torch.export.Dim("count")}
    program = torch.export.export(
        model, example, dynamic_shapes=(None, count, count, count), **options
    )
    file = io.BytesIO()
    # torch decomposes `copy_` into an op without a derivative.
    torch.export.save(program if model.inplace else program.run_decompositions(), file)
    file.seek(0)
    return torch.export.load(file).module()


RECORDERS = {
    "compile": lambda model, _: torch.compile(model, backend="aot_eager", fullgraph=True),
    "dynamic": lambda model, _: torch.compile(
        model, backend="aot_eager", fullgraph=True, dynamic=True
    ),
    "fx": lambda model, _: torch.fx.symbolic_trace(model),
    "make_fx": lambda model, example: make_fx(model)(*example),
    "pre_dispatch": lambda model, example: make_fx(model, pre_dispatch=True)(*example),
    "export": partial(exported, strict=False),
    "strict export": partial(exported, strict=True),
    "trace": lambda model, example: torch.jit.trace(model, example),
}


@pytest.mark.parametrize(
    ("case", "inplace"),
    [
        ("boxes", False),
        ("matrices", True),
        pytest.param("volume", False, marks=pytest.mark.thorough),
    ],
)
@pytest.mark.parametrize("way", RECORDERS)
def test_a_recorded_paste_follows_its_boxes(case, inplace, way):
    if way == "trace" and not hasattr(torch.jit, "trace"):
        pytest.skip("this torch has no tracer")
    if torch.__version__ < "2.10" and (way == "strict export" or (way == "export" and inplace)):
        pytest.skip("its strict export fixes the count, and its `copy_` has no derivative")
    torch.compiler.reset()
    paste, image, crops, boxes, alpha = inputs_of(case, torch.float64)
    boxes = torch.tensor(boxes, dtype=torch.float64)
    model = RECORDERS[way](Pasting(paste, inplace), (image, crops, boxes, alpha))
    chosen = [1, 0, 1] if "export" in way else list(range(len(boxes)))
    given, moved = (image, crops[chosen], alpha[chosen]), boxes[chosen] * 1.125
    got = with_gradients(lambda i, c, a: model(i, c, moved, a), *given)
    expected = with_gradients(lambda i, c, a: reference.pasted(i + 1, c, moved, a) * 2, *given)
    for pair in zip(got, expected, strict=True):
        assert_matches(*pair)
    with pytest.raises(RuntimeError if way == "trace" else ValueError, match="alpha is from"):
        model(image, crops, boxes, alpha * 255)


@pytest.mark.skipif(torch.__version__ < "2.10", reason="it cannot list torch.func's tensors")
def test_torch_func_within_a_compiled_function():
    paste, image, crops, boxes, alpha = inputs_of("boxes", torch.float64)
    both = torch.stack([crops, crops.flip(-1)])

    def gradient_of(function):
        return torch.func.grad(lambda c: function(image, c, boxes, alpha=alpha).square().sum())

    got = torch.compile(torch.vmap(gradient_of(paste)), backend="aot_eager")(both)
    assert_matches(got, torch.stack([gradient_of(reference.pasted)(each) for each in both]))


@pytest.mark.slow
@pytest.mark.thorough
def test_inductor_pastes_into_a_list_of_inputs():
    _, image, crops, boxes, _ = inputs_of("boxes")
    images = [image.clone(), channels_last(image[None])[0, :, :9]]
    tables, options = torch.tensor(boxes).split(3), {"clip": True, "fit": "center"}
    expected = [
        reference.pasted(each, own, table, **options)
        for each, own, table in zip(images, crops.split(3), tables)
    ]
    compiled = torch.compile(roi_ops.paste_crops, fullgraph=True)
    compiled(images, crops, list(tables), inplace=True, **options)
    for pair in zip(images, expected):
        assert_matches(*pair)


def test_what_cannot_hold_a_paste_names_it():
    paste, image, crops, boxes, alpha = inputs_of("boxes")
    example, frame = (image, crops, torch.tensor(boxes), alpha), image[0].numpy()
    attempts = [lambda: make_fx(lambda crops: paste(frame, crops, boxes))(crops[:, :1])]
    if hasattr(torch.jit, "script"):
        attempts.append(lambda: torch.jit.script(paste))
    if importlib.util.find_spec("onnxscript"):
        attempts.append(lambda: torch.onnx.export(Pasting(paste).eval(), example, dynamo=True))
    for attempt in attempts:
        with pytest.raises(Exception, match=r"roi_ops: .*paste_crops"):
            attempt()


def test_a_meta_image_gives_one():
    paste, image, crops, boxes, alpha = inputs_of("boxes", device="meta")
    result = paste(image, crops, boxes, alpha=alpha)
    assert result.is_meta and result.shape == image.shape


def test_labels_take_no_mean_of_samples():
    labels, matrix = torch.ones(1, 1, 2, 2, dtype=torch.int64), torch.eye(2, 3)
    with pytest.raises(ValueError, match="sampling_ratio=1"):
        roi_ops.paste_affine(labels[0], labels, matrix, interpolation="nearest", sampling_ratio=2)
