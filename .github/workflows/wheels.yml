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
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-2022]
        # Either's wheel serves every torch. The newest shows what its headers have broken.
        torch: ["torch==2.10.0", "torch"]
        include:
          - { os: ubuntu-latest, needs: auditwheel patchelf }
          - { os: ubuntu-24.04-arm, needs: auditwheel patchelf }
          # CUDA 12 refuses the Visual Studio of later images, and PyPI's torch has no CUDA here.
          - os: windows-2022
            index: --index-url https://download.pytorch.org/whl/cu130
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: pip install "${{ matrix.torch }}" ${{ matrix.index }}
      - run: pip install build numpy ${{ matrix.needs }}
      - run: python -m scripts.release_wheel
      - uses: actions/upload-artifact@v4
        if: matrix.torch == 'torch==2.10.0'
        with:
          name: wheel-${{ matrix.os }}
          path: wheelhouse/*.whl
