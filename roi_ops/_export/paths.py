"""Gives public names their public path, which pickles and scripts hold, so that files can move."""

import inspect
import linecache
from collections.abc import Iterable
from typing import Any


def publish(members: Iterable[Any], *, package: str, file: str) -> None:
    """`file` is the package's `__init__.py`.

    `inspect.getsource` looks for a class in the file of its module, which is now that one. So the
    classes' own files are appended to the lines that it will read there.
    """
    lines, lines_before = list(linecache.getlines(file)), {}
    for member in members:
        own_file, own_line = inspect.getfile(member), vars(member).get("__firstlineno__", 0)
        member.__module__ = package
        if inspect.isfunction(member):
            continue
        if own_file not in lines_before:
            lines_before[own_file] = len(lines)
            lines += linecache.getlines(own_file)
        member.__firstlineno__ = lines_before[own_file] + own_line  # which Python reads from 3.13
    linecache.cache[file] = 0, None, lines, file
