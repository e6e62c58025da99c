#!/usr/bin/env python3
"""Describes the shared library's ABI, or checks it against a release's.

abi.py LIBRARY           prints the description, to keep as a baseline
abi.py LIBRARY BASELINE  fails, and says why, if a program built against the baseline could break
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

HEADERS = Path(__file__).resolve().parents[2] / "src/include"
PUBLIC_ONLY = ["--drop-private-types", "--drop-undefined-syms", "--exported-interfaces-only"]
NO_PLACES = ["--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--short-locs"]
NO_DETAILS = ["--no-architecture", "--no-elf-needed", "--no-parameter-names", "--type-id-style", "hash"]


def describe(library: str) -> str:
    command = ["abidw", "--headers-dir", str(HEADERS), *PUBLIC_ONLY, *NO_PLACES, *NO_DETAILS, library]
    text = subprocess.check_output(command, text=True)
    if "tt_exec_options" not in sizes(ElementTree.fromstring(text)):
        sys.exit(f"{library} does not describe its types; build it with debugging information")
    return text


def sizes(corpus: ElementTree.Element) -> dict[str, int]:
    return {
        struct.attrib["name"]: int(struct.attrib["size-in-bits"])
        for struct in corpus.iterfind(".//class-decl[@size-in-bits]")
    }


def cut_back(corpus: ElementTree.Element, released: dict[str, int]) -> None:
    """Drops the fields that were added after the end of a struct which may grow.

    abidiff can be told to allow those, but it then passes over other changes in the same struct too.
    """
    for struct in corpus.iterfind(".//class-decl[@size-in-bits]"):
        name = struct.attrib["name"]
        if name in released and name.endswith(("_options", "_option")):
            for member in struct.findall("data-member"):
                if int(member.attrib["layout-offset-in-bits"]) >= released[name]:
                    struct.remove(member)
            struct.set("size-in-bits", str(min(int(struct.attrib["size-in-bits"]), released[name])))


def check(library: str, baseline: str) -> int:
    corpus = ElementTree.fromstring(describe(library))
    cut_back(corpus, sizes(ElementTree.parse(baseline).getroot()))
    with tempfile.NamedTemporaryFile(suffix=".abi") as present:
        ElementTree.ElementTree(corpus).write(present.name)
        command = ["abidiff", "--no-default-suppression", "--no-added-syms", baseline, present.name]
        return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    match sys.argv[1:]:
        case [library]:
            sys.stdout.write(describe(library))
        case [library, baseline]:
            sys.exit(check(library, baseline))
        case _:
            sys.exit(__doc__)
