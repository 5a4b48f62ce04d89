"""MONAI's MetaTensor, torchvision's tv_tensors and Parameters, in place of plain tensors."""

import pytest
import torch

import roi_ops

from ..catalog import BY_NAME, every_op, with_indices
from ..helpers import assert_matches, import_torchvision, with_gradient
from ..programs import PROGRAMS


def meta_tensor(tensor):
    """As a DataLoader collates it: with an affine for each entry, which indexing takes apart."""
    data = pytest.importorskip("monai.data", reason="MONAI is not installed")
    return data.list_data_collate([data.MetaTensor(each, meta={"name": "a"}) for each in tensor])


def tv_tensor(tensor):
    import_torchvision()
    from torchvision import tv_tensors

    return tensor.detach().as_subclass(tv_tensors.Image)


def parameter(tensor):
    return torch.nn.Parameter(tensor, requires_grad=False)


every_subclass = pytest.mark.parametrize("wrap", [meta_tensor, tv_tensor, parameter])


@every_op
@pytest.mark.backends("cpu", "portable", "cuda")
def test_values_and_gradients_are_those_of_plain_tensors(backend, op):
    x, boxes, indices = op.inputs(device=backend.device)
    cotangent = torch.randn_like(op(x, boxes, indices))
    expected, expected_gradient = with_gradient(
        lambda x: op.reference(x, boxes, indices), x.cpu(), cotangent
    )
    for wrap in tv_tensor, parameter, meta_tensor:
        leaf = wrap(x).requires_grad_()
        crops = op(leaf, wrap(boxes), wrap(indices))
        assert type(crops) is torch.Tensor
        crops.backward(wrap(cotangent))
        assert_matches(crops, expected)
        assert_matches(leaf.grad, expected_gradient)


@every_subclass
def test_the_other_arguments_that_are_tensors(wrap):
    x, boxes, indices = BY_NAME["align"].inputs()
    rois, offsets = with_indices(boxes, indices), torch.randn(5, 2, 2, 2)
    calls = [
        lambda w: roi_ops.crop_masks(w(x[:, 0]), w(boxes), w(indices), 3),
        lambda w: roi_ops.paste_masks(w(x[indices, :1]), w(boxes), (9, 9)),
        lambda w: roi_ops.deform_roi_pool(w(x), w(rois), w(offsets), 2),
        lambda w: roi_ops.roi_align(w(x), [w(boxes), w(boxes)], w(torch.tensor([2, 3]))),
        lambda w: roi_ops.resized_crop([w(x[0]), w(x[1])], w(rois), 2, fill=w(x[0, :, 0, 0])),
        lambda w: roi_ops.resized_crop(w(x[0].byte()), w(boxes), 2, mean=0.5),
        lambda w: roi_ops.crop_affine(w(x[0]), w(roi_ops.affine_from_boxes(boxes, 2)), 2),
        lambda w: roi_ops.affine_from_boxes(w(boxes), 2),
        lambda w: roi_ops.fitted_boxes(w(boxes), 9, "center"),
    ]
    for call in calls:
        result = call(wrap)
        assert type(result) is torch.Tensor and torch.equal(result, call(torch.clone))


@every_subclass
def test_boxes_get_their_gradient(wrap):
    op = BY_NAME["crop"]
    x, boxes, indices = op.inputs()
    leaves = wrap(boxes).requires_grad_(), boxes.clone().requires_grad_()
    for each in leaves:
        op(x, each, indices, box_grad=True).sum().backward()
    assert_matches(leaves[0].grad, leaves[1].grad)


def test_a_gradient_takes_no_metadata_from_that_of_the_crops():
    op = BY_NAME["align"]
    x, boxes, indices = op.inputs()
    crops = op(x.requires_grad_(), boxes, indices)
    (gradient,) = torch.autograd.grad(crops, x, meta_tensor(torch.ones_like(crops)))
    assert getattr(gradient, "meta", {}).get("name") is None


@pytest.mark.slow
def test_an_exported_and_a_compiled_program():
    op, program = BY_NAME["align_3d"], PROGRAMS["align_3d"]
    x, *rest = op.inputs()
    stored = torch.export.export(program, (x, *rest)).module()
    for each in stored, torch.compile(program, backend="aot_eager"):
        assert_matches(each(meta_tensor(x), *rest), op.reference(x, *rest))


def test_a_pyramid_in_place_of_torchvisions():
    theirs = import_torchvision().ops.MultiScaleRoIAlign(["0", "1"], 3, 2)
    features = {
        "0": meta_tensor(torch.randn(2, 4, 32, 32)),
        "1": meta_tensor(torch.randn(2, 4, 16, 16)),
    }
    inputs = features, [torch.tensor([[3.0, 4, 40, 50], [0, 0, 256, 250]])] * 2, [(256, 256)] * 2
    expected = theirs(*inputs)
    assert_matches(roi_ops.replace_torchvision_ops(theirs)(*inputs), expected)
