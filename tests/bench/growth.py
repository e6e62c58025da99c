"""How time, memory and the store grow with the files, the bytes and the commands of a session."""

import contextlib
import os
import random
import sqlite3
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from measure import (
    MIB,
    Bench,
    Usage,
    cpu_seconds,
    format_seconds,
    in_turns,
    print_header,
    print_row,
    run,
    usage,
    wall_seconds,
)
from workload import SMALL_MEAN_BYTES, Session, Tree

TREE_ROUNDS = 3
PER_FILE_RATIO_MOST = 1.3
TREE_PEAK_MOST = 150 * MIB
STREAM_PEAK_MOST = 64 * MIB

FLAT_FILES = 20_000
FLAT_EDITS = 21
FLAT_BYTES_MOST = 10 << 10
FLAT_RATIO_MOST = 2
SWEEP_PEAK_RATIO_MOST = 2
CLOSE_RATIO_MOST = 1.2
CHANGE_ROUNDS = 5
SCANS_MOST = {"checkpoint": 1, "diff": 1.3, "restore": 2, "promote": 3}

EARLY_COMMAND = 100
COMMAND_ROUNDS = 101
LATE_RATIO_MOST = 1.2
COMMAND_BYTES_MOST = 2048


def files(bench: Bench) -> list[str]:
    """ten times the files take at most 1.3 times as long a file, and under 150 MiB"""
    sizes = (bench.many_files // 10, bench.many_files)
    used: dict[str, dict[int, list[Usage]]] = defaultdict(lambda: defaultdict(list))
    with bench.scratch() as folder:
        trees = [Tree(folder / f"tree{size}", size, SMALL_MEAN_BYTES) for size in sizes]
        for number in range(TREE_ROUNDS):
            for tree in trees:
                session = Session(bench, folder / f"store{tree.files}-{number}")
                works = {
                    "first capture": session.command("open", "--workspace", tree.root),
                    "`exec` that changes nothing": session.command("exec", "-c", "true"),
                    "new branch": session.command("branch", "copy"),
                }
                for work, command in works.items():
                    os.sync()
                    used[work][tree.files].append(usage(command, folder))

    print_header("work", *(f"per file at {size:,}" for size in sizes), "ratio", "peak memory")
    missed = []
    for work, runs in used.items():
        small, large = (statistics.median(run.wall_seconds for run in runs[size]) / size for size in sizes)
        peak = max(run.peak_bytes for run in runs[bench.many_files])
        ratio = f"{large / small:.2f}"
        print_row(work, f"{small * 1e6:.1f} µs", f"{large * 1e6:.1f} µs", ratio, f"{peak / MIB:.0f} MiB")
        if large > PER_FILE_RATIO_MOST * small:
            missed.append(f"{work}: {ratio} times as long a file, not {PER_FILE_RATIO_MOST}")
        if peak >= TREE_PEAK_MOST:
            missed.append(f"{work}: {peak / MIB:.0f} MiB, not under {TREE_PEAK_MOST // MIB}")
    return missed


def sweeps(bench: Bench) -> list[str]:
    """verify and gc take linear time and flat memory, and close at most 1.2 times as long as rm -r"""
    sizes = (bench.many_files // 10, bench.many_files)
    used: dict[str, dict[int, list[Usage]]] = defaultdict(lambda: defaultdict(list))
    with bench.scratch() as folder:
        trees = [Tree(folder / f"tree{size}", size, SMALL_MEAN_BYTES) for size in sizes]
        sessions = [Session(bench, folder / f"store{tree.files}").open(tree.root) for tree in trees]
        for _ in range(TREE_ROUNDS):
            for size, session in zip(sizes, sessions, strict=True):
                for verb in ("verify", "gc"):
                    used[verb][size].append(usage(bench.tasktrail(session.store, verb), folder))
        run(sessions[-1].command("branch", "copy"))
        os.sync()
        closing = wall_seconds(sessions[-1].command("close"))
        removing = wall_seconds(["rm", "-r", trees[-1].root])

    print_header("work", *(f"CPU per file at {size:,}" for size in sizes), "ratio", "peak memory", "ratio")
    missed = []
    for verb, runs in used.items():
        small, large = (statistics.median(run.cpu_seconds for run in runs[size]) / size for size in sizes)
        least, peak = (max(run.peak_bytes for run in runs[size]) for size in sizes)
        times = (f"{small * 1e6:.1f} µs", f"{large * 1e6:.1f} µs", f"{large / small:.2f}")
        print_row(f"`{verb}`", *times, f"{peak / MIB:.0f} MiB", f"{peak / least:.2f}")
        if large > PER_FILE_RATIO_MOST * small:
            missed.append(f"{verb}: {large / small:.2f} times as long a file, not {PER_FILE_RATIO_MOST}")
        if peak > SWEEP_PEAK_RATIO_MOST * least:
            missed.append(f"{verb}: {peak / least:.2f} times the memory, not {SWEEP_PEAK_RATIO_MOST}")
    print()
    print_header(f"`close` with a branch of {bench.many_files:,} files", "`rm -r`", "ratio")
    print_row(format_seconds(closing), format_seconds(removing), f"{closing / removing:.2f}")
    if closing > CLOSE_RATIO_MOST * removing:
        missed.append(f"close: {closing / removing:.2f} times as long as rm -r, not {CLOSE_RATIO_MOST}")
    return missed


def one_change(bench: Bench) -> list[str]:
    """after one edit, promote takes at most the CPU of 3 scans, restore of 2 and diff of 1.3, at any size"""
    sizes = (bench.many_files // 10, bench.many_files)
    used: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    with bench.scratch() as folder:
        for size in sizes:
            tree = Tree(folder / f"tree{size}", size, SMALL_MEAN_BYTES)
            session = Session(bench, folder / f"store{size}").open(tree.root)
            run(session.command("branch", "copy"))
            edit = f"echo x >> {tree.path_of(0).relative_to(tree.root)}"
            for number in range(CHANGE_ROUNDS):
                session.exec(edit, "-b", "copy")
                for verb, *arguments in (
                    ("promote", "copy"),
                    ("checkpoint", f"round{number}"),
                    ("diff", "base", "branch:main"),
                ):
                    used[verb][size].append(cpu_seconds(session.command(verb, *arguments)))
                session.exec(edit)
                used["restore"][size].append(cpu_seconds(session.command("restore", f"round{number}")))

    print_header("work", *(f"CPU at {size:,}" for size in sizes), "ratio per file", "ratio to `checkpoint`")
    missed = []
    scan = statistics.median(used["checkpoint"][sizes[1]])
    for verb, most in SCANS_MOST.items():
        small, large = (statistics.median(used[verb][size]) for size in sizes)
        growth = large / sizes[1] / (small / sizes[0])
        print_row(
            f"`{verb}`", format_seconds(small), format_seconds(large), f"{growth:.2f}", f"{large / scan:.2f}"
        )
        if growth > PER_FILE_RATIO_MOST:
            missed.append(f"{verb}: {growth:.2f} times as long a file, not {PER_FILE_RATIO_MOST}")
        if large > most * scan:
            missed.append(f"{verb}: {large / scan:.2f} times as long as checkpoint, not {most}")
    return missed


def flat_folder(bench: Bench) -> list[str]:
    """an edit in a folder of 20,000 files adds under 10 KiB, and takes at most twice as long as none"""
    with bench.scratch() as folder:
        workspace = folder / "tree"
        workspace.mkdir()
        for number in range(FLAT_FILES):
            (workspace / f"file{number}.txt").write_text(str(number))
        session = Session(bench, folder / "store").open(workspace)
        session.exec("true")
        at_first = packed_bytes(session.store)
        dice = random.Random(1)
        unchanged, edited = in_turns(
            lambda: session.exec("true"),
            lambda: session.exec(f"echo x >> file{dice.randrange(FLAT_FILES)}.txt"),
            rounds=FLAT_EDITS,
        )
        each_bytes = (packed_bytes(session.store) - at_first) / FLAT_EDITS

    print_header("`exec` with no edit", "with one", "ratio", "archived per edit")
    ratio = edited / unchanged
    print_row(format_seconds(unchanged), format_seconds(edited), f"{ratio:.2f}", f"{each_bytes:,.0f} bytes")
    missed = []
    if ratio > FLAT_RATIO_MOST:
        missed.append(f"an edit in a flat folder: {ratio:.2f} times as long, not {FLAT_RATIO_MOST}")
    if each_bytes >= FLAT_BYTES_MOST:
        missed.append(f"an edit in a flat folder adds {each_bytes:,.0f} bytes, not under {FLAT_BYTES_MOST:,}")
    return missed


def write_noise(path: Path, mib: int) -> None:
    """It does not compress, and no two of its chunks are alike."""
    noise = random.Random(1).randbytes(MIB - 8)
    with path.open("wb") as file:
        for number in range(mib):
            file.write(number.to_bytes(8, "big") + noise)


def large_bytes(bench: Bench) -> list[str]:
    """2 GiB of output, or a file of 2 GiB, takes under 64 MiB"""
    size = f"{bench.huge_mib:,} MiB"
    print_header("work", "time", "peak memory")
    missed = []
    with bench.scratch() as folder:
        workspace = folder / "tree"
        workspace.mkdir()
        write_noise(workspace / "noise", bench.huge_mib)
        session = Session(bench, folder / "store")
        works = {
            f"capture of a file of {size}": session.command("open", "--workspace", workspace),
            "new branch with that file": session.command("branch", "copy"),
            f"{size} of output": session.command("exec", "-c", "cat noise"),
        }
        for work, command in works.items():
            used = usage(command, folder)
            print_row(work, format_seconds(used.wall_seconds), f"{used.peak_bytes / MIB:.0f} MiB")
            if used.peak_bytes >= STREAM_PEAK_MOST:
                missed.append(f"{work}: {used.peak_bytes / MIB:.0f} MiB, not under {STREAM_PEAK_MOST // MIB}")
    return missed


def packed_bytes(store: Path) -> int:
    return sum(pack.stat().st_size for pack in store.glob("archive/packs/*"))


def stored_bytes(store: Path) -> int:
    """A database counts as its pages, wherever they are: its write-ahead log is reused, and does not grow."""
    total = 0
    for path in store.rglob("*"):
        if path.suffix == ".db":
            with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
                query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                total += database.execute(query).fetchone()[0]
        elif path.is_file() and path.suffix not in (".db-wal", ".db-shm"):
            total += path.stat().st_size
    return total


def commands(bench: Bench) -> list[str]:
    """command 100,000 takes at most 1.2 times as long as command 100, and each adds under 2 KiB"""
    print(f"running {bench.commands:,} commands", file=sys.stderr)
    lead = COMMAND_ROUNDS // 2 + 1
    with bench.scratch() as folder:
        young, old = (
            Session(bench, folder / f"{name}-store").open(Tree(folder / name, 100).root)
            for name in ("young", "old")
        )
        at_first = stored_bytes(old.store)
        with young.serve() as of_young, old.serve() as of_old:
            run_early, run_late = of_young.run_true, of_old.run_true
            for run_true, middle in ((run_late, bench.commands), (run_early, EARLY_COMMAND)):
                for _ in range(middle - lead):
                    run_true()
            early, late = in_turns(run_early, run_late, rounds=COMMAND_ROUNDS)
        each_bytes = (stored_bytes(old.store) - at_first) / (bench.commands - lead + COMMAND_ROUNDS)

    print_header(f"command {EARLY_COMMAND}", f"command {bench.commands:,}", "ratio", "stored per command")
    print_row(format_seconds(early), format_seconds(late), f"{late / early:.2f}", f"{each_bytes:,.0f} bytes")
    missed = []
    if late > LATE_RATIO_MOST * early:
        missed.append(f"command {bench.commands:,}: {late / early:.2f} times as long, not {LATE_RATIO_MOST}")
    if each_bytes >= COMMAND_BYTES_MOST:
        missed.append(f"a command adds {each_bytes:,.0f} bytes, not under {COMMAND_BYTES_MOST:,}")
    return missed
