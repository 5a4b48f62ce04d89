"""Takes the old package's arguments to roi_ops' ops."""

from torch import Tensor

from roi_ops import _checks, _ops
from roi_ops._options import Boxes, Convention, Options
from roi_ops._tracing import traced_whole


def _without_unit_dimensions(name: str, image: Tensor) -> Tensor:
    """The old kernels read only the first four sizes, and callers came to rely on it."""
    while _checks.tensor(name, image).dim() > 4 and image.shape[-1] == 1:
        image = image.squeeze(-1)
    _checks.feature_map(name, image, 2)
    return image


def _checked_boxes(boxes: Tensor, box_ind: Tensor, image: Tensor) -> Boxes:
    if _checks.tensor("boxes", boxes).dim() == 3 and boxes.shape[1] == 1:
        boxes = boxes.squeeze(1)
    elif boxes.dim() == 1 and boxes.shape[0] == 0:
        boxes = boxes.reshape(0, 4)
    checked = _checks.indexed_boxes(boxes, "box_ind", box_ind, image)
    _checks.not_empty("image", image, checked)
    return checked


@traced_whole
def crop(
    image: Tensor,
    boxes: Tensor,
    box_ind: Tensor,
    crop_height: int,
    crop_width: int,
    extrapolation_value: float = 0,
    convention: int = Convention.LEGACY_CROP,
) -> Tensor:
    image = _without_unit_dimensions("image", image)
    size = [_checks.side("crop_height", crop_height), _checks.side("crop_width", crop_width)]
    fill = _checks.number("extrapolation_value", extrapolation_value)
    checked = _checked_boxes(boxes, box_ind, image)
    if convention != Convention.LEGACY_CROP:
        # The old RoIAlign saved boxes of its own, so callers may change theirs before backward.
        checked = Boxes(checked.coordinates.detach().clone(), checked.indices)
    return _ops.sample([image], checked, Options(convention, size, [1.0, 1.0], fill=fill))[0]


def image_gradient(grads: Tensor, boxes: Tensor, box_ind: Tensor, image: Tensor) -> Tensor:
    like = _without_unit_dimensions("grad_image", image)
    _checks.feature_map("grads", grads, 2)
    checked = _checked_boxes(boxes, box_ind, like)
    _checks.same_count("grads", grads.shape[0], checked.coordinates.shape[0])
    if grads.shape[1] != like.shape[1]:
        raise _checks.wrong_shape("grads", grads, f"the {like.shape[1]} channels of grad_image")
    # Not `describing`, which reads strides: torch 2.4 cannot compile that inside a backward.
    options = Options(
        Convention.LEGACY_CROP,
        list(grads.shape[2:]),
        [1.0, 1.0],
        map_shapes=list(like.shape),
        maps_channels_last=[0],
    )
    (gradient,) = _ops.spread([grads.to(like.dtype)], checked, options)
    return gradient.view(image.shape)
