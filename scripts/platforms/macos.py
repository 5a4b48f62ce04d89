"""macOS on Arm. The library is compiled and linked against its torch, but nothing can run it."""

from build_tools.environments import torch_in

from .setup import Job, build_cpu_library, install_wheels, zig_build


def check(job: Job) -> None:
    packages = job.folder / "packages"
    install_wheels(packages, "aarch64-apple-darwin", "--no-deps", job.torch_requirement())
    build_cpu_library(zig_build(job, "aarch64", "darwin"), torch_in(packages))
    print("The library for macOS compiles and links. It was not run.")
