"""tasktrail beside the tool that would do each job without it."""

import itertools
import os
import socketserver
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from measure import MIB, Bench, Command, format_seconds, in_turns, print_header, print_row, run
from workload import EDITED_FILES, SMALL_MEAN_BYTES, Session, Tree

FEW_FILES = 100
PAUSE_SECONDS = 0.05
BURST_COMMANDS = 40
BUILD_SOURCES = 30
BUILD = "for source in *.c; do cc -O2 -c $source -o /tmp/out.o || exit; done"


@dataclass(frozen=True)
class Match:
    work: str
    peer: str
    ratio_most: float
    seconds: Sequence[float]  # tasktrail's, then the peer's


def report(*matches: Match) -> list[str]:
    print_header("work", "tasktrail", "peer", "its time", "ratio", "at most")
    missed = []
    for match in matches:
        ours, theirs = match.seconds
        ratio, most = f"{ours / theirs:.2f}", f"{match.ratio_most:.2f}"
        print_row(match.work, format_seconds(ours), f"`{match.peer}`", format_seconds(theirs), ratio, most)
        if ours > match.ratio_most * theirs:
            missed.append(f"{match.work}: {ratio} times `{match.peer}`, not {most}")
    return missed


def new_paths(folder: Path) -> Iterator[Path]:
    return (folder / f"new{number}" for number in itertools.count())


def pause() -> None:
    time.sleep(PAUSE_SECONDS)


def plain_bwrap(workspace: Path, text: str = "true") -> Command:
    """`bash -c TEXT` with the same namespaces and folders, and nothing recorded."""
    words: list[str | Path] = ["bwrap", "--unshare-all", "--new-session", "--cap-drop", "ALL"]
    for folder in map(Path, ("/usr", "/etc", "/bin", "/lib", "/lib64")):
        if folder.is_symlink():
            words += ["--symlink", folder.readlink(), folder]
        elif folder.exists():
            words += ["--ro-bind", folder, folder]
    words += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--bind", workspace, "/workspace"]
    return [*words, "--chdir", "/workspace", "bash", "-c", text]


def git(repository: Path, tree: Tree, *arguments: str) -> None:
    """The repository is outside the tree, where tasktrail would capture it too. The user's settings, and
    git's housekeeping in the background, are off."""
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
    env |= {"GIT_DIR": str(repository), "GIT_WORK_TREE": str(tree.root)}
    settings = ["gc.auto=0", "maintenance.auto=false", "user.name=Bench", "user.email=bench@example.invalid"]
    command = ["git", *(word for setting in settings for word in ("-c", setting)), *arguments]
    subprocess.run(command, cwd=tree.root, env=env, stdout=subprocess.DEVNULL, check=True)


def git_capture(repository: Path, tree: Tree) -> None:
    if not repository.exists():
        git(repository, tree, "init", "--quiet")
    git(repository, tree, "add", "-A")
    git(repository, tree, "write-tree")


def open_on(bench: Bench, tree: Tree) -> Session:
    session = Session(bench, tree.root.with_name("store")).open(tree.root)
    os.sync()
    return session


def served(bench: Bench) -> list[str]:
    """a command through serve, after a pause and back to back, beside bwrap"""
    with bench.scratch() as folder:
        small = Tree(folder / "small", FEW_FILES)
        large = Tree(folder / "large", bench.many_files // 2, SMALL_MEAN_BYTES)
        bwrap, stores = plain_bwrap(small.root), new_paths(folder)

        def seconds(tree: Tree, *policy: str, rounds: int = 61, calls: int = 1) -> list[float]:
            session = Session(bench, next(stores)).open(tree.root, *policy)
            os.sync()
            with session.serve() as server:
                return in_turns(
                    server.run_true, lambda: run(bwrap), rounds=rounds, prepare=pause, calls=calls
                )

        guarded = min(path.name for path in small.root.iterdir())
        return report(
            Match("a command through `serve`, after a pause", "bwrap", 0.7, seconds(small)),
            Match(f"the same, on {bench.many_files // 2:,} files", "bwrap", 1.0, seconds(large)),
            Match("the same, with `--protect`", "bwrap", 0.8, seconds(small, "--protect", guarded)),
            Match("the same, back to back", "bwrap", 1.1, seconds(small, rounds=7, calls=BURST_COMMANDS)),
        )


def from_shell(bench: Bench) -> list[str]:
    """one exec as a process of its own, beside bwrap"""
    with bench.scratch() as folder:
        tree = Tree(folder / "tree", FEW_FILES)
        session, bwrap = open_on(bench, tree), plain_bwrap(tree.root)
        seconds = in_turns(lambda: session.exec("true"), lambda: run(bwrap), rounds=101)
    return report(Match("one `exec` from the shell", "bwrap", 1.6, seconds))


def traced(bench: Bench) -> list[str]:
    """a build under each level of trace, beside bwrap"""
    with bench.scratch() as folder:
        tree = folder / "tree"
        tree.mkdir()
        for number in range(BUILD_SOURCES):
            source = f'#include <stdio.h>\n#include <stdlib.h>\nint f(void) {{ return puts("{number}"); }}\n'
            (tree / f"{number}.c").write_text(source)

        def match(level: str, ratio_most: float) -> Match:
            session = Session(bench, folder / level).open(tree, "--trace", level)
            seconds = in_turns(lambda: session.exec(BUILD), lambda: run(plain_bwrap(tree, BUILD)), rounds=7)
            return Match(f"a build with `--trace {level}`", "bwrap", ratio_most, seconds)

        return report(match("programs", 1.1), match("files", 1.3))


def first_capture(bench: Bench) -> list[str]:
    """open in a new store, beside git add and git write-tree in a new repository"""
    with bench.scratch() as folder:
        tree, paths = Tree(folder / "tree", bench.files), new_paths(folder)
        seconds = in_turns(
            lambda: Session(bench, next(paths)).open(tree.root),
            lambda: git_capture(next(paths), tree),
            rounds=5,
            prepare=os.sync,
        )
    return report(Match(f"first capture, {bench.files:,} files", "git add -A; git write-tree", 0.2, seconds))


def later_capture(bench: Bench) -> list[str]:
    """a served checkpoint after 10 edits, beside git add and git write-tree"""
    with bench.scratch() as folder:
        tree, paths = Tree(folder / "tree", bench.files), new_paths(folder)
        git_capture(folder / "git", tree)
        with open_on(bench, tree).serve() as server:
            seconds = in_turns(
                lambda: server.call("checkpoint", name=next(paths).name),
                lambda: git_capture(folder / "git", tree),
                rounds=21,
                prepare=tree.edit,
            )
    work = f"a served capture after {EDITED_FILES} edits"
    return report(Match(work, "git add -A; git write-tree", 0.2, seconds))


def branch(bench: Bench) -> list[str]:
    """a new branch, beside cp -a"""
    with bench.scratch() as folder:
        tree, paths = Tree(folder / "tree", bench.files), new_paths(folder)
        session = open_on(bench, tree)
        seconds = in_turns(
            lambda: run(session.command("branch", next(paths).name)),
            lambda: run(["cp", "-a", tree.root, next(paths)]),
            rounds=7,
            prepare=os.sync,
        )
    return report(Match(f"new branch, {bench.files:,} files", "cp -a", 0.7, seconds))


def output(bench: Bench) -> list[str]:
    """a command with much output, beside a pipe into openssl dgst"""
    size = bench.output_mib * MIB
    printer = f"yes 'test_parser.c:120: ok' | head -c {size}"
    with bench.scratch() as folder:
        session = open_on(bench, Tree(folder / "tree", FEW_FILES))

        def record() -> None:
            if session.exec(printer)["stdout"]["bytes"] != size:
                sys.exit("some of the output was lost")

        piped = ["bash", "-c", f"{printer} | openssl dgst -sha256"]
        seconds = in_turns(record, lambda: run(piped), rounds=5)
    return report(Match(f"{bench.output_mib:,} MiB of output", "openssl dgst -sha256", 1.3, seconds))


def download(bench: Bench) -> list[str]:
    """a download from an allowed host, beside the same on the host's loopback"""

    class Sender(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            block = bytes(MIB)
            for _ in range(bench.output_mib):
                self.request.sendall(block)

    with bench.scratch() as folder, socketserver.TCPServer(("127.0.0.1", 0), Sender) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.server_address[1]
        store, workspace = folder / "store", folder / "tree"
        workspace.mkdir()
        rule = f"files.test=127.0.0.1:{port}"
        run(bench.tasktrail(store, "open", "s", "--workspace", workspace, "--allow-host", rule))
        fetch = f"test $(wc -c < /dev/tcp/{{}}) = {bench.output_mib * MIB}"
        inside: list[str | Path] = [
            bench.build / "tasktrail",
            "exec",
            "--store",
            store,
            "s",
            "-c",
            fetch.format("files.test/80"),
        ]
        direct = ["bash", "-c", fetch.format(f"127.0.0.1/{port}")]
        seconds = in_turns(lambda: run(inside), lambda: run(direct), rounds=5)
        server.shutdown()
    return report(Match(f"{bench.output_mib:,} MiB from an allowed host", "the loopback", 2.0, seconds))


def trial(bench: Bench) -> list[str]:
    """a later trial after 10 edits, beside cp -a"""
    with bench.scratch() as folder:
        tree, paths = Tree(folder / "tree", bench.files), new_paths(folder)
        session = open_on(bench, tree)
        session.exec("true", "--trial")

        def prepare() -> None:
            tree.edit()
            os.sync()

        seconds = in_turns(
            lambda: session.exec("true", "--trial"),
            lambda: run(["cp", "-a", tree.root, next(paths)]),
            rounds=7,
            prepare=prepare,
        )
    work = f"a later trial, {bench.files:,} files, {EDITED_FILES} changed"
    return report(Match(work, "cp -a", 0.25, seconds))
