"""Runs the benchmarks, and prints their figures as Markdown. Exits with 1 if one misses its target."""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import growth
import layers
import peers
import scale
import serving
from measure import Bench, describe_machine

# Each prints its tables, and returns the targets that it missed.
BENCHMARKS: dict[str, Callable[[Bench], list[str]]] = {
    "served": peers.served,
    "exec": peers.from_shell,
    "traced": peers.traced,
    "capture": peers.first_capture,
    "recapture": peers.later_capture,
    "branch": peers.branch,
    "output": peers.output,
    "download": peers.download,
    "trial": peers.trial,
    "image": layers.from_image,
    "layer": layers.branch,
    "layertrial": layers.trial,
    "persistent": layers.persistent,
    "idle": layers.idle,
    "files": growth.files,
    "change": growth.one_change,
    "sweeps": growth.sweeps,
    "flat": growth.flat_folder,
    "bytes": growth.large_bytes,
    "commands": growth.commands,
    "lookups": scale.lookups,
    "streams": scale.streams,
    "serving": serving.serving,
}

# The members of Bench: each one's default, its least value, and what it counts.
SIZES = {
    "files": (5000, 10, "files in the tree of capture, recapture, branch, trial, image, layer and idle"),
    "many_files": (80_000, 100, "files in the larger tree of files, change and sweeps; half in served"),
    "output_mib": (512, 1, "MiB printed in output"),
    "huge_mib": (2048, 1, "MiB of the output and of the file in bytes"),
    "commands": (100_000, 200, "commands in the long session of commands"),
    "requests": (20_000, 1000, "commands sent to the one server of serving"),
    "steps": (1_000_000, 1000, "steps in the large store of lookups and streams"),
}


def option_of(size: str) -> str:
    return "--" + size.replace("_", "-")


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:11}{function.__doc__}" for name, function in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"benchmarks:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="the benchmarks to run (default: all)")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    for size, (default, _, meaning) in SIZES.items():
        text = f"{meaning} (default: {default})"
        parser.add_argument(option_of(size), type=int, default=default, metavar="N", help=text)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work here, and reuse the large stores")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark is named '{name}'; there are: {', '.join(BENCHMARKS)}")
    for size, (_, least, _) in SIZES.items():
        if getattr(arguments, size) < least:
            parser.error(f"{option_of(size)} must be at least {least}")
    if arguments.steps % 1000:
        parser.error("--steps must be a multiple of 1000")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    missed: list[str] = []
    with contextlib.ExitStack() as stack:
        folder = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tasktrail-")))
        folder.mkdir(parents=True, exist_ok=True)
        sizes = {size: getattr(arguments, size) for size in SIZES}
        bench = Bench(arguments.build.resolve(), folder.resolve(), **sizes)
        print(describe_machine())
        for name in arguments.names or BENCHMARKS:
            print(f"\n## {name}\n", flush=True)
            missed += BENCHMARKS[name](bench)
    print("\n## Missed targets\n")
    print("\n".join(f"- {target}" for target in missed) or "None.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
