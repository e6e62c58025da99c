"""A store in use, in which calls are killed, and all that must hold after each kill."""

import fcntl
import itertools
import json
import os
import signal
import struct
import subprocess
import sys
from pathlib import Path

from driver import PROGRAM, Tasktrail, words
from files import populate, snapshot
from leases import grant

KILLER = Path(__file__).with_name("killer.py")
STORE_FILES = {"locks", "etc-listings", "archive/gc.lock", "archive/index.lock"} | {
    f"{database}{suffix}" for database in ("audit.db", "archive/index.db") for suffix in ("", "-wal", "-shm")
}


def is_locked(path):
    """Whether anyone has a lock on any byte of it."""
    layout = "hhqqi"
    with path.open("rb") as file:
        answer = fcntl.fcntl(
            file, fcntl.F_OFD_GETLK, struct.pack(layout, fcntl.F_WRLCK, 0, 0, 0, 0) + bytes(8)
        )
    return struct.unpack_from(layout, answer)[0] != fcntl.F_UNLCK


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


class Scene:
    """A store with the open session "task", whose workspace has folders, links, a .git and excluded files."""

    def __init__(self, place, rng, backend):
        place.mkdir()
        self.tt = Tasktrail(place)
        self.rng = rng
        self.serial = itertools.count(1)
        self.acknowledged = set()
        self.commands_run = set()
        self.calls_made = set()

        # Commands and handlers tell of themselves by a FIFO, which even a trial can write to.
        signs = place / "signs"
        signs.mkdir()
        self.witness, self.cue = signs / "witness", signs / "cue"
        os.mkfifo(self.witness)
        os.mkfifo(self.cue)
        self.witness_fd = os.open(self.witness, os.O_RDWR | os.O_NONBLOCK)

        contents = {f"d{i % 4}/f{i}": rng.randbytes(rng.randrange(3000)) for i in range(20)}
        contents |= {f".git/objects/o{i}": f"object {i}" for i in range(6)}
        populate(self.tt.workspace, contents | {"large": rng.randbytes(200_000), "cache/kept": "excluded"})
        (self.tt.workspace / "link").symlink_to("d0")
        self.policy = ["--backend", backend, "--exclude", "cache"]
        self.policy += ["--rw", signs] if backend == "bwrap" else []
        self.session = self.tt.open(*self.policy)
        grant(
            self.session,
            f'echo "call $1" > {self.witness}\n'
            f'[ "$2" = endless ] && {{ (sh -c "echo > {self.cue}; exec sleep 300" &); sleep 300; }}\n'
            'echo "$1"',
        )

    def name(self, stem):
        return f"{stem}-{next(self.serial)}"

    def acknowledge(self, step):
        """Notes what a caller was told. Of a step that still runs, that is only its start."""
        start = (step["session"], step["seq"], step["kind"], step["command"], step["tree_before"])
        self.acknowledged.add(start)
        if step["outcome"] != "running":
            self.acknowledged.add((*start, step["outcome"], step["exit_code"], step["tree_after"]))
        return step

    def last_seq(self):
        return self.session.json("status")["steps"]

    def step_after(self, seq):
        """The step that the killed call began, if it did."""
        steps = [step for step in self.session.log("--after", seq) if step["kind"] != "outside"]
        assert len(steps) <= 1, steps
        return steps[0] if steps else None

    def run_killer(self, order, verb, *arguments, store=None, at_once=False):
        """Gives the killer's result, with the `answer` that the caller printed, if any.

        With `at_once`, a query comes without waiting for the processes that the call had started.
        """
        output = self.tt.place / "killed.out"
        order = {"victim": "caller", "store": str(store or self.tt.store), "output": str(output)} | order
        argv = [sys.executable, "-IS", KILLER, json.dumps(order), PROGRAM, verb, "--json", *arguments]
        # LeakSanitizer cannot work in a process that is traced.
        env = {
            "ASAN_OPTIONS": f"{self.tt.env['ASAN_OPTIONS']}:detect_leaks=0",
            "TASKTRAIL_STORE": order["store"],
        }
        with subprocess.Popen(
            words(argv), env=self.tt.environment(env), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        ) as killer:
            result = json.loads(killer.stdout.readline())
            if at_once:
                self.session.json("status")
            assert json.loads(killer.stdout.readline()) == [], "processes were left running"

        printed = output.read_bytes()
        self.tt.check_sanitizers(printed)
        result["hit"] = result["victim"] == -signal.SIGKILL
        assert result["hit"] or (result["victim"], result["caller"]) == (0, 0), printed
        result["answer"] = json.loads(printed) if printed.endswith(b"}\n") else {}
        if "seq" in result["answer"]:
            self.acknowledge(result["answer"])
        return result

    def check(self, store=None):
        """What must hold after any kill."""
        store = store or self.tt.store
        for path in [*store.glob("*"), *store.glob("archive/*"), *store.glob("archive/packs/*")]:
            assert path.is_dir() or not is_locked(path), f"{path} is still locked"
        assert self.tt.json("verify", "--store", store)["ok"]
        self.check_trail()
        assert not list(self.tt.workspace.rglob(".tasktrail-*")), "a temporary file was left"
        assert (self.tt.workspace / "cache/kept").read_text() == "excluded"

    def check_trail(self):
        columns = "session, seq, kind, command, tree_before, outcome, exit_code, tree_after"
        rows = json.loads(self.tt.bytes("sql", "--json", f"SELECT {columns} FROM steps"))["rows"]
        assert [row for row in rows if row[5] == "running"] == []
        recorded = {tuple(row[:size]) for row in rows for size in (5, 8)}
        assert self.acknowledged <= recorded, "a step that a caller was told of is lost"

        try:
            signs = os.read(self.witness_fd, 1 << 16).decode().splitlines()
        except BlockingIOError:
            signs = []
        for what, name in map(str.split, signs):
            (self.commands_run if what == "command" else self.calls_made).add(name)
            if what == "call":
                assert self.tt.rows(f"SELECT count(*) FROM lease_calls WHERE argv LIKE '%\"{name}\"%'") == [
                    [1]
                ]
            else:
                assert sum(f"command {name} " in (row[3] or "") for row in rows) == 1, "it ran unrecorded"

    def go_on(self):
        """The session takes another command, which sees the workspace as it is."""
        name = self.name("next")
        step = self.acknowledge(self.session.exec(f"echo {name} | tee latest"))
        assert (step["exit_code"], step["stdout"]["text"], step["overlapped"]) == (0, f"{name}\n", False)
        assert [change["path"] for change in step["changes"]] == ["latest"]

    def clear(self):
        """Once every session is closed and deleted, gc must leave nothing of them, or of any kill."""
        files = snapshot(self.tt.workspace)
        for [name] in self.tt.rows("SELECT session FROM sessions"):
            self.tt.json("close", name)
            self.tt.json("delete", name)
        self.tt.json("gc")
        assert files_under(self.tt.store) - STORE_FILES == set()
        assert [*self.tt.store.glob("sessions/*"), *self.tt.store.glob("tmp/*")] == []
        assert snapshot(self.tt.workspace) == files
        os.close(self.witness_fd)
        self.tt.finish()
