"""Reports what is loaded, and checks a small crop on each device."""

import argparse
import importlib.util
import platform
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import torch

from . import __version__, crop_and_resize
from ._backends.choice import why_portable
from ._backends.native import library


def _mps_allocates() -> bool:
    """Virtual Macs report MPS, but cannot allocate on it."""
    try:
        torch.ones(1, device="mps")
    except RuntimeError:
        return False
    return True


def _devices() -> list[torch.device]:
    devices = [torch.device("cpu")]
    devices += [torch.device("cuda", i) for i in range(torch.cuda.device_count())]
    if torch.backends.mps.is_available() and _mps_allocates():
        devices.append(torch.device("mps"))
    if torch.xpu.is_available():
        devices.append(torch.device("xpu"))
    return devices


def _describe(device: torch.device) -> str:
    if reason := why_portable(device):
        return f"portable back end, because {reason}"
    if device.type == "cuda":
        return f"{library.library_path('cuda')}, on {torch.cuda.get_device_name(device)}"
    return f"{library.library_path('cpu')}, instruction set {library.instruction_set()}"


def _crop_is_right(device: torch.device, side: int) -> bool:
    """Compares a crop and its gradient with PyTorch's own interpolation of the same pixels.

    The crop is of the second image, whose memory does not begin where the tensor's does.
    """
    generator = torch.Generator().manual_seed(0)
    images = torch.randn(2, 9, side, side, generator=generator, requires_grad=True)
    boxes, quarter = torch.tensor([[0.25, 0.0, 0.75, 0.5]]), (side - 1) // 4
    crop = crop_and_resize(images.to(device), boxes, torch.tensor([1]), (7, 4)).cpu()
    pixels = images[1:, :, quarter : 3 * quarter + 1, : 2 * quarter + 1]
    expected = torch.nn.functional.interpolate(pixels, (7, 4), mode="bilinear", align_corners=True)
    (gradient,) = torch.autograd.grad(crop.square().sum(), images)
    (expected_gradient,) = torch.autograd.grad(expected.square().sum(), images)
    same_crop = torch.allclose(crop, expected, atol=1e-4)
    return same_crop and torch.allclose(gradient, expected_gradient, atol=1e-4)


def _check(device: torch.device) -> str:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "roi-ops is using")  # the report already says so
            # Engines read a small map whole, and a large one pixel by pixel.
            is_right = _crop_is_right(device, side=9) and _crop_is_right(device, side=49)
            return "ok" if is_right else "FAILED: wrong values"
    except Exception as error:
        return f"FAILED: {type(error).__name__}: {error}"


def _describe_drop_in() -> str:
    spec = importlib.util.find_spec("roi_align")
    folder = Path(spec.origin).parent if spec and spec.origin else None
    if folder is None or folder.parent != Path(__file__).parents[1]:
        return f"WARNING: imports from {folder}, not from roi-ops; remove or rename that copy"
    if stale := [path.name for path in folder.iterdir() if path.suffix in (".so", ".pyd")]:
        return f"WARNING: {folder} still holds the old package's {', '.join(stale)}; delete them"
    return str(folder)


def _main(arguments: Sequence[str] = ()) -> int:
    parser = argparse.ArgumentParser(prog="python -m roi_ops", description=__doc__)
    parser.add_argument(
        "--require",
        nargs="+",
        choices=["cpu", "cuda"],
        default=[],
        help="fail unless these compiled libraries load; needs no GPU",
    )
    required = parser.parse_args(arguments).require
    print(f"roi-ops    {__version__}")
    print(f"torch      {torch.__version__}, CUDA {torch.version.cuda}")
    print(f"threads    {torch.get_num_threads()}")
    print(f"python     {platform.python_version()} on {platform.platform()}")
    print(f"roi_align  {_describe_drop_in()}")
    devices, failed = _devices(), False
    for device in devices:
        print(f"{device!s:<10} {_describe(device)}")
        verdict = _check(device)
        print(f"{'':<10} crop, forward and backward: {verdict}")
        failed |= verdict != "ok"
    if torch.version.cuda and not any(device.type == "cuda" for device in devices):
        print(f"cuda       no GPU found; {library.load('cuda') or 'the CUDA library loads'}")
    for kind in required:
        problem = library.load(kind)
        print(f"required   {kind}: {f'FAILED: {problem}' if problem else 'loads'}")
        failed |= problem is not None
    return int(failed)


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
