"""The table of conventions. Its twin is csrc/geometry/convention.h, and a test holds them equal.

Exported programs store the numbers of these classes: only append.
"""


class Convention:
    """Where a box's samples fall."""

    CROP = 0
    CROP_NEAREST = 1
    # 2 is taken; see _dispatch/stored.py.
    LEGACY_ALIGN_CENTRES = 3
    LEGACY_ALIGN_CORNERS = 4
    ALIGNED = 5
    UNALIGNED = 6
    POOL = 7
    POSITION_SENSITIVE_POOL = 8
    FASTER_RCNN = 9
    MASK_IN_BOX = 10  # `paste_masks`: the cells are an image's pixels, and the map is a mask
    PRECISE = 11
    ROTATED = 12
    SIZED_BIN = 13  # a start and an extent, so that moving it cannot change its count of samples
    UNROUNDED_POOL = 14
    RESIZED = 15
    QUAD = 16
    AFFINE = 17
    UNCROPPED = 18  # the cells are an image's pixels, and the whole map fills a box among those


class Mode:
    """How a cell's samples become its value."""

    SUM = 0
    MAX = 1
    POSITION_SENSITIVE = 2


class Interpolation:
    LINEAR = 0
    CUBIC = 1
    NEAREST = 2
    # Quads have neither of these.
    LANCZOS = 3
    AREA = 4


class Fit:
    """How a box fills its crop: all of it, or with its own aspect."""

    STRETCH = 0
    CENTRE = 1
    CORNER = 2


# A box's coordinates: (z1) y1 x1 (z2) y2 x2; or x1 y1 (z1) x2 y2 (z2); or x y width height degrees;
# or x y of four corners; or the two rows of an affine matrix.
OUTERMOST_FIRST, INNERMOST_FIRST, CENTRE_SIZE_ANGLE, CORNERS, MATRIX = range(5)
_COUNTS = {CENTRE_SIZE_ANGLE: 5, CORNERS: 8, MATRIX: 6}


def coordinate_count(form: int, dims: int) -> int:
    return _COUNTS.get(form, 2 * dims)


SUM, MAX, POSITION_SENSITIVE = 1, 2, 4  # 1 << Mode, for each mode that it has
SEPARABLE = 8  # its taps are products of taps along each axis; if not, it is on points
VOLUMES = 16
BOX_GRADIENT = 32
WHOLE_PIXELS = 64  # no sample blends pixels
FILLS = 128  # a cell that weighs no pixel holds the caller's value, not 0
NAN_BOXES = 256  # a box with a non-finite coordinate holds NaN, not 0
ONE_PIXEL = 512  # a cell is a copy of one pixel
PHOTOS = 1024  # it has a filter, a fit, fills and factors

_USUAL, _POOLS = SUM | SEPARABLE | NAN_BOXES, SEPARABLE | NAN_BOXES | WHOLE_PIXELS
_ALIGNS = _USUAL | MAX | VOLUMES | BOX_GRADIENT
TRAITS = {
    Convention.CROP: (OUTERMOST_FIRST, _USUAL | FILLS | VOLUMES | BOX_GRADIENT),
    Convention.CROP_NEAREST: (OUTERMOST_FIRST, _USUAL | FILLS | VOLUMES | WHOLE_PIXELS | ONE_PIXEL),
    Convention.LEGACY_ALIGN_CENTRES: (INNERMOST_FIRST, _USUAL | FILLS),
    Convention.LEGACY_ALIGN_CORNERS: (INNERMOST_FIRST, _USUAL | FILLS),
    Convention.ALIGNED: (INNERMOST_FIRST, _ALIGNS | POSITION_SENSITIVE),
    Convention.UNALIGNED: (INNERMOST_FIRST, _ALIGNS),
    Convention.POOL: (INNERMOST_FIRST, _POOLS | MAX),
    Convention.POSITION_SENSITIVE_POOL: (INNERMOST_FIRST, _POOLS | POSITION_SENSITIVE),
    Convention.FASTER_RCNN: (INNERMOST_FIRST, _USUAL),
    Convention.MASK_IN_BOX: (INNERMOST_FIRST, SUM | SEPARABLE),
    Convention.PRECISE: (INNERMOST_FIRST, _USUAL | BOX_GRADIENT),
    Convention.ROTATED: (CENTRE_SIZE_ANGLE, SUM | NAN_BOXES),
    Convention.SIZED_BIN: (INNERMOST_FIRST, _USUAL | BOX_GRADIENT),
    Convention.UNROUNDED_POOL: (INNERMOST_FIRST, _POOLS | MAX),
    Convention.RESIZED: (INNERMOST_FIRST, _USUAL | WHOLE_PIXELS | VOLUMES | PHOTOS),
    Convention.QUAD: (CORNERS, SUM | NAN_BOXES | PHOTOS),
    Convention.AFFINE: (MATRIX, SUM | NAN_BOXES | PHOTOS),
    Convention.UNCROPPED: (INNERMOST_FIRST, _USUAL | WHOLE_PIXELS | VOLUMES | PHOTOS),
}
