"""Takes the old package's arguments to roi_ops' ops."""

from torch import Tensor

from roi_ops._arguments import checks
from roi_ops._arguments.boxes import as_tensor
from roi_ops._arguments.call import checked_apart
from roi_ops._arguments.options import remembered
from roi_ops._core.call import Call
from roi_ops._core.conventions import Convention
from roi_ops._core.errors import are_known
from roi_ops._core.options import Options
from roi_ops._dispatch.ops import map_gradient
from roi_ops._dispatch.routes import routed
from roi_ops._export.tracing import traced_whole


@remembered
def _options(
    crop_height: int, crop_width: int, extrapolation_value: float, convention: int
) -> Options:
    is_align = convention in (Convention.LEGACY_ALIGN_CENTRES, Convention.LEGACY_ALIGN_CORNERS)
    return Options(
        name="RoIAlign" if is_align else "CropAndResize",
        convention=convention if is_align else Convention.CROP,
        size=(checks.side("crop_height", crop_height), checks.side("crop_width", crop_width)),
        scales=(1.0, 1.0),
        extrapolation_value=checks.number("extrapolation_value", extrapolation_value),
    )


def _checked(
    image: Tensor, boxes: Tensor, box_ind: Tensor, options: Options, name: str = "image"
) -> Call:
    """The old kernels read only an image's first four sizes, and only as many indices as there are
    boxes. Callers came to rely on both."""
    image, boxes = checks.tensor(name, image), as_tensor("boxes", boxes)
    while image.ndim > 4 and image.shape[-1] == 1:
        image = image.squeeze(-1)
    if boxes.ndim == 3 and boxes.shape[1] == 1:
        boxes = boxes.squeeze(1)
    box_ind = as_tensor("box_ind", box_ind)
    if boxes.ndim and box_ind.ndim:
        count, index_count = boxes.shape[0], box_ind.shape[0]
        if not are_known(count, index_count) or index_count > count:
            box_ind = box_ind[:count]
    return checked_apart(name, image, boxes, options, indices=box_ind, indices_name="box_ind")


@traced_whole
def crop(
    image: Tensor,
    boxes: Tensor,
    box_ind: Tensor,
    crop_height: int,
    crop_width: int,
    extrapolation_value: float = 0,
    convention: int = Convention.CROP,
) -> Tensor:
    """The scripts and pickled fx graphs of every release name this function."""
    options = _options(crop_height, crop_width, extrapolation_value, convention)
    if options.convention != Convention.CROP:
        # The old RoIAlign saved boxes of its own, so callers may change theirs before backward.
        boxes = as_tensor("boxes", boxes).detach().clone()
    return routed(_checked, image, boxes, box_ind, options)


def image_gradient(grads: Tensor, boxes: Tensor, box_ind: Tensor, image: Tensor) -> Tensor:
    checks.feature_map("grads", grads, dims=2)  # before its shape serves as the size
    options = Options(
        name="CropAndResize",
        convention=Convention.CROP,
        size=tuple(grads.shape[2:]),
        scales=(1.0, 1.0),
    )
    call = _checked(image, boxes, box_ind, options, name="grad_image")
    return map_gradient(call, grads).view(image.shape)
