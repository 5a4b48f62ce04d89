"""What a build leaves beside its libraries. The build reads this file too, so it needs no torch."""

import hashlib
from pathlib import Path

# It has "sources", their digest, and "left_out", with a code and a sentence for each such library.
FILE_NAME = "build.json"


def digest_of(csrc: Path) -> str:
    """The same on every system, whatever git does to the ends of lines."""
    sources = {
        path.relative_to(csrc).as_posix(): path
        for path in csrc.rglob("*")
        if path.suffix in (".h", ".cpp", ".cu")
    }
    contents = [(name, sources[name].read_bytes().splitlines()) for name in sorted(sources)]
    return hashlib.sha256(repr(contents).encode()).hexdigest()
