"""Takes the old package's arguments to roi_ops' ops."""

from torch import Tensor

from roi_ops._api import call, checks
from roi_ops._api.boxes import as_tensor
from roi_ops._api.tracing import traced_whole
from roi_ops._core.conventions import Convention
from roi_ops._core.options import Options


def _without_unit_dimensions(name: str, image: Tensor) -> Tensor:
    """The old kernels read only the first four sizes, and callers came to rely on it."""
    while checks.tensor(name, image).dim() > 4 and image.shape[-1] == 1:
        image = image.squeeze(-1)
    return image


def _as_table(boxes: Tensor) -> Tensor:
    boxes = as_tensor("boxes", boxes)
    if boxes.dim() == 3 and boxes.shape[1] == 1:
        return boxes.squeeze(1)
    return boxes.reshape(0, 4) if boxes.dim() == 1 and boxes.shape[0] == 0 else boxes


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
    size = [checks.side("crop_height", crop_height), checks.side("crop_width", crop_width)]
    fill = checks.number("extrapolation_value", extrapolation_value)
    boxes, name = _as_table(boxes), "CropAndResize"
    if convention != Convention.LEGACY_CROP:
        # The old RoIAlign saved boxes of its own, so callers may change theirs before backward.
        boxes, name = boxes.detach().clone(), "RoIAlign"
    options = Options(convention, size, [1.0, 1.0], fill=fill, name=name)
    return call.crops_of({"image": image}, boxes, options, ("box_ind", box_ind))


def image_gradient(grads: Tensor, boxes: Tensor, box_ind: Tensor, image: Tensor) -> Tensor:
    like = _without_unit_dimensions("grad_image", image)
    checks.feature_map("grads", grads, 2)
    options = Options(
        Convention.LEGACY_CROP, list(grads.shape[2:]), [1.0, 1.0], name="CropAndResize"
    )
    _, checked, _ = call.checked(
        {"grad_image": like}, _as_table(boxes), options, ("box_ind", box_ind)
    )
    return call.map_gradient(grads, like, checked, options).view(image.shape)
