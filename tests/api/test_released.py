"""What each release offered and stored, replayed: signatures, pickles, scripts and programs."""

import inspect
import io
import json
import pickle
import pkgutil
from pathlib import Path

import pytest
import torch

import roi_ops  # noqa: F401 (programs and scripts need its ops)

RELEASES = sorted((Path(__file__).parents[1] / "data" / "released").iterdir())
STORED = {
    f"{release.name}-{name}-{form}": (name, inputs, output, form, data)
    for release in RELEASES
    for name, (inputs, output, forms) in torch.load(
        release / "stored.pt", weights_only=False
    ).items()
    for form, data in forms.items()
}


@pytest.mark.parametrize(("name", "inputs", "output", "form", "data"), STORED.values(), ids=STORED)
def test_stored_form_gives_what_it_gave(name, inputs, output, form, data):
    if form in ("module", "fx"):
        call = pickle.loads(data)
    elif torch.__version__ < "2.14":
        pytest.skip("stored with torch 2.14")
    elif form == "script":
        if not hasattr(torch.jit, "load"):
            pytest.skip("this torch has no TorchScript")
        call = torch.jit.load(io.BytesIO(data))
    else:
        call = torch.export.load(io.BytesIO(data)).module()
    cells = torch.ones_like(output, dtype=torch.bool)
    if name == "patches":  # its first box ends within a voxel beyond the volume: that rim was dark
        cells[0, :, :, -1] = cells[0, :, :, :, -1] = False
    # Every stored photo is too narrow for fixed point, so bytes must be equal.
    torch.testing.assert_close(call(*inputs)[cells], output[cells])


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_every_released_call_still_binds(release):
    required = repr(inspect.Parameter.empty)
    for path, before in json.loads((release / "signatures.json").read_text()).items():
        signature = inspect.signature(pkgutil.resolve_name(path))
        now = signature.parameters
        for position, (name, kind, default) in enumerate(before):
            assert default in (required, repr(now[name].default)), (path, name)
            if kind != "KEYWORD_ONLY":
                assert (list(now)[position], now[name].kind.name) == (name, kind), path
        signature.bind(**{name: 0 for name, kind, _ in before if not kind.startswith("VAR")})
