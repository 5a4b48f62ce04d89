"""Arguments that come from tensors: an export follows them, or says that it cannot."""

import io

import numpy as np
import pytest
import torch

import roi_align
import roi_ops

from ..catalog import with_indices
from ..helpers import assert_matches, import_onnxruntime

# Some of these models do pass constants.
pytestmark = pytest.mark.filterwarnings("ignore:torch.from_numpy results are registered")
by_tracing = pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no tracer")


def inputs(height, width, count):
    """A map, boxes with an index, and a tensor whose sizes the options come from."""
    corners = torch.rand(count, 4) * 4 + torch.tensor([0, 0, 4, 4])
    rois = with_indices(corners, torch.arange(count) % 2)
    return torch.rand(2, 4, 9, 11), rois, torch.zeros(height, width)


def quads(rois):
    return rois[:, [0, 1, 2, 3, 2, 3, 4, 1, 4]]


def matrices(rois):
    return roi_ops.affine_from_boxes(rois[:, 1:], 5)


def masks(x, rois):
    return x[rois[:, 0].long(), 0]


# Each takes the map, the boxes, and the height and width of the third input.
FOLLOWED = {
    "paste_masks": lambda x, r, h, w: roi_ops.paste_masks(masks(x, r), r[:, 1:], (h, w), None),
    "resized_crop": lambda x, r, h, w: roi_ops.resized_crop(x, r, (h, w), fit="center"),
    "resized_crop_3d": lambda x, r, h, w: roi_ops.resized_crop_3d(
        x, r[:, [1, 2, 0, 3, 4, 4]], (2, h, w), interpolation="nearest"
    ),
    "crop_quads": lambda x, r, h, w: roi_ops.CropQuads(h)(x, quads(r)),
    "crop_affine": lambda x, r, h, w: roi_ops.crop_affine(x[0], matrices(r), (h, w)),
    "affine_from_boxes": lambda x, r, h, w: roi_ops.affine_from_boxes(r[:, 1:], (h, w)),
    "fitted_boxes": lambda x, r, h, w: roi_ops.fitted_boxes(r[:, 1:], (h, w), "center").float(),
    "numbers in a list": lambda x, r, h, w: roi_ops.roi_align(x, [[0, 1.5, r[0, 1], w, h]], 2),
    "rows in a list": lambda x, r, h, w: roi_ops.resized_crop(x[0], [r[0, 1:], r[1, 1:]], 2),
    "rows of each image": lambda x, r, h, w: roi_ops.roi_pool(x, [[r[0, 1:]], [r[1, 1:]]], 2),
    "tables in a list": lambda x, r, h, w: roi_ops.resized_crop(
        [x[0], x[1]], [r[:1, 1:], r[1:, 1:]], 2, interpolation="nearest"
    ),
    "matrices in a list": lambda x, r, h, w: roi_ops.crop_affine(
        x, [matrices(r[1:]), matrices(r)], 2
    ),
    "constants beside a size": lambda x, r, h, w: roi_ops.resized_crop(
        x[0] * 0 + 9,
        np.array([[1, 2, 8, 7]]),
        (h, w),
        interpolation="nearest",
        dtype=torch.int32,
        fill=np.float32(1),
    ).float(),
    "indices in a list": lambda x, r, h, w: roi_ops.crop_and_resize(
        x, r[:2, 1:] / 9, [h % 2, 0], 2
    ),
}
CONSTANT_IN_ONNX = {
    "output_size": lambda x, r, h, w: roi_ops.roi_align(x, r, (h, w)),
    "spatial_scale": lambda x, r, h, w: roi_ops.roi_pool(x, r, 2, h / w),
    "sampling_ratio": lambda x, r, h, w: roi_ops.roi_align(x, r, 2, 1.0, h),
    "aligned": lambda x, r, h, w: roi_ops.roi_align(x, r, 2, aligned=h > w),
    "crop_size": lambda x, r, h, w: roi_ops.crop_and_resize(x, r[:, 1:] / 9, r[:, 0], (h, w)),
    "crop_height": lambda x, r, h, w: roi_align.RoIAlign(h, 2)(x, r[:, 1:], r[:, 0]),
    "extrapolation_value": lambda x, r, h, w: roi_ops.crop_and_resize(
        x, r[:, 1:], r[:, 0], 2, extrapolation_value=h
    ),
    "scales": lambda x, r, h, w: roi_ops.multiscale_roi_align([x], r, 2, [h / w]),
    "threshold": lambda x, r, h, w: roi_ops.paste_masks(masks(x, r), r[:, 1:], 9, h / 9).float(),
    "gamma": lambda x, r, h, w: roi_ops.deform_roi_pool(
        x, r, r[:, :2, None, None], 1, gamma=h / 50
    ),
    "fill": lambda x, r, h, w: roi_ops.crop_quads(x, quads(r * r), 2, fill=[h, w, 1, 2]),
    "mean": lambda x, r, h, w: roi_ops.crop_quads(x, quads(r), 2, mean=x.mean((0, 2, 3))),
    "margin": lambda x, r, h, w: roi_ops.affine_from_boxes(r[:, 1:], 2, margin=h / w),
}


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, rois, image):
        return self.function(x, rois, *image.shape)


def onnx_runner(model, example, dynamo=False):
    onnxruntime, names = import_onnxruntime(), ["x", "rois", "image"]
    if dynamo:
        free = torch.export.Dim.DYNAMIC
        shapes = {"x": None, "rois": {0: free}, "image": {0: free, 1: free}}
        program = torch.onnx.export(model.eval(), example, dynamic_shapes=shapes, dynamo=True)
        stored = program.model_proto.SerializeToString()
    else:
        file = io.BytesIO()
        options = {"input_names": names, "dynamic_axes": {"rois": [0], "image": [0, 1]}}
        torch.onnx.export(model, example, file, dynamo=False, opset_version=16, **options)
        stored = file.getvalue()
    session = onnxruntime.InferenceSession(stored)

    def run(*tensors):
        named = dict(zip(names, tensors))
        feed = {each.name: named[each.name].numpy() for each in session.get_inputs()}
        return torch.from_numpy(session.run(None, feed)[0])

    return run


@by_tracing
@pytest.mark.parametrize("name", FOLLOWED | CONSTANT_IN_ONNX)
def test_a_saved_trace_follows_every_argument(name):
    model, file = Model((FOLLOWED | CONSTANT_IN_ONNX)[name]), io.BytesIO()
    torch.jit.save(torch.jit.trace(model, inputs(3, 4, count=3)), file)
    trace, others = torch.jit.load(io.BytesIO(file.getvalue())), inputs(6, 5, count=4)
    assert_matches(trace(*others), model(*others))


@by_tracing
@pytest.mark.parametrize("name", FOLLOWED)
def test_onnx_follows(name):
    model, others = Model(FOLLOWED[name]), inputs(10, 17, count=4)
    assert_matches(onnx_runner(model, inputs(3, 4, count=3))(*others), model(*others))


@by_tracing
@pytest.mark.parametrize("name", CONSTANT_IN_ONNX)
def test_onnx_warns_of_a_constant_and_refuses_another_value(name):
    model, example = Model(CONSTANT_IN_ONNX[name]), inputs(3, 4, count=3)
    import_onnxruntime()
    with pytest.warns(UserWarning, match=f"{name} of .* comes from a tensor, but ONNX needs a"):
        run = onnx_runner(model, example)
    assert_matches(run(*example), model(*example))
    with pytest.raises(Exception, match="out of data bounds"):
        run(*inputs(6, 5, count=3))


@pytest.mark.parametrize("name", ["paste_masks", "crop_quads", "output_size", "crop_size"])
def test_torch_export_follows_a_size(name):
    model, others = Model((FOLLOWED | CONSTANT_IN_ONNX)[name]), inputs(6, 5, count=3)
    height, width = (torch.export.Dim(each, max=99) for each in ("height", "width"))
    shapes = {"x": None, "rois": None, "image": {0: height, 1: width}}
    program = torch.export.export(model, inputs(3, 4, count=3), dynamic_shapes=shapes)
    assert_matches(program.module()(*others), model(*others))


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize("name", ["paste_masks", "crop_size"])
def test_the_dynamo_exporter_follows(name):
    model, others = Model((FOLLOWED | CONSTANT_IN_ONNX)[name]), inputs(6, 5, count=4)
    run = onnx_runner(model, inputs(3, 4, count=3), dynamo=True)
    assert_matches(run(*others), model(*others))


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize("name", ["output_size", "spatial_scale"])
def test_the_dynamo_exporter_refuses_what_it_cannot_follow(name):
    with pytest.raises(RuntimeError, match="Failed to export"):
        onnx_runner(Model(CONSTANT_IN_ONNX[name]), inputs(3, 4, count=3), dynamo=True)
