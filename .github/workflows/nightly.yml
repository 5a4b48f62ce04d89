name: Torch nightly

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  upgrade:
    name: Built with the oldest torch, run under the nightly
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install torch==2.10.0 torchvision && pip install ".[test]"
      - run: >-
          pip install --upgrade --pre torch torchvision
          --index-url https://download.pytorch.org/whl/nightly/cpu
      - run: python -m roi_ops --require cpu
      - run: python -m pytest -n 2 --thorough
