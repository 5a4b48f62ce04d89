"""Prints Markdown tables a row at a time."""

import math


def cell(value: object) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if not math.isfinite(value) or value == 0:
        return f"{value:.0f}"
    return f"{value:.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def row(*values: object) -> None:
    print("| " + " | ".join(map(cell, values)) + " |", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def ratio(theirs: float | None, ours: float) -> str:
    return "" if theirs is None else f"{theirs / ours:.{2 if theirs < 2 * ours else 1}f}x"
