name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, needs: torch auditwheel patchelf }
          - { os: ubuntu-24.04-arm, needs: torch auditwheel patchelf }
          - { os: macos-latest, needs: torch }
          # CUDA 12 refuses the Visual Studio of later images, and PyPI's torch has no CUDA here.
          - os: windows-2022
            needs: torch==2.10.0+cu128 --extra-index-url https://download.pytorch.org/whl/cu128
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: pip install build numpy ${{ matrix.needs }}
      - run: python -m scripts.release_wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: wheelhouse/*.whl
