"""The documented formulas, written out plainly and sharing nothing with the package.

Positions are computed in the boxes' own precision, as documented, and everything else in float64.
An axis is a list of cells, and a cell is a matrix [samples, length] of pixel weights.
"""

import functools
import itertools
import math
from fractions import Fraction

import numpy as np
import torch


def _blend(p, length):
    row = np.zeros(length)
    low = math.floor(p)
    row[low] = 1 - (float(p) - low)
    row[math.ceil(p)] += float(p) - low
    return row


def _round(x):
    return math.copysign(math.floor(abs(float(x)) + 0.5), x)


def crop_axis(a, b, length, n, nearest=False):
    real, last = type(a), type(a)(length - 1)
    cells = []
    for i in range(n):
        p = real(0.5) * (a + b) * last
        if n > 1:
            p = a * last + real(i) * (((b - a) * last) / real(n - 1))
        p = np.clip(p, min(a * last, b * last), max(a * last, b * last))
        slack = min(2.0 ** (-21 if real is np.float32 else -50) * (abs(a) + abs(b)) * last, 1 / 64)
        if max(-p, p - last) <= slack:
            p = np.clip(p, 0, last)
        cells.append([_blend(_round(p) if nearest else p, length)] if 0 <= p <= last else [])
    return cells


def legacy_align_axis(a, b, length, n, centres):
    real, last = type(a), type(a)(max(length - 1, 1))
    if not centres:
        return crop_axis(a / last, b / last, length, n)
    spacing = (b - a) / real(n)
    first = ((a + spacing / real(2)) - real(0.5)) / last
    return crop_axis(first, first + (spacing * real(n - 1)) / last, length, n)


def _bin_positions(start, extent, n, ratio):
    real = type(start)
    size = extent / real(n)
    grid = ratio if ratio > 0 else math.ceil(size)
    return [
        [(start + real(i) * size) + (real(k + 0.5) * size) / real(grid) for k in range(grid)]
        for i in range(n)
    ]


def _bordered(p, length):
    return _blend(min(max(p, 0), length - 1), length) if -1 <= p <= length else np.zeros(length)


def align_axis(a, b, length, n, ratio, aligned):
    real = type(a)
    start = a - real(0.5 * aligned)
    extent = (b - real(0.5 * aligned)) - start
    bins = _bin_positions(start, extent if aligned else max(extent, real(1)), n, ratio)
    return [[_bordered(p, length) for p in positions] for positions in bins]


def pool_axis(a, b, length, n, inclusive):
    real, start = type(a), int(_round(a))
    size = real(max(_round(b) - start + inclusive, 1)) / real(n)
    limit = length if inclusive else length - 1
    ends = [(math.floor(real(i) * size), math.ceil(real(i + 1) * size)) for i in range(n)]
    pixels = [range(max(start + low, 0), min(start + high, limit)) for low, high in ends]
    return [[_blend(pixel, length) for pixel in cell] for cell in pixels]


def unrounded_pool_axis(a, b, length, n):
    real = type(a)
    size = (b - a) / real(n)
    ends = [(math.floor(real(i) * size + a), math.ceil(real(i + 1) * size + a)) for i in range(n)]
    pixels = [range(max(low, 0), min(high, length) if b > a else 0) for low, high in ends]
    return [[_blend(pixel, length) for pixel in cell] for cell in pixels]


def faster_rcnn_axis(a, b, length, n):
    real, cells = type(a), []
    step = max(b - a + real(1), real(0)) / real(n - 1) if n > 1 else real(0)
    for p in (a + real(i) * step for i in range(n)):
        row = np.zeros(length)
        if length == 1:
            row[0] = 0 <= p < 1
        elif 0 <= p < length:
            low = min(math.floor(p), length - 2)
            row[low : low + 2] = 1 - (float(p) - low), float(p) - low
        cells.append([row])
    return cells


def _hat(distance):
    return np.maximum(1 - np.abs(distance), 0)


def precise_axis(a, b, length, n):
    def integral(end):  # of each pixel's hat function, from minus infinity
        t = np.clip(float(end) - np.arange(length), -1, 1)
        return 0.5 + t - t * np.abs(t) / 2

    real = type(a)
    size = (b - a) / real(n)
    edges = [float(a + size * real(i)) for i in range(n + 1)] if size > 0 else []
    cells = [
        [(integral(high) - integral(low)) / (high - low)]
        if high - low > 1e-7
        else [_hat(low - np.arange(length))]
        for low, high in itertools.pairwise(edges)
    ]
    return cells or [[]] * n


def paste_axis(a, b, length, n):
    real = type(a)
    if a == b:
        return [[]] * n
    positions = [((real(i + 0.5) - a) / (b - a)) * real(length) - real(0.5) for i in range(n)]
    return [[_hat(float(p) - np.arange(length))] for p in positions]


def _keys(x, a):
    x = np.abs(x)
    inner, outer = (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4)
    return np.where(x < 1, inner, np.where(x < 2, outer, 0))


def _padded(pixels, weights, length, border):
    pixels = np.clip(pixels, 0, length - 1) if border else np.asarray(pixels)
    inside = (pixels >= 0) & (pixels < length)
    return np.bincount(pixels[inside], np.asarray(weights, float)[inside], length).astype(float)


def _filter_weights(kind, pixels, centre, step, antialias):
    if kind == "area":
        low, high = centre - step / 2, centre + step / 2
        return np.maximum(np.minimum(pixels + 1, high) - np.maximum(pixels, low), 0)
    x = (pixels + 0.5 - centre) / (max(step, 1) if antialias else 1)
    if kind == "lanczos":
        return np.sinc(x) * np.sinc(x / 3) * (np.abs(x) < 3)
    return _hat(x) if kind == "bilinear" else _keys(x, -0.5)


def resized_axis(a, b, length, n, kind="bilinear", antialias=True, border=False):
    real, cells, slack = type(a), [], min(2**-18 * length, 1 / 64)
    a = real(0) if -slack <= a < 0 < b else a
    b = real(length) if a < length < b and b - length <= slack else b
    step = (b - a) / real(n)
    for i in range(n) if step > 0 else ():
        if kind == "nearest":
            exact = Fraction(float(a)) + Fraction(float(b - a)) * Fraction(2 * i + 1, 2 * n)
            pixels, weights = [math.floor(exact)], np.ones(1)
        else:
            centre = float(a + real(i + 0.5) * step)
            pixels = np.arange(math.floor(a), math.ceil(b))
            weights = _filter_weights(kind, pixels, centre, float(step), antialias)
            for rim, covered in (-1, -float(a)), (length, float(b) - length):
                if 0 < covered < 1 and kind != "area" and not border:
                    weights = np.where(pixels == rim, weights * covered, weights)
        cells.append([_padded(pixels, weights / weights.sum(), length, border)])
    return cells or [[]] * n


def _along(image, matrices):
    """Applies one [outputs, length] matrix to each spatial axis of [C, ...]."""
    for matrix in matrices:
        image = torch.tensordot(image, torch.from_numpy(np.asarray(matrix)), ([1], [1]))
    return image


def mean_of(image, axes, fill=0.0):
    lengths = image.shape[1:]
    means = [
        [np.mean(cell, 0) if cell else np.zeros(length) for cell in axis]
        for axis, length in zip(axes, lengths)
    ]
    has_samples = functools.reduce(np.multiply.outer, [[bool(cell) for cell in a] for a in axes])
    return torch.where(torch.from_numpy(has_samples), _along(image, means), fill)


def max_of(image, axes):
    nothing = image.flatten(1).sum(1) * 0
    cells = [
        _along(image, cell).flatten(1).max(1).values if all(cell) else nothing
        for cell in itertools.product(*axes)
    ]
    return torch.stack(cells, 1).reshape(-1, *map(len, axes))


def position_sensitive_mean_of(image, axes):
    height, width = map(len, axes)
    return torch.einsum(
        "cijij->cij", mean_of(image, axes).reshape(-1, height, width, height, width)
    )


def rotated(image, box, size, scale, ratio):
    real, (height, width) = type(box[0]), image.shape[1:]
    x, y, w, h = (each * real(scale) for each in box[:4])
    x, y = x - real(0.5), y - real(0.5)
    radians = real(math.fmod(box[4], 360) * math.pi / 180)
    sine, cosine = real(math.sin(radians)), real(math.cos(radians))
    weights = np.zeros((*size, height, width))
    for i, vs in enumerate(_bin_positions(-h / real(2), h, size[0], ratio)):
        for j, us in enumerate(_bin_positions(-w / real(2), w, size[1], ratio)):
            for v, u in itertools.product(vs, us):
                rows = _bordered(v * cosine - u * sine + y, height)
                columns = _bordered(v * sine + u * cosine + x, width)
                weights[i, j] += np.outer(rows, columns) / (len(vs) * len(us))
    return torch.einsum("cyx,ijyx->cij", image, torch.from_numpy(weights))


def deformed(image, box, size, scale, ratio, offsets, gamma):
    """`offsets` is [2, *size] of x and y."""
    real, cells = type(box[0]), []
    ends = box * real(scale) - real(0.5)
    for cell in itertools.product(*map(range, size)):
        axes = []
        for i, n, length, which in zip(cell, size, image.shape[1:], (1, 0)):
            extent = ends[2 + which] - ends[which]
            start = ends[which] + (real(gamma) * extent) * real(offsets[(which, *cell)])
            positions = _bin_positions(start, extent, n, ratio)[i]
            axes.append([[_bordered(p, length) for p in positions]])
        cells.append(mean_of(image, axes))
    return torch.cat(cells, 2).view(-1, *size)


def quad_positions(corners, size, ratio):
    """[h * ratio, w * ratio, 2] of x and y, by solving for the homography; None unless convex."""
    points = np.asarray(corners, float).reshape(4, 2)
    edges = np.roll(points, -1, 0) - points
    turns = [a[0] * b[1] - a[1] * b[0] for a, b in zip(edges, np.roll(edges, -1, 0))]
    if not (min(turns) > 0 or max(turns) < 0):
        return None
    rows = [
        row
        for (u, v), (x, y) in zip([(0, 0), (1, 0), (1, 1), (0, 1)], points)
        for row in ([u, v, 1, 0, 0, 0, -u * x, -v * x], [0, 0, 0, u, v, 1, -u * y, -v * y])
    ]
    matrix = np.append(np.linalg.solve(rows, points.flatten()), 1).reshape(3, 3)
    v, u = np.meshgrid(*((np.arange(n * ratio) + 0.5) / (n * ratio) for n in size), indexing="ij")
    mapped = np.stack([u, v, np.ones_like(u)], 2) @ matrix.T
    return mapped[..., :2] / mapped[..., 2:]


def quad(image, corners, size, scale, kind="bilinear", ratio=1, padding="zeros"):
    """Unlike the others, this has its positions in float64."""
    positions = quad_positions(corners, size, ratio)
    if positions is None:
        return image[:, :1, :1].expand(-1, *size) * 0
    grid = torch.from_numpy(2 * positions / image.shape[:0:-1] - 1)
    samples = torch.nn.functional.grid_sample(image[None], grid[None], kind, padding, False)
    return torch.nn.functional.avg_pool2d(samples, ratio)[0]


def affine(image, matrix, size, scale):
    """The matrix takes the image to the crop. Its positions are in float64 too."""
    linear, shift = np.split(np.asarray(matrix, float).reshape(2, 3), [2], 1)
    if np.linalg.det(linear) == 0:
        return image[:, :1, :1].expand(-1, *size) * 0
    (height, width), inverse = size, np.linalg.inv(linear)
    in_the_crop = np.array([[0, 0], [width, 0], [width, height], [0, height]]) - 0.5
    return quad(image, (in_the_crop - shift.T) @ inverse.T + 0.5, size, scale)


def fitted(box, size, fit):
    """x1, y1, x2, y2 in the crop, for a box or a quad. As the formula says, this is in float32."""
    values, cells = np.asarray(box, np.float32).reshape(-1, 2), np.float32(size[::-1])
    if len(values) == 2:
        sides = values[1] - values[0]
        has_area = (sides > 0).all()
    else:
        edges = np.sqrt(np.square(np.roll(values, -1, 0) - values).sum(1))
        sides = np.maximum(edges[:2], edges[2:])
        has_area = quad_positions(box, (1, 1), 1) is not None
    if not has_area:
        return [0, 0, 0, 0]
    counts = np.clip(np.floor(sides * (cells / sides).min() + np.float32(0.5)), 1, cells)
    counts = cells if fit == "stretch" else counts
    first = (cells - counts) // 2 if fit == "center" else np.zeros(2)
    return [int(each) for each in (*first, *(first + counts))]


def photo(
    image,
    box,
    size,
    *,
    interpolation="bilinear",
    antialias=True,
    sampling_ratio=1,
    padding="zeros",
    clip=False,
    fit="stretch",
    fill=0,
    mean=None,
    std=None,
):
    """A box or a quad of a [C, H, W] image with all the photo options, in float64."""
    fill, mean, std, normalises = (
        *(torch.tensor(np.float64(each)).view(-1, 1, 1) for each in (fill, mean or 0, std or 1)),
        mean is not None or std is not None,
    )
    box = np.asarray(box).flatten()
    if clip:
        box = np.clip(box, 0, np.tile(image.shape[:0:-1], 2)).astype(box.dtype)
    x1, y1, x2, y2 = fitted(box, size, fit)
    above_fill, used = image.double() - fill, (y2 - y1, x2 - x1)
    if x2 == 0:
        crop = above_fill[:, :0, :0]
    elif len(box) == 4:
        rest = interpolation, antialias, padding == "border"
        axes = zip(box[1::-1], box[:1:-1], image.shape[1:], used)
        crop = mean_of(above_fill, [resized_axis(*axis, *rest) for axis in axes])
    else:
        crop = quad(above_fill, box, used, 1, interpolation, sampling_ratio, padding)
    crop = torch.nn.functional.pad(crop, (x1, size[1] - x2, y1, size[0] - y2)) + fill
    return (crop / (255 if normalises and image.dtype == torch.uint8 else 1) - mean) / std


def _uncropped_axis(a, b, length, crop_length, kind, antialias):
    """[length, crop_length], with zeros for the pixels whose centres are not in the box."""
    rows, pixels = np.zeros((length, crop_length)), np.arange(crop_length)
    for x in (x for x in range(length) if a <= x + 0.5 < b):
        centre = (Fraction(2 * x + 1, 2) - Fraction(a)) * crop_length / (Fraction(b) - Fraction(a))
        if kind == "nearest":
            rows[x, math.floor(centre)] = 1
        else:
            weights = _filter_weights(kind, pixels, float(centre), crop_length / (b - a), antialias)
            rows[x] = weights / weights.sum()
    return rows


def _warped_back(layers, matrix, sides, interpolation, samples):
    y, x = (np.mgrid[: sides[0] * samples, : sides[1] * samples] + 0.5) / samples - 0.5
    points = np.stack([x, y, np.ones_like(x)], 2) @ matrix.T
    grid = torch.from_numpy((2 * points + 1) / layers.shape[:0:-1] - 1)[None]
    fine = torch.nn.functional.grid_sample(layers[None], grid, interpolation, "zeros", False)[0]
    return torch.nn.functional.avg_pool2d(fine, samples)


def pasted(
    image,
    crops,
    boxes,
    alpha=None,
    interpolation="bilinear",
    antialias=True,
    *,
    sampling_ratio=1,
    clip=False,
    fit="stretch",
):
    """Boxes or matrices into one [C, *sides] image, in float64 throughout."""
    image, sides = image.double(), image.shape[1:]
    alphas = torch.ones_like(crops[:, :1]) if alpha is None else alpha.expand_as(crops[:, :1])
    for crop, own, box in zip(crops.double(), alphas.double(), np.asarray(boxes, float)):
        layers = torch.cat([crop * own, own])
        if box.shape == (2, 3):
            layers = _warped_back(layers, box, sides, interpolation, sampling_ratio)
        else:
            box = np.clip(box, 0, np.tile(sides[::-1], 2)) if clip else box
            if fit != "stretch":
                x1, y1, x2, y2 = fitted(box, crop.shape[1:], fit)
                layers = layers[:, y1:y2, x1:x2]
            ends = zip(*box.reshape(2, -1)[:, ::-1], sides, layers.shape[1:])
            layers = _along(layers, [_uncropped_axis(*e, interpolation, antialias) for e in ends])
        over, share = layers[:-1], layers[-1:]
        is_beyond = share > 1 + 1e-13
        blend = torch.where(is_beyond, over / share.clamp(min=1), image * (1 - share) + over)
        image = torch.where(share < 0, image, blend)
    return image
