"""The tables, by name."""

import argparse
import os

import torch

from . import measure, reports
from .calls import aside, batch, calls
from .everyday import everyday
from .exported import exported
from .growth import growth, portable_growth
from .models import models
from .photos import photos
from .portable import portable
from .replays import replays
from .sweep import sweep

TABLES = {
    each.__name__: each
    for each in (
        reports.forward,
        reports.backward,
        reports.formats,
        replays,
        sweep,
        growth,
        models,
        photos,
        everyday,
        calls,
        aside,
        batch,
        portable,
        portable_growth,
        exported,
    )
}


def print_table(name: str, memory: str, options: argparse.Namespace) -> None:
    torch.set_num_threads(options.threads)
    backend = os.environ.get("ROI_OPS_BACKEND") or "default"
    print(f"\n{measure.machine(options.device)}, {memory} memory, {backend} back end")
    TABLES[name](options)
