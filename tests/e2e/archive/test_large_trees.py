"""Large trees: what an edit adds to the archive, and what goes on while one is removed or read."""

import os
import pty
import re

import pytest

from driver import PATIENCE_SECONDS, Tasktrail, changed, is_sanitized, result_of, wait_for
from files import populate, snapshot
from kill_scene import is_locked
from system_calls import successful_calls, tracer

KIB = 1 << 10
FLAT = {f"flat/file{number}.txt": str(number) for number in range(3000)}
EDITS = [
    "echo x >> flat/file1500.txt",
    "echo x > flat/file20.new",
    "rm flat/file7.txt",
    "touch flat/file9.txt",
]

needs_ptrace = pytest.mark.skipif(is_sanitized(), reason="LeakSanitizer does not work under ptrace")


def packed_bytes(tt):
    return sum(pack.stat().st_size for pack in (tt.store / "archive/packs").iterdir())


def slowed(call, microseconds):
    """A command that runs another, as if on a busy disk."""
    delay = f"-einject={call}:delay_enter={microseconds}"
    return ["strace", "-f", "--seccomp-bpf", "-o/dev/null", f"-etrace={call}", delay]


def test_edits_in_a_flat_folder_add_little_here_and_where_they_are_imported(tt, workspace):
    populate(workspace, FLAT)
    session = tt.open()
    at_first = packed_bytes(tt)
    steps = [session.exec(edit) for edit in EDITS * 2]
    assert changed(steps[0]) == {"flat/file1500.txt": "modified"}
    # The folder's listing alone takes over 100 KiB.
    assert packed_bytes(tt) - at_first < len(steps) * 12 * KIB
    session.json("close")
    session.json("export", "-o", tt.place / "bundle")

    (tt.place / "elsewhere").mkdir()
    other = Tasktrail(tt.place / "elsewhere")
    other.json("import", tt.place / "bundle")
    assert packed_bytes(other) <= packed_bytes(tt)
    assert other.json("verify") == tt.json("verify")
    other.json("extract", "task", f"@{steps[-1]['seq']}", other.place / "tree")
    assert snapshot(other.place / "tree") == snapshot(workspace)


def test_gc_and_a_new_index_keep_a_listing_that_shares_its_parts_with_a_deleted_one(tt, workspace):
    populate(workspace, FLAT | {"flat/file1000.private-name": ""})
    tt.open(name="old").json("close")
    (workspace / "flat/file1000.private-name").unlink()
    kept = tt.open(name="kept")
    tt.json("delete", "old")
    assert 0 < tt.json("gc")["objects_removed"] < 30
    assert kept.is_sound()
    (tt.store / "archive/index.db").unlink()
    assert kept.is_sound()
    assert tt.json("gc")["objects_removed"] == 0
    assert kept.exec("true")["changes"] == []


@needs_ptrace
@pytest.mark.parametrize(
    ("call", "scans"),
    [("promote copy", 2), ("restore base -b copy", 1), ("diff base branch:copy", 1), ("checkpoint new", 1)],
)
def test_a_call_looks_at_each_unchanged_file_of_a_branch_once(tt, workspace, call, scans):
    session = tt.open(workspace=populate(workspace, {"quiet/bystander": "a", "busy/edited": "b"}))
    session.branch("copy").shell("echo c > busy/edited; echo d > added")
    trace = tt.place / "trace"
    strace = [word for word in tracer(trace, "%%stat") if word != "-s0"]
    session.json(*call.split(), under=strace)
    calls = successful_calls(trace.read_text().splitlines())
    assert sum('"bystander"' in arguments for _, arguments, _ in calls) == scans
    session.json("checkpoint", "after", "-b", "copy")
    session.json("checkpoint", "after-main")
    assert "outside" not in [step["kind"] for step in session.log()]


def progress_of(tt, *arguments, under):
    """The activities that it shows on a terminal. The line must be cleared at the end."""
    ours, theirs = pty.openpty()
    job = tt.start(*arguments, stderr=theirs, env={"TERM": "xterm", "NO_COLOR": "1"}, under=under)
    assert job.wait(PATIENCE_SECONDS) == 0
    os.write(theirs, b"end")
    seen = b""
    while not seen.endswith(b"end"):
        seen += os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert seen.endswith(b"\r\x1b[Kend")
    return set(re.findall(r"([a-z]+): \d+ files?", seen.decode()))


@needs_ptrace
def test_close_gc_and_verify_show_their_progress(tt, workspace):
    session = tt.open(workspace=populate(workspace, {f"file{number}": str(number) for number in range(30)}))
    session.branch("copy")
    assert "verifying" in progress_of(tt, "verify", under=slowed("pread64", 12_000))
    assert "removing" in progress_of(tt, "close", "task", under=slowed("unlinkat", 12_000))
    populate(tt.store / "sessions/orphan", {str(number): "" for number in range(30)})
    assert "removing" in progress_of(tt, "gc", under=slowed("unlinkat", 12_000))


@needs_ptrace
def test_gc_keeps_no_one_out_of_the_archive_while_it_removes_a_folder(tt, session):
    orphan = populate(tt.store / "sessions/orphan", {str(number): "" for number in range(30)})
    job = tt.start("gc", "--json", under=slowed("unlinkat", 30_000))
    wait_for(lambda: not (orphan / "0").exists() or not (orphan / "1").exists())
    assert not is_locked(tt.store / "archive/gc.lock")
    assert result_of(job, "gc")["folders_removed"] == 1
    assert not orphan.exists()
    assert session.is_sound()
