"""From a trace of each verb that writes: bytes are synced before anything refers to them."""

import pytest

from scene import WRITING, Scene
from sync_order import Disk, tracer

# A search and a score write from several threads, each with a pack of its own.
TRACED = sorted(WRITING.keys() - {"search", "score"})
CHANGES_WORKSPACE = {"exec", "background", "restore", "promote", "put"}
RECORDS_NOTHING = {"gc", "export", "export-atif", "report"}


def trace_of(tt, name):
    """Makes the call. Gives a model of the disk, and what happened to it, still to be followed."""
    scene = Scene(tt)
    existing = set(scene.world.rglob("*"))
    trace = tt.place / "trace"
    # LeakSanitizer cannot work in a process that is traced.
    env = {"ASAN_OPTIONS": f"{tt.env['ASAN_OPTIONS']}:detect_leaks=0"}
    done = tt.run(*WRITING[name].arguments, stdin=WRITING[name].stdin, under=tracer(trace), env=env)
    assert done.returncode == 0, (done.stdout, done.stderr)
    disk = Disk(scene.world / "out/deep/store" if name == "first-open" else tt.store, tt.place)
    return disk, disk.follow(trace, existing)


@pytest.mark.parametrize("name", TRACED)
def test_nothing_refers_to_bytes_that_a_power_cut_could_lose(tt, name):
    disk, events = trace_of(tt, name)
    touched_workspace = False
    for what, path in events:
        if path.is_relative_to(tt.workspace) or (path.is_relative_to("/workspace") and name != "trial"):
            touched_workspace = True
            assert disk.commits > 0, "the workspace changed before the intent was committed"
            disk.require(f"{path} changed", disk.trail_log)
        if what == "create" and path.parent == tt.workspace.parent / "out" and path.suffix != ".html":
            assert path not in disk.unsynced_bytes, "an export appeared before it was synced"
    disk.require("it ended", disk.trail_log, disk.index_log, *disk.written_packs())
    disk.require("it ended", *(tt.workspace.parent / "out").glob("*.zst"))
    assert disk.faults == []
    assert (disk.commits > 0) == (name not in RECORDS_NOTHING)
    assert touched_workspace or name not in CHANGES_WORKSPACE


def test_a_missing_sync_is_noticed(tt):
    disk, events = trace_of(tt, "put")
    trace = tt.place / "trace"
    lines = trace.read_text().splitlines()
    trace.write_text("\n".join(line for line in lines if not ("sync(" in line and ".pack>" in line)))
    assert list(events)
    assert disk.faults[0].startswith("the index was committed before")
