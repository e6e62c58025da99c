"""What the benchmarks work on: generated trees, sessions, and a server."""

import contextlib
import functools
import json
import random
import string
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import Bench, Command, run

SOURCE_MEAN_BYTES = 16 << 10
SMALL_MEAN_BYTES = 2 << 10
FOLDER_ENTRIES = 20
EDITED_FILES = 10
SESSION = "bench"

Step = dict[str, Any]


@functools.cache
def corpus() -> bytes:
    """About 4 MiB of lines that compress as source code does, with a few words common and most rare."""
    dice = random.Random(1)
    names = ["".join(dice.choices(string.ascii_lowercase, k=dice.randint(3, 11))) for _ in range(4096)]
    words = iter(dice.choices(names, [1 / rank for rank in range(1, len(names) + 1)], k=400_000))
    return "".join(
        f"    {a} = {b}({c}, {d});\n" for a, b, c, d in zip(words, words, words, words, strict=True)
    ).encode()


class Tree:
    """Text files, no two alike, in two levels of folders. The same arguments give the same tree."""

    def __init__(self, root: Path, files: int, mean_bytes: int = SOURCE_MEAN_BYTES) -> None:
        self.root = root
        self.files = files
        self.edits = 0
        dice, text = random.Random(files), corpus()
        for number in range(files):
            path = self.path_of(number)
            if number % FOLDER_ENTRIES == 0:
                path.parent.mkdir(parents=True)
            size = min(int(dice.expovariate(1 / mean_bytes)), len(text) // 2)
            start = dice.randrange(len(text) - size)
            path.write_bytes(b"/* unit %d */\n" % number + text[start : start + size])

    def path_of(self, number: int) -> Path:
        module = number // FOLDER_ENTRIES
        return self.root / f"package{module // FOLDER_ENTRIES}/module{module}/unit{number}.c"

    def edit(self) -> None:
        """Adds a new line to each of ten files, evenly spread."""
        self.edits += 1
        for place in range(EDITED_FILES):
            with self.path_of(place * self.files // EDITED_FILES).open("a") as file:
                file.write(f"/* edit {self.edits} */\n")


def expect_success(step: Step) -> Step:
    """A quick command counts only if it ran."""
    if step.get("exit_code") != 0:
        sys.exit(f"a command did not succeed: {json.dumps(step)[:2000]}")
    return step


@dataclass(frozen=True)
class Session:
    """The one session of a store."""

    bench: Bench
    store: Path

    def command(self, verb: str, *arguments: str | Path) -> Command:
        return self.bench.tasktrail(self.store, verb, SESSION, *arguments)

    def open(self, workspace: Path, *policy: str) -> "Session":
        run(self.command("open", "--workspace", workspace, *policy))
        return self

    def exec(self, text: str, *options: str) -> Step:
        return expect_success(json.loads(subprocess.check_output(self.command("exec", *options, "-c", text))))

    @contextlib.contextmanager
    def serve(self) -> Iterator["Server"]:
        command: Command = [self.bench.build / "tasktrail", "serve", "--store", self.store]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            yield Server(process)


@dataclass(frozen=True)
class Server:
    """A server of that session. Each call waits for its answer."""

    process: subprocess.Popen[bytes]

    def call(self, method: str, **params: object) -> Step:
        assert self.process.stdin and self.process.stdout
        params["session"] = SESSION
        request = {"jsonrpc": "2.0", "id": 0, "method": method, "params": params}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        answer = json.loads(self.process.stdout.readline())
        result: Step = answer.get("result") or sys.exit(f"{method} failed: {answer}")
        return result

    def run_true(self, **params: object) -> Step:
        return expect_success(self.call("exec", command="true", **params))
