"""Images, layered branches and persistent sandboxes."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from measure import MIB, Bench, in_turns, print_header, print_row, run
from peers import BURST_COMMANDS, FEW_FILES, Match, new_paths, pause, plain_bwrap, report
from workload import SMALL_MEAN_BYTES, Session, Tree

IDLE_SESSIONS = 100
BRANCH_ROUNDS = 7


def make_image(tree: Tree) -> str:
    """A `docker save` archive with this machine's bash, and the tree as its working directory."""
    layer, config, manifest, archive = (
        tree.root.with_suffix(s) for s in (".layer", ".config", ".json", ".tar")
    )
    bash = shutil.which("bash") or "/bin/bash"
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", bash], text=True))
    with tarfile.open(layer, "w", dereference=True) as tar:
        for path, name in [
            (bash, "bin/bash"),
            (str(tree.root), "app"),
            *((path, path) for path in libraries),
        ]:
            tar.add(path, name)
    rootfs = {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer.read_bytes()).hexdigest()]}
    config.write_text(json.dumps({"os": "linux", "config": {"WorkingDir": "/app"}, "rootfs": rootfs}))
    manifest.write_text(json.dumps([{"Config": config.name, "Layers": [layer.name]}]))
    with tarfile.open(archive, "w") as tar:
        for member, name in ((layer, layer.name), (config, config.name), (manifest, "manifest.json")):
            tar.add(member, name)
    return f"docker-archive:{archive}"


def disk_bytes(folder: Path) -> int:
    """An overlay's work directory is empty, and only root may enter it."""
    listed = subprocess.run(["du", "-sk", folder], capture_output=True, check=False)
    return int(listed.stdout.split()[0]) * 1024


def memory_bytes(store: Path) -> int:
    """The proportional set size of the processes whose arguments name the store."""
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if bytes(store) in (process / "cmdline").read_bytes():
                sizes = re.findall(r"^Pss:\s*(\d+)", (process / "smaps_rollup").read_text(), re.MULTILINE)
                total += sum(map(int, sizes)) * 1024
    return total


def report_sizes(*rows: tuple[str, float, int]) -> list[str]:
    print_header("what", "size", "at most")
    for what, size, most_mib in rows:
        print_row(what, f"{size / MIB:.2f} MiB", f"{most_mib} MiB")
    return [f"{what}: {size / MIB:.2f} MiB, not {most}" for what, size, most in rows if size > most * MIB]


def from_image(bench: Bench) -> list[str]:
    """run -c true from a pulled image, beside bwrap and beside an image ten times the size"""
    with bench.scratch() as folder:
        trees = [Tree(folder / f"tree{n}", n * bench.files, SMALL_MEAN_BYTES) for n in (1, 10)]
        small, large = (
            bench.tasktrail(folder / "store", "run", "--image", make_image(tree), "-c", "true")
            for tree in trees
        )
        run(small)
        run(large)
        os.sync()
        bwrap = plain_bwrap(trees[0].root)
        ours, larger, theirs = in_turns(lambda: run(small), lambda: run(large), lambda: run(bwrap), rounds=21)
    return report(
        Match(f"`run -c true` from an image of {bench.files:,} files", "bwrap", 6.0, (ours, theirs)),
        Match("the same, with ten times the files", "run", 1.2, (larger, ours)),
    )


def branch(bench: Bench) -> list[str]:
    """a new layered branch, beside cp -a"""
    with bench.scratch() as folder:
        tree, paths = Tree(folder / "tree", bench.files), new_paths(folder)
        session = Session(bench, folder / "store").open(tree.root, "--branches", "layer")
        run(session.command("branch", "first"))
        before = disk_bytes(session.store / "sessions")
        seconds = in_turns(
            lambda: run(session.command("branch", next(paths).name)),
            lambda: run(["cp", "-a", tree.root, next(paths)]),
            rounds=BRANCH_ROUNDS,
            prepare=os.sync,
        )
        each = (disk_bytes(session.store / "sessions") - before) / BRANCH_ROUNDS
    missed = report(Match(f"new layered branch, {bench.files:,} files", "cp -a", 0.05, seconds))
    print()
    return missed + report_sizes(("disk of a layered branch", each, 1))


def trial(bench: Bench) -> list[str]:
    """a served trial as a layer, beside cp -a"""
    with bench.scratch() as folder:
        tree, paths = Tree(folder / "tree", bench.files), new_paths(folder)
        with Session(bench, folder / "store").open(tree.root, "--branches", "layer").serve() as server:
            seconds = in_turns(
                lambda: server.run_true(trial=True),
                lambda: run(["cp", "-a", tree.root, next(paths)]),
                rounds=BRANCH_ROUNDS,
                prepare=os.sync,
            )
    return report(Match(f"a trial as a layer, {bench.files:,} files", "cp -a", 0.1, seconds))


def persistent(bench: Bench) -> list[str]:
    """commands through serve in a persistent sandbox, back to back, beside bwrap"""
    with bench.scratch() as folder, contextlib.ExitStack() as stack:
        tree = Tree(folder / "tree", FEW_FILES)
        session = Session(bench, folder / "store").open(tree.root, "--environment", "persistent")
        stack.callback(run, session.command("close"))
        bwrap = plain_bwrap(tree.root)
        with session.serve() as server:
            seconds = in_turns(
                server.run_true, lambda: run(bwrap), rounds=7, prepare=pause, calls=BURST_COMMANDS
            )
    return report(Match("served commands in a persistent sandbox, back to back", "bwrap", 0.5, seconds))


def idle(bench: Bench) -> list[str]:
    """the disk and memory of 100 sessions of one image that have each changed a file"""
    with bench.scratch() as folder, contextlib.ExitStack() as stack:
        image, store = make_image(Tree(folder / "tree", bench.files, SMALL_MEAN_BYTES)), folder / "store"
        run(bench.tasktrail(store, "run", "--image", image, "-c", "true"))
        before = disk_bytes(store)
        for name in (f"s{number}" for number in range(IDLE_SESSIONS)):
            run(bench.tasktrail(store, "open", name, "--image", image))
            stack.callback(run, bench.tasktrail(store, "close", name))
            run(bench.tasktrail(store, "exec", name, "-c", f"echo {name} > new"))
        disk, memory = disk_bytes(store) - before, memory_bytes(store)
    return report_sizes(
        ("disk of an idle session", disk / IDLE_SESSIONS, 2),
        ("memory of an idle session", memory / IDLE_SESSIONS, 5),
    )
