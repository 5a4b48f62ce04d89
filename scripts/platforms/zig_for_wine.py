"""Makes a wheel of Zig's Windows build that also runs under Wine.

Wine 8 fails the calls with which Zig locks, renames and looks for files. In this wheel,
zig.exe imports from a small library of ours in place of ntdll. The compiler itself is unchanged.
"""

import re
import sys
import zipfile
from pathlib import Path

from build_tools import zig
from build_tools.ninja import Build

from ..common import run

_PROGRAM = "ziglang/zig.exe"
_STAND_IN = "ntfix.dll"  # as long as the name that it replaces
_REPLACED = {
    "NtLockFile": "do_nothing",
    "NtUnlockFile": "do_nothing",
    "NtSetInformationFile": "set_information_file",
    "NtQueryAttributesFile": "query_attributes_file",
}


def _build_stand_in(build: Build, program: bytes) -> Path:
    imported = {name.decode() for name in re.findall(rb"(?:Nt|Rtl|Ldr)[A-Z]\w+(?=\0)", program)}
    lines = [f"{name}={_REPLACED.get(name, f'ntdll.{name}')}" for name in sorted(imported)]
    exports = build.folder / "exports.def"
    exports.write_text("\n".join(["EXPORTS", *lines, ""]))
    code = build.compile("zig_for_wine", Path(__file__).with_suffix(".cpp"), ["-O2"])
    library = build.link(_STAND_IN, [code, exports], ["-shared", "-s"])
    build.run()
    return library


def make_wheel(build: Build, folder: Path) -> None:
    """Writes it to `folder`, with a build number that makes pip prefer it to the index's."""
    download = sys.executable, "-m", "pip", "download", "--quiet", "--platform=win_amd64"
    run(*download, "--only-binary=:all:", "--dest", build.folder, zig.REQUIREMENT)
    (original,) = build.folder.glob("ziglang-*.whl")
    folder.mkdir()
    mended = folder / original.name.replace("-py3-", "-1-py3-")
    with zipfile.ZipFile(original) as old, zipfile.ZipFile(mended, "w") as new:
        program = old.read(_PROGRAM)
        new.write(_build_stand_in(build, program), f"ziglang/{_STAND_IN}")
        new.writestr(_PROGRAM, program.replace(b"ntdll.dll\0", _STAND_IN.encode() + b"\0"))
        for name in set(old.namelist()) - {_PROGRAM}:
            new.writestr(name, old.read(name))
