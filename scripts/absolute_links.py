"""Rewrites the README's links and pictures for PyPI's page, where relative ones lead nowhere."""

import argparse
import re

from .common import ROOT

_RELATIVE_LINK = re.compile(r"(!?)(\[[^\]]*\])\((?!https?:|#)([^)\s]+)\)")


def with_absolute_links(text: str, repository: str, ref: str) -> str:
    def absolute(link: re.Match[str]) -> str:
        picture, label, path = link.groups()
        page = f"https://github.com/{repository}/blob/{ref}"
        file = f"https://raw.githubusercontent.com/{repository}/{ref}"
        return f"{picture}{label}({file if picture else page}/{path})"

    return _RELATIVE_LINK.sub(absolute, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", help="on GitHub, as owner/name")
    parser.add_argument("ref", help="the tag or the commit that the links lead to")
    options, readme = parser.parse_args(), ROOT / "README.md"
    text = with_absolute_links(readme.read_text("utf-8"), options.repository, options.ref)
    readme.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
