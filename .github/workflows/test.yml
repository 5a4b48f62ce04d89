name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        stack:
          - { python: "3.10", torch: "torch==2.10.0" }
          - { python: "3.13", torch: "torch" }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.stack.python }}
      - run: pip install "${{ matrix.stack.torch }}" torchvision
      # The README's commands. On Windows they build with Zig.
      - run: pip install . && python -m roi_ops --require cpu
      - run: pip install ".[test]" && python -m pytest -n 2 --thorough

  other_compilers:
    name: ${{ matrix.os }} with CXX=${{ matrix.compiler }} and ${{ matrix.torch }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        torch: ["torch==2.10.0", "torch"]
        # A compiler that is not there makes the build fetch Zig.
        include:
          - { os: ubuntu-latest, compiler: no-compiler }
          - { os: macos-latest, compiler: no-compiler }
          - { os: windows-latest, compiler: cl }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install "${{ matrix.torch }}" pytest
      - run: pip install . && python -m roi_ops --require cpu
        env:
          CXX: ${{ matrix.compiler }}
      - run: >-
          python -m pytest --backends cpu tests/backends/test_recorded.py
          tests/backends/native/test_failures.py

  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install ".[lint]" ninja
        env:
          CXXFLAGS: -Werror
      - run: ruff check && ruff format --check && mypy
      - run: git ls-files '*.h' '*.cpp' '*.cu' | xargs clang-format --dry-run --Werror

  cuda:
    runs-on: ubuntu-latest
    container: nvidia/cuda:13.0.0-devel-ubuntu24.04
    steps:
      - run: apt-get update && apt-get install -y git python3-dev python3-venv
      - uses: actions/checkout@v7
      - run: python3 -m venv /tmp/env && echo /tmp/env/bin >> "$GITHUB_PATH"
      - run: pip install torch pytest && pip install .
        env:
          ROI_OPS_CUDA: "1"
          TORCH_CUDA_ARCH_LIST: "8.0;9.0"
      - run: python -m scripts.inspect_cuda sm_80 sm_90
      - run: python -m pytest tests/backends/native/test_binary.py
