"""Fuzzes each target in turn, under AddressSanitizer and UBSan.

A target starts from its inputs in tests/fuzz/corpus, and from what earlier runs grew in the build folder. An
input that finds a fault is left in the build folder too; add it to the corpus along with the fix.
"""

import argparse
import os
import re
import resource
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
WORD_MAX_BYTES = 64  # libFuzzer's limit
INPUT_MAX_BYTES = 16384
SANITIZER_OPTIONS = {"ASAN_OPTIONS": "quarantine_size_mb=64", "UBSAN_OPTIONS": "print_stacktrace=1"}
MEMORY = Path("/dev/shm")
C_CONSTANT = re.compile(rb"""/\*.*?\*/|#include[^\n]*|'(?:\\.|[^'\\])+'|"((?:\\.|[^"\\])*)\"""", re.DOTALL)


@dataclass
class Result:
    cpu_seconds: float
    executions: int
    edges: int
    passed: bool


def list_targets(fuzzer: Path) -> dict[str, list[str]]:
    lines = subprocess.run([fuzzer], check=True, capture_output=True, text=True).stdout.splitlines()
    return {name: sources for name, *sources in map(str.split, lines)}


def write_dictionary(sources: list[str], path: Path) -> None:
    """A parser's string constants are the keys and markers that it looks for."""
    words = {b"\n%%\n"}
    for source in (file for pattern in sources for file in ROOT.glob(pattern)):
        for constant in C_CONSTANT.findall(source.read_bytes()):
            words.add(constant.decode("unicode_escape").encode("latin-1", errors="ignore"))
    wanted = sorted(
        word for word in words if 0 < len(word) <= WORD_MAX_BYTES and not re.search(rb"%[.a-z]|\{s", word)
    )
    path.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in wanted))


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(fuzzer: Path, name: str, sources: list[str], folder: Path, seconds: int) -> Result:
    grown, dictionary, log = folder / "corpus", folder / "dictionary", folder / "log"
    grown.mkdir(parents=True, exist_ok=True)
    write_dictionary(sources, dictionary)
    options = [
        f"--target={name}",
        f"-dict={dictionary}",
        f"-artifact_prefix={folder}/",
        f"-max_len={INPUT_MAX_BYTES}",
    ]
    options += ["-len_control=20", "-timeout=60", "-report_slow_units=60", f"-max_total_time={seconds}"]
    options += ["-rss_limit_mb=1536", "-malloc_limit_mb=512", "-print_final_stats=1", "-print_funcs=0"]
    # Stores are synced, which costs nothing in memory.
    parent = MEMORY if os.access(MEMORY, os.W_OK) else None
    with (
        tempfile.TemporaryDirectory(prefix="tasktrail-fuzz-", dir=parent) as scratch,
        log.open("wb") as output,
    ):
        env = {**SANITIZER_OPTIONS, **os.environ, "TMPDIR": scratch}
        argv = [str(fuzzer), *options, str(grown), str(HERE / "corpus" / name)]
        before = children_cpu_seconds()
        process = subprocess.run(
            argv, check=False, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env
        )
        used = children_cpu_seconds() - before

    text = log.read_text(errors="replace")
    if process.returncode != 0:
        report = re.split(r"^#\d+\t.*\n", text, flags=re.MULTILINE)[-1]
        print(report[:8000], file=sys.stderr)
        for saved in re.findall(r"Test unit written to (.*)", text):
            print("To see it again:", shlex.join([str(fuzzer), f"--target={name}", saved]), file=sys.stderr)

    def last(pattern: str) -> int:
        return int([0, *re.findall(pattern, text)][-1])

    return Result(
        used, last(r"number_of_executed_units: (\d+)"), last(r" cov: (\d+)"), process.returncode == 0
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__, allow_abbrev=False)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="default: all of them")
    parser.add_argument("--seconds", type=int, default=60, metavar="N", help="time for each (default: 60)")
    parser.add_argument("--list", action="store_true", help="only name the targets")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()

    fuzzer = options.build / "tests/fuzz/fuzzer"
    targets = list_targets(fuzzer)
    for name in options.targets:
        if name not in targets:
            parser.error(f"there is no target '{name}'; choose from: {', '.join(targets)}")
    if options.seconds <= 0:
        parser.error("--seconds must be positive")
    if options.list:
        print(*targets, sep="\n")
        return 0

    print(f"{'target':18}{'CPU s':>7}{'executions':>12}{'edges':>7}", flush=True)
    failed = False
    for name in options.targets or targets:
        folder = options.build / "runs" / name
        result = fuzz(fuzzer, name, targets[name], folder, options.seconds)
        verdict = "ok" if result.passed else f"FAILED: see {folder / 'log'}"
        print(
            f"{name:18}{result.cpu_seconds:7.0f}{result.executions:12}{result.edges:7}  {verdict}", flush=True
        )
        failed |= not result.passed
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
