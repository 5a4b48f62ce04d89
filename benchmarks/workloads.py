"""The workloads: inputs, our call, and the peers' calls."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
import torchvision
from torch import Tensor
from torch.nn import functional

import roi_ops

from . import peers

Call = Callable[..., Tensor]  # of the maps


@dataclass
class Workload:
    maps: list[Tensor]
    ours: Call
    peers: dict[str, Call | None] = field(default_factory=dict)
    differentiable: bool = True
    with_box_grad: Callable[..., tuple[Tensor, Tensor]] | None = None  # crops, and their boxes
    reads_like: Call | None = None  # a linear op on the same pixels, where ours is not one
    tolerance: float | None = None  # of the largest value, where the peers round in their own way
    mismatch: float = 0.0  # the share of elements in which the peers may differ

    @property
    def torch_peer(self) -> Call | None:
        """torchvision, or `grid_sample` where torchvision lacks the op."""
        return self.peers.get("torchvision") or self.peers.get("grid_sample")


def drawn(draw: Callable[..., Tensor], *arguments: object, **options: object) -> Tensor:
    """From the CPU's generator onto the default device, so that every device gets the same work."""
    return torch.as_tensor(draw(*arguments, **options, device="cpu"))


def _uniform(count: int, low: float, high: float, device: str) -> Tensor:
    return torch.empty(count, 1, device=device).uniform_(low, high)


def random_rois(
    count: int, sides: tuple[float, float], batch: int, image: Sequence[float]
) -> Tensor:
    """Sides and aspects are log-uniform. Boxes lie inside the image, evenly over the batch."""
    extent, dims = torch.tensor(image[::-1]), len(image)
    side = drawn(_uniform, count, *map(math.log, sides))
    aspect = drawn(_uniform, count, -math.log(2), math.log(2)) / 2
    size = torch.minimum((side + aspect * torch.tensor([1.0, -1, 0][:dims])).exp(), extent)
    low = drawn(torch.rand, count, dims) * (extent - size)
    indices = torch.arange(count) * batch // count
    return torch.cat([indices[:, None], low, low + size], 1)


def _inputs(
    shape: Sequence[int], count: int, sides: tuple[float, float], scale: float
) -> tuple[Tensor, Tensor]:
    return drawn(torch.randn, *shape), random_rois(
        count, sides, shape[0], [side / scale for side in shape[2:]]
    )


def _with_box_grad(
    function: Callable[..., Tensor], boxes: Tensor
) -> Callable[..., tuple[Tensor, Tensor]]:
    leaf = boxes.clone().requires_grad_()
    return lambda x: (function(x, leaf, box_grad=True), leaf)


def align(
    shape: Sequence[int],
    count: int,
    sides: tuple[float, float],
    side: int,
    scale: float,
    ratio: int,
) -> Workload:
    x, rois = _inputs(shape, count, sides, scale)
    options = {
        "output_size": side,
        "spatial_scale": scale,
        "sampling_ratio": ratio,
        "aligned": True,
    }
    return Workload(
        [x],
        lambda x: roi_ops.roi_align(x, rois, **options),
        {
            "torchvision": lambda x: torchvision.ops.roi_align(x, rois.to(x.dtype), **options),
            "onnxruntime": peers.onnxruntime_align(rois, side, scale, ratio) if x.is_cpu else None,
        },
        with_box_grad=_with_box_grad(partial(roi_ops.roi_align, **options), rois),
    )


def crop(shape: Sequence[int], count: int, sides: tuple[float, float], side: int) -> Workload:
    last = [length - 1 for length in shape[2:]]
    rois = random_rois(count, sides, shape[0], last)
    boxes, indices = rois[:, [2, 1, 4, 3]] / torch.tensor(last * 2), rois[:, 0].int()
    ours = partial(roi_ops.crop_and_resize, box_indices=indices, crop_size=side)
    converted = peers.crop_as_rois(rois, side)
    return Workload(
        [drawn(torch.randn, *shape)],
        lambda x: ours(x, boxes),
        {
            "torchvision": lambda x: torchvision.ops.roi_align(
                x, converted.to(x.dtype), side, 1.0, 1, True
            ),
            "grid_sample": lambda x: peers.grid_sample_crop(x, rois, side),
        },
        with_box_grad=_with_box_grad(ours, boxes),
    )


def fpn(shape: Sequence[int]) -> Workload:
    batch, channels, *image = shape
    maps = [
        drawn(torch.randn, batch, channels, *(math.ceil(side / 2**k) for side in image))
        for k in range(2, 6)
    ]
    boxes = list(random_rois(1024, (16, 600), batch, image)[:, 1:].chunk(batch))

    ours = roi_ops.MultiScaleRoIAlign(list("0123"), 7, 2)
    theirs = torchvision.ops.MultiScaleRoIAlign(list("0123"), 7, 2)

    def call(module: torch.nn.Module, maps: Sequence[Tensor], boxes: list[Tensor]) -> Tensor:
        return module(dict(zip("0123", maps)), boxes, [tuple(image)] * batch)

    def peer(*maps: Tensor) -> Tensor:
        # torchvision refuses boxes of another dtype than the maps'.
        return call(theirs, maps, [each.to(maps[0].dtype) for each in boxes])

    return Workload(maps, lambda *maps: call(ours, maps, boxes), {"torchvision": peer})


def pooling(name: str, shape: Sequence[int]) -> Workload:
    x, rois = _inputs(shape, 300, (32, 500), 1 / 16)
    return Workload(
        [x],
        lambda x: getattr(roi_ops, name)(x, rois, 7, 1 / 16),
        {"torchvision": lambda x: getattr(torchvision.ops, name)(x, rois.to(x.dtype), 7, 1 / 16)},
        reads_like=(lambda x: roi_ops.roi_align(x, rois, 7, 1 / 16))
        if name == "roi_pool"
        else None,
        # torchvision's ps_roi_pool backward clips at another row than its forward.
        mismatch=0.1 if name == "ps_roi_pool" else 0.0,
    )


def mask_targets(shape: Sequence[int]) -> Workload:
    rois = random_rois(128, (32, 400), shape[0], shape[1:])
    boxes, indices = rois[:, 1:].contiguous(), rois[:, 0].long()
    return Workload(
        [drawn(torch.randint, 0, 2, shape, dtype=torch.uint8)],
        lambda masks: roi_ops.crop_masks(masks, boxes, indices, 28, aligned=False),
        {"torchvision": lambda masks: peers.mask_targets(masks, rois, 28)},
        differentiable=False,
    )


def paste(shape: Sequence[int]) -> Workload:
    count, *image = shape
    boxes = random_rois(count, (32, 400), 1, image)[:, 1:]
    return Workload(
        [drawn(torch.rand, count, 28, 28)],
        lambda masks: roi_ops.paste_masks(masks, boxes, image),
        {"torchvision": lambda masks: peers.paste(masks, boxes, tuple(image))},
        differentiable=False,
        reads_like=lambda masks: masks,
        mismatch=0.01,  # torchvision rounds its boxes to whole pixels
    )


def align_3d(shape: Sequence[int]) -> Workload:
    x, rois = _inputs(shape, 128, (8, 48), 1.0)
    return Workload(
        [x],
        lambda x: roi_ops.roi_align_3d(x, rois, 7, 1.0, 2, True),
        {"grid_sample": lambda x: peers.grid_sample_align(x, rois, 7, 1.0, 2)},
    )


def align_max(shape: Sequence[int]) -> Workload:
    x, rois = _inputs(shape, 1000, (16, 112), 1 / 4)
    return Workload(
        [x],
        lambda x: roi_ops.roi_align(x, rois, 7, 1 / 4, 2, True, mode="max"),
        {"grid_sample": lambda x: peers.grid_sample_align(x, rois, 7, 1 / 4, 2, "max")},
        reads_like=lambda x: roi_ops.roi_align(x, rois, 7, 1 / 4, 2, True),
        mismatch=1e-3,  # near ties go either way
    )


def rotated(shape: Sequence[int]) -> Workload:
    x, upright = _inputs(shape, 1000, (16, 112), 1 / 4)
    low, high = upright[:, 1:].chunk(2, 1)
    rois = torch.cat(
        [upright[:, :1], (low + high) / 2, high - low, drawn(torch.rand, 1000, 1) * 360], 1
    )
    return Workload(
        [x],
        lambda x: roi_ops.roi_align_rotated(x, rois, 7, 1 / 4, 2),
        {"grid_sample": lambda x: peers.grid_sample_rotated(x, rois, 7, 1 / 4, 2)},
        mismatch=0.01,  # corners that leave the map
    )


def precise(shape: Sequence[int]) -> Workload:
    x, rois = _inputs(shape, 1000, (16, 112), 1 / 4)
    ours = partial(roi_ops.precise_roi_pool, output_size=7, spatial_scale=1 / 4)
    return Workload(
        [x], lambda x: ours(x, rois, box_grad=False), with_box_grad=_with_box_grad(ours, rois)
    )


def random_photo(shape: Sequence[int]) -> Tensor:
    """Bytes in HWC memory. Smooth and mid-range: Pillow's bicubic clips between its passes."""
    coarse = drawn(torch.rand, *shape[:2], *(side // 4 for side in shape[2:]))
    photo = functional.interpolate(coarse, tuple(shape[2:]), mode="bilinear") * 160 + 48
    return photo.byte().contiguous(memory_format=torch.channels_last)


def photos(interpolation: str, shape: Sequence[int]) -> Workload:
    x, rois = random_photo(shape), random_rois(64, (100, 900), 1, shape[2:]).round()
    ours = partial(roi_ops.resized_crop, output_size=224, interpolation=interpolation)
    boxes = rois[:, 1:].int()
    return Workload(
        [x],
        lambda x: ours(x, rois, dtype=torch.uint8),
        {
            "torchvision": lambda x: peers.torchvision_crops(x, boxes, 224, interpolation),
            "loop": peers.pillow_crops(x, boxes, 224, interpolation) if x.is_cpu else None,
        },
        differentiable=False,
        reads_like=lambda x: ours(x, rois),
        tolerance=0.006,  # one level
    )


def photos_plain(shape: Sequence[int]) -> Workload:
    x, rois = random_photo(shape), random_rois(64, (100, 900), 1, shape[2:]).round()
    ours = partial(roi_ops.resized_crop, boxes=rois, output_size=224, antialias=False)
    boxes = [] if rois.is_meta else rois[:, 1:].int().tolist()
    return Workload(
        [x],
        lambda x: ours(x, mean=0.5, std=0.25),
        {"torchvision": lambda x: (peers.interpolate_crops(x, boxes, 224) / 255 - 0.5) / 0.25},
        differentiable=False,
        reads_like=ours,
        tolerance=0.006,  # fixed point, on the CPU
    )


def _turned_matrices(rois: Tensor, size: tuple[int, int]) -> Tensor:
    """From the image to crops of these boxes, turned by up to 30 degrees."""
    low, high = rois[:, 1:].chunk(2, 1)
    angle = drawn(_uniform, len(rois), -math.pi / 6, math.pi / 6)
    turn = torch.cat([angle.cos(), angle.sin(), -angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    linear = turn * (size[0] / (high - low).amax(1))[:, None, None]
    shift = torch.tensor(size[::-1])[:, None] / 2 - linear @ (low + high)[..., None] / 2
    return torch.cat([linear, shift], 2)


def pose_crops(shape: Sequence[int]) -> Workload:
    x, size = random_photo(shape), (256, 192)
    matrices = _turned_matrices(random_rois(64, (100, 900), 1, shape[2:]), size)
    back = torch.linalg.inv(matrices[..., :2])
    to_image = torch.cat([back, -back @ matrices[..., 2:]], 2)
    return Workload(
        [x],
        lambda x: roi_ops.crop_affine(x[0], matrices, size),
        {"grid_sample": lambda x: peers.grid_sample_affine(x.float(), to_image, size).contiguous()},
        differentiable=False,
    )


def faces_back(shape: Sequence[int]) -> Workload:
    x, faces = random_photo(shape), random_photo((6, shape[1], 512, 512))
    matrices = _turned_matrices(random_rois(6, (130, 280), 1, shape[2:]), (512, 512))
    ramp = (1 - torch.linspace(-1, 1, 512).abs()).mul(6).clamp(max=1)
    alpha = ramp[:, None] * ramp
    return Workload(
        [x],
        lambda x: roi_ops.paste_affine(x, faces, matrices, alpha=alpha),
        {"grid_sample": lambda x: peers.grid_sample_paste(x, faces, matrices, alpha)},
        differentiable=False,
        tolerance=0.01,  # we round after each face
    )


def random_lines(
    count: int,
    image: Sequence[int],
    heights: tuple[float, float] = (20, 60),
    lengths: tuple[float, float] = (100, 800),
) -> Tensor:
    """[count, 4, 2]: tilted lines of text, inside the image."""
    half = torch.cat([drawn(_uniform, count, *each) for each in (lengths, heights)], 1) / 2
    tilt = drawn(_uniform, count, -0.2, 0.2)
    u, v = (half[:, None] * torch.tensor([[-1, -1], [1, -1], [1, 1], [-1, 1]])).unbind(2)
    quads = torch.stack([u * tilt.cos() - v * tilt.sin(), u * tilt.sin() + v * tilt.cos()], 2)
    quads += drawn(torch.rand, count, 4, 2) * 4  # perspective
    low, high = quads.amin(1), quads.amax(1)
    room = torch.tensor(image[::-1]) - (high - low)
    return quads + (drawn(torch.rand, count, 2) * room - low)[:, None]


def text_lines(shape: Sequence[int]) -> Workload:
    x, size = random_photo(shape), (48, 320)
    quads = random_lines(200, shape[2:])
    return Workload(
        [x],
        lambda x: roi_ops.crop_quads(x[0], quads, size, dtype=torch.uint8),
        {
            "loop": peers.opencv_quads(quads, size) if x.is_cpu else None,
            "grid_sample": lambda x: peers.grid_sample_quads(x, quads, size),
        },
        differentiable=False,
        reads_like=lambda x: roi_ops.crop_quads(x[0], quads, size),
        tolerance=0.006,  # one level
    )


# Each: how to make it from a shape, its shape, and a neighbour with odd channels and sides.
WORKLOADS: dict[str, tuple[Callable[[Sequence[int]], Workload], Sequence[int], Sequence[int]]] = {
    "box_head": (
        lambda s: align(s, 1000, (16, 112), 7, 1 / 4, 2),
        (1, 256, 200, 304),
        (1, 251, 197, 301),
    ),
    "mask_head": (
        lambda s: align(s, 256, (56, 224), 14, 1 / 8, 2),
        (2, 256, 100, 152),
        (2, 259, 101, 149),
    ),
    "c4": (
        lambda s: align(s, 300, (32, 600), 14, 1 / 16, -1),
        (1, 1024, 50, 76),
        (1, 1021, 51, 75),
    ),
    "few_boxes": (
        lambda s: align(s, 8, (16, 112), 7, 1 / 4, 2),
        (1, 256, 200, 304),
        (1, 251, 197, 301),
    ),
    "tiny": (lambda s: align(s, 1, (8, 24), 7, 1.0, 2), (1, 16, 32, 32), (1, 17, 31, 33)),
    "smallest": (lambda s: align(s, 1, (2, 3), 1, 1.0, 1), (1, 1, 4, 12), (1, 1, 5, 11)),
    "eight_channels": (
        lambda s: align(s, 200, (8, 64), 7, 1.0, 2),
        (1, 8, 128, 128),
        (1, 9, 127, 131),
    ),
    "one_cell": (
        lambda s: align(s, 200, (8, 64), 1, 1.0, 2),
        (1, 64, 128, 128),
        (1, 61, 127, 131),
    ),
    "crop_features": (lambda s: crop(s, 512, (7, 28), 14), (2, 256, 100, 152), (2, 259, 101, 149)),
    "crop_images": (lambda s: crop(s, 64, (64, 400), 224), (16, 3, 512, 512), (16, 3, 509, 515)),
    "crop_gray": (lambda s: crop(s, 32, (64, 200), 128), (32, 1, 256, 256), (32, 1, 253, 259)),
    "photos": (partial(photos, "bilinear"), (1, 3, 1080, 1920), (1, 3, 1077, 1913)),
    "photos_cubic": (partial(photos, "bicubic"), (1, 3, 1080, 1920), (1, 3, 1077, 1913)),
    "photos_plain": (photos_plain, (1, 3, 1080, 1920), (1, 3, 1077, 1913)),
    "pose_crops": (pose_crops, (1, 3, 1080, 1920), (1, 3, 1077, 1913)),
    "faces_back": (faces_back, (1, 3, 1080, 1920), (1, 3, 1077, 1913)),
    "text_lines": (text_lines, (1, 3, 2000, 1500), (1, 3, 1997, 1493)),
    "fpn": (fpn, (2, 256, 800, 1216), (2, 251, 787, 1203)),
    "pool": (partial(pooling, "roi_pool"), (1, 512, 38, 57), (1, 509, 39, 55)),
    "ps_align": (partial(pooling, "ps_roi_align"), (1, 21 * 49, 38, 57), (1, 19 * 49, 39, 55)),
    "ps_pool": (partial(pooling, "ps_roi_pool"), (1, 21 * 49, 38, 57), (1, 19 * 49, 39, 55)),
    "mask_targets": (mask_targets, (20, 800, 1216), (20, 797, 1213)),
    "paste": (paste, (100, 800, 1216), (100, 797, 1213)),
    "align_3d": (align_3d, (2, 32, 64, 96, 96), (2, 31, 63, 95, 97)),
    "rotated": (rotated, (1, 256, 200, 304), (1, 251, 197, 301)),
    "align_max": (align_max, (1, 256, 200, 304), (1, 251, 197, 301)),
    "precise": (precise, (1, 256, 200, 304), (1, 251, 197, 301)),
}


def _with_few_channels(shape: Sequence[int]) -> Sequence[int]:
    if len(shape) == 3:  # masks
        return 2, *shape[1:]
    batch, channels, *sides = shape
    is_position_sensitive = channels % 49 == 0
    return batch, 49 if is_position_sensitive else min(channels, 5), *sides


def make(name: str, device: str, odd: bool = False, small: bool = False) -> Workload:
    torch.manual_seed(0)
    factory, usual_shape, odd_shape = WORKLOADS[name]
    shape = odd_shape if odd else usual_shape
    with torch.device(device):
        return factory(_with_few_channels(shape) if small else shape)
