"""Takes the old package's arguments to roi_ops' ops."""

from torch import Tensor

from roi_ops._api import checks
from roi_ops._api.boxes import as_tensor
from roi_ops._api.call import checked, crops_of, map_gradient
from roi_ops._api.tracing import traced_whole
from roi_ops._core.conventions import Convention
from roi_ops._core.options import Options


def _without_unit_dimensions(name: str, image: Tensor) -> Tensor:
    """The old kernels read only the first four sizes, and callers came to rely on it."""
    image = checks.tensor(name, image)
    while image.dim() > 4 and image.shape[-1] == 1:
        image = image.squeeze(-1)
    return image


def _as_table(boxes: Tensor) -> Tensor:
    boxes = as_tensor("boxes", boxes)
    return boxes.squeeze(1) if boxes.dim() == 3 and boxes.shape[1] == 1 else boxes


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
    options = Options(name=name, convention=convention, size=size, scales=[1.0, 1.0], fill=fill)
    return crops_of(
        checked({"image": image}, boxes, options, indices=box_ind, indices_name="box_ind")
    )


def image_gradient(grads: Tensor, boxes: Tensor, box_ind: Tensor, image: Tensor) -> Tensor:
    like = _without_unit_dimensions("grad_image", image)
    checks.feature_map("grads", grads, dims=2)  # before its shape serves as the size
    options = Options(
        name="CropAndResize",
        convention=Convention.LEGACY_CROP,
        size=list(grads.shape[2:]),
        scales=[1.0, 1.0],
    )
    forward = checked(
        {"grad_image": like}, _as_table(boxes), options, indices=box_ind, indices_name="box_ind"
    )
    return map_gradient(forward, grads).view(image.shape)
