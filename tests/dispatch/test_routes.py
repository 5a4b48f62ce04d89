"""A call whose checks are remembered gives what it gives when they are made."""

import itertools

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import roi_align
import roi_ops
from roi_ops._arguments.boxes import joined
from roi_ops._dispatch import routes

RNG = np.random.default_rng(0)


def table(*shape, dtype="f4"):
    return RNG.integers(0, 2 if shape[-1:] in [(5,), (9,)] else 9, shape).astype(dtype)


def both_kinds(arrays):
    return [*arrays, *(torch.from_numpy(each) for each in arrays if each.dtype.isnative)]


PIXELS = RNG.integers(255, size=(2, 12, 10, 3)).astype("u1")
MAP = torch.randn(2, 3, 12, 10)
IMAGES = [
    *(MAP, MAP.double(), MAP.long(), MAP[:1], MAP[0], MAP[0, 0], MAP[..., None], MAP[:, :, :0]),
    *(PIXELS, PIXELS[0], PIXELS[0, ..., ::-1], PIXELS[0, ::-1], PIXELS[0].astype(">u2")),
]
ROWS = [(4,), (5,), (2,), (3,), (4, 2), (2, 3), (9,), (1, 4)]
TABLES = both_kinds(
    [
        *(table(count, *row) for count in (0, 2, 4, 5, 7) for row in ROWS),
        *(table(6, columns, dtype=each) for columns in (4, 5) for each in ("f8", "i8", ">f4")),
        *(table(count) for count in (0, 4, 5, 6, 8)),
    ]
)
LISTS = [
    list(each)
    for row in [(4,), (4, 2), (2,), (2, 3)]
    for counts in [(4, 4), (0, 3), (1,), (1, 1, 1), (0, 0)]
    for arrays in [[table(count, *row) for count in counts]]
    for each in (arrays, map(torch.from_numpy, arrays))
]
INDICES = [None, *both_kinds([np.zeros(n, each) for n in (4, 5, 7) for each in ("i4", "u1")])]


def outcome(function, *arguments):
    try:
        crops = function(*arguments)
    except (TypeError, ValueError, IndexError) as error:
        return type(error), str(error)
    return crops.dtype, crops.shape, crops.is_contiguous(), crops.numpy().tobytes()


def assert_order_is_nothing(function, calls):
    expected = []
    for each in calls:
        routes._routes.clear()
        expected.append(outcome(function, *each))
    for _ in range(2):
        assert [outcome(function, *each) for each in calls] == expected
    assert routes._routes


@pytest.mark.parametrize(
    "function",
    [
        lambda *given: roi_ops.roi_align(*given, 2),
        lambda *given: roi_ops.resized_crop(*given, 2, fill=3),
        lambda *given: roi_ops.resized_crop(*given, 2, channels_last=True, dtype=torch.int32),
        lambda *given: roi_ops.crop_quads(*given, 2, mean=0.5),
        lambda *given: roi_ops.crop_affine(*given, 2),
    ],
    ids=["roi_align", "resized_crop", "in_two_passes", "crop_quads", "crop_affine"],
)
def test_any_call_after_any_other(function):
    assert_order_is_nothing(function, list(itertools.product(IMAGES, [*TABLES, *LISTS, None])))


@pytest.mark.parametrize(
    "function", [roi_align.CropAndResize(2, 2), roi_ops.CropAndResize(2, 2)], ids=["old", "new"]
)
def test_with_indices_apart(function):
    boxes = [each for each in TABLES if each.shape[-1] == 4] + LISTS[:10]
    assert_order_is_nothing(function, list(itertools.product(IMAGES[:8], boxes, INDICES)))


def test_a_new_number_of_boxes_needs_no_new_checks():
    routes._routes.clear()
    for count in range(5, 30):
        roi_ops.roi_align(MAP, torch.zeros(count, 5), 2)
        roi_ops.roi_align(MAP, [torch.zeros(count, 4), torch.zeros(3, 4)], 2)
    assert len(routes._routes) == 2


class Uploads(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, op, types, arguments=(), named=None):
        result = op(*arguments, **(named or {}))
        if op is torch.ops.aten._to_copy.default:
            self.count += arguments[0].is_cpu and result.is_meta
        return result


@pytest.mark.parametrize("odd_one", [table(2, 4), None, [[0, 0, 1, 1]], torch.zeros(0)])
def test_a_list_of_tables_is_uploaded_once(odd_one):
    images = torch.empty(20, 3, 12, 10, device="meta")
    with Uploads() as uploads:
        crops = roi_ops.resized_crop(images, [table(3, 4)] * 19 + [odd_one], 2)
    assert uploads.count == 1 and len(crops) == 57 + len(() if odd_one is None else odd_one)


def test_indices_that_are_uploaded_with_their_boxes():

    class Elsewhere:
        is_cpu, device = False, torch.device("cpu")

    tables = [table(2, 4), table(0, 4), table(1, 4)]
    coordinates, indices, _ = joined(tables, 4, torch.float32, Elsewhere).apart()
    assert indices.tolist() == [0, 0, 2] and np.array_equal(coordinates, np.vstack(tables))
