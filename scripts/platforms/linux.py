"""This machine, with the library that an install without a compiler gets."""

import sys

from build_tools.compiler import target_machine
from build_tools.environments import find_torch

from ..common import run
from .setup import SHORT_TESTS, Job, build_cpu_library, zig_build


def check(job: Job) -> None:
    library = build_cpu_library(zig_build(job, target_machine(), "linux"), find_torch())
    own_tests = [*SHORT_TESTS, "tests/backends/native/test_binary.py"]
    # Those tests damage the package's own libraries, and this run loads others.
    all_tests = ["tests/backends", "--ignore=tests/backends/test_loading.py", "-n2"]
    tests = job.tests or (own_tests if job.brief else all_tests)
    run(sys.executable, "-m", "pytest", "-q", "--backends=cpu", "-m", "not cuda", *tests, **library)
