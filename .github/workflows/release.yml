# A tag publishes. A run by hand only builds and checks.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install build torch
      - run: python -m scripts.absolute_links ${{ github.repository }} ${{ github.sha }}
      - run: python -m build --sdist
      - name: The tag is the version
        if: github.ref_type == 'tag'
        run: test -f "dist/roi_ops-${GITHUB_REF_NAME#v}.tar.gz"
      - run: pip install dist/*.tar.gz && cd dist && python -m roi_ops --require cpu
      - uses: actions/upload-artifact@v7
        with:
          name: release-sdist
          path: dist/*.tar.gz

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
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: pip install "${{ matrix.torch }}" ${{ matrix.index }}
      - run: pip install build numpy ${{ matrix.needs }}
      - run: python -m scripts.absolute_links ${{ github.repository }} ${{ github.sha }}
      - run: python -m scripts.release_wheel
      - uses: actions/upload-artifact@v7
        if: matrix.torch == 'torch==2.10.0'
        with:
          name: release-${{ matrix.os }}
          path: wheelhouse/*.whl

  check:
    needs: [sdist, wheels]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v8
        with: { pattern: release-*, merge-multiple: true, path: dist }
      - run: pipx run twine check --strict dist/*

  publish:
    if: github.event_name == 'push'
    needs: check
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write # for PyPI's trusted publishing
    steps:
      - uses: actions/download-artifact@v8
        with: { pattern: release-*, merge-multiple: true, path: dist }
      - uses: pypa/gh-action-pypi-publish@release/v1
