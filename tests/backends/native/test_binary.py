"""The libraries may import only torch's stable C interface: that is what outlives upgrades."""

import re
import subprocess

import pytest
import torch

from roi_ops._backends.native import library

pytestmark = pytest.mark.toolchain


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def built(kind):
    path = library.library_path(kind)
    if not path.is_file():
        pytest.skip(f"the {kind} library was not built")
    return path


@pytest.mark.parametrize("kind", ["cpu", "cuda"])
def test_imports_only_the_stable_interface(kind):
    lines = output_of("nm", "-D", "--undefined-only", built(kind)).splitlines()
    imported = [line.split()[-1] for line in lines if line.split()[-2] == "U"]
    # The C and C++ runtimes version their symbols; torch and Python do not.
    foreign = [name for name in imported if not re.search("@(GLIBC|GLIBCXX|CXXABI|GCC)_", name)]
    assert "torch_library_impl" in foreign
    assert [name for name in foreign if not re.fullmatch(r"(aoti_)?torch_\w+", name)] == []
    needed = re.findall(r"NEEDED.*\[(.*)\]", output_of("readelf", "-d", built(kind)))
    assert [name for name in needed if re.search("python|c10|omp|cudart", name)] == []


def test_every_pass_has_a_cuda_kernel():
    built("cuda")
    if torch.version.cuda is None:
        pytest.skip("this torch has no CUDA")
    assert library.load("cuda") is None
    names = [
        name
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith("_roi_ops_native::")
    ]
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    cpu, cuda = ({n.split("::")[1] for n in names if has_kernel(n, key)} for key in ("CPU", "CUDA"))
    on_both = {"forward", "box_gradient", "paste"}
    assert cpu == on_both | {"spread", "fitted_boxes", "affine_from_boxes"}
    assert cuda == on_both | {"spread_atomically", "spread_in_order"}
