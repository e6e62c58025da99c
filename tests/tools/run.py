"""Runs the unit and end-to-end tests of each build, and sums up their results.

Root is exempt from many of the checks that the kernel makes, so it runs the plain build's tests as an
ordinary user, and the others' as itself. Without --all, the sanitized build gets only the unit tests and
those of the sandbox. With it, the suites in tests/extra run too, and ThreadSanitizer's build gets those
end-to-end tests that keep several threads busy.
With TASKTRAIL_BACKEND=landlock, only the tests that need no bubblewrap run.
"""

import argparse
import json
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
ORDINARY_USER = "nobody"
UNIT_TIMEOUT_SECONDS = 600
PYTEST_NOTHING_SELECTED = 5
SANDBOX_TESTS = ["tests/e2e/mounts", "tests/e2e/exec/test_early_start.py"]
THREADED_TESTS = [
    "lease/test_leases",
    "exec/test_sandbox_reuse",
    "rpc/test_serve",
    "search/test_search",
    "store/test_branch_cache",
    "store/test_load",
]
WITHOUT_BUBBLEWRAP = os.environ.get("TASKTRAIL_BACKEND") == "landlock"
UNIT_TESTS_OF_BUBBLEWRAP = [
    "mounts/failures",
    "mounts/isolation",
    "mounts/sandbox",
    "session/host",
    "session/leases",
]
CORES = len(os.sched_getaffinity(0))
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")


@dataclass
class Round:
    """One build's tests, as one user."""

    title: str
    root: Path
    build: Path
    scratch: Path
    user: pwd.struct_passwd | None = None
    tests: Sequence[str] = ("tests/e2e",)
    launcher: Sequence[str] = ()

    def command(self, argv: list[str], env: dict[str, str]) -> list[str]:
        settings = {"UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1", **env}
        if WITHOUT_BUBBLEWRAP:
            settings["TASKTRAIL_BACKEND"] = "landlock"
        prefix = list(self.launcher)
        if self.user:
            ids = [f"--reuid={self.user.pw_uid}", f"--regid={self.user.pw_gid}", "--clear-groups"]
            prefix = ["setpriv", *ids, "--reset-env"]
            settings |= {"HOME": str(self.scratch), "TMPDIR": str(self.scratch), "LANG": "C.UTF-8"}
        return [*prefix, "env", *(f"{key}={value}" for key, value in settings.items()), *argv]

    def relocate(self, text: str) -> str:
        """Meson names programs by their paths in the checkout, of which `root` may be a copy."""
        return text.replace(f"{ROOT}/", f"{self.root}/")


def run_unit_program(round_: Round, name: str, argv: list[str], env: dict[str, str]) -> Counter[str]:
    command = round_.command(argv, {**env, "CMOCKA_MESSAGE_OUTPUT": "stdout"})
    try:
        done = subprocess.run(
            command,
            cwd=round_.scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=UNIT_TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        print(f"{name}: no result after {UNIT_TIMEOUT_SECONDS} s")
        return Counter(failed=1)

    output = done.stdout.decode(errors="replace")
    started, passed = output.count("[ RUN      ]"), output.count("[       OK ]")
    skipped = len(set(re.findall(r"\[  SKIPPED \] (\w+)$", output, re.MULTILINE)))
    failed = max(started - passed - skipped, 0)
    # A leak is reported after the last test has passed.
    if done.returncode != 0 or started == 0 or SANITIZER_REPORT.search(output):
        failed = max(failed, 1)
    if failed:
        print(output)
    print(f"{name}: {'FAILED' if failed else 'ok'} ({passed} of {started - skipped})")
    return Counter(passed=passed, failed=failed, skipped=skipped)


def run_unit_tests(round_: Round) -> Counter[str]:
    tests = json.loads((round_.build / "meson-info/intro-tests.json").read_text())
    if not tests:
        print(f"{round_.build} has no unit tests; install cmocka, remove that folder and try again")
        return Counter(failed=1)
    counts: Counter[str] = Counter()
    for test in tests:
        if WITHOUT_BUBBLEWRAP and test["name"] in UNIT_TESTS_OF_BUBBLEWRAP:
            continue
        argv = [round_.relocate(word) for word in test["cmd"]]
        env = {key: round_.relocate(value) for key, value in test["env"].items()}
        counts += run_unit_program(round_, test["name"], argv, env)
    return counts


def read_tests_without_bubblewrap() -> tuple[list[str], list[str]]:
    """The files to run, and the tests to leave out of them."""
    lines = (ROOT / "tests/tools/without_bubblewrap.txt").read_text().splitlines()
    files = [f"tests/e2e/{line}" for line in lines if line[0] not in "#-"]
    return files, [f"tests/e2e/{line[1:]}" for line in lines if line[0] == "-"]


def choose_tests(wanted: Sequence[str]) -> list[str]:
    """The arguments for pytest that run what this machine can of these files and folders."""
    if not WITHOUT_BUBBLEWRAP:
        return list(wanted)
    files, left_out = read_tests_without_bubblewrap()
    chosen = [file for file in files if file.startswith(tuple(wanted))]
    return chosen and [*chosen, *(f"--deselect={test}" for test in left_out)]


def list_tests_not_run() -> None:
    files, left_out = read_tests_without_bubblewrap()
    every = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("tests/e*/**/test_*.py"))
    print("\nThe backend was landlock. These tests need bubblewrap, and were not run:")
    for name in [*UNIT_TESTS_OF_BUBBLEWRAP, *(file for file in every if file not in files), *left_out]:
        print(f"  {name}")


def run_pytest(round_: Round, workers: int, selection: str | None) -> Counter[str]:
    tests = choose_tests(round_.tests)
    if not tests:
        return Counter()
    results = round_.scratch / "results.xml"
    argv = [sys.executable, "-B", "-m", "pytest", "-q", f"--numprocesses={workers}", f"--junitxml={results}"]
    # Tests of one xdist_group share a worker, and so a costly fixture.
    argv.append("--dist=loadgroup")
    argv += [*tests, "-k", selection] if selection else tests
    command = round_.command(argv, {"TASKTRAIL": str(round_.build / "tasktrail")})
    status = subprocess.run(command, cwd=round_.root, stdin=subprocess.DEVNULL, check=False).returncode

    counts: Counter[str] = Counter()
    for case in ElementTree.parse(results).iter("testcase") if results.exists() else ():
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            counts["failed"] += 1
        else:
            counts["skipped" if "skipped" in tags else "passed"] += 1
    # A selection may match in one folder only; main() fails if it matches nowhere.
    if status != 0 and not (selection and status == PYTEST_NOTHING_SELECTED):
        counts["failed"] = max(counts["failed"], 1)
    return counts


def copy_for_user(build: Path, place: Path, user: pwd.struct_passwd) -> Round:
    """The user may have no way into the checkout, so gets a copy."""
    root, scratch = place / "checkout", place / "scratch"

    def unwanted(folder: str, names: list[str]) -> list[str]:
        patterns = (".*", "build", "build-*") if Path(folder) == ROOT else ("__pycache__",)
        return list(shutil.ignore_patterns(*patterns)(folder, names))

    shutil.copytree(ROOT, root, symlinks=True, ignore=unwanted)
    shutil.copytree(build, root / build.name, symlinks=True, ignore=shutil.ignore_patterns("*.p", "*.a"))
    scratch.mkdir()
    subprocess.run(["chown", "-R", "-h", f"{user.pw_uid}:{user.pw_gid}", place], check=True)
    return Round(f"{build.name}, as {user.pw_name}", root, root / build.name, scratch, user)


def run_round(round_: Round, selection: str | None) -> Counter[str]:
    print(f"\n== {round_.title} ==")
    counts: Counter[str] = Counter() if selection else run_unit_tests(round_)
    sys.stdout.flush()
    # Many tests wait for a time limit, so more workers than cores still pay.
    return counts + run_pytest(round_, min(2 * CORES, 16), selection)


def run_thread_round(build: Path, selection: str | None) -> Counter[str]:
    # GCC's ThreadSanitizer cannot start where a kernel spreads addresses over 32 bits, as Ubuntu's does.
    launcher = ["setarch", "--addr-no-randomize"]
    if subprocess.run([*launcher, "true"], stderr=subprocess.DEVNULL, check=False).returncode != 0:
        launcher = []
    tests = [f"tests/e2e/{name}.py" for name in THREADED_TESTS]
    with tempfile.TemporaryDirectory(prefix="tasktrail-test-") as place:
        return run_round(
            Round(build.name, ROOT, build.resolve(), Path(place), None, tests, launcher), selection
        )


def run_extra_suites(build: Path, selection: str | None) -> Counter[str]:
    with tempfile.TemporaryDirectory(prefix="tasktrail-test-") as place:
        round_ = Round(
            f"{build.name}, extra suites", ROOT, build.resolve(), Path(place), tests=["tests/extra"]
        )
        print(f"\n== {round_.title} ==", flush=True)
        return run_pytest(round_, min(CORES, 4), selection)


def can_become(name: str) -> bool:
    """Root cannot in a user namespace that maps only itself."""
    command = ["setpriv", f"--reuid={pwd.getpwnam(name).pw_uid}", "true"]
    return subprocess.run(command, stderr=subprocess.DEVNULL, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test", description=__doc__, allow_abbrev=False)
    parser.add_argument("-k", metavar="EXPR", help="only the end-to-end tests that match, as for pytest")
    parser.add_argument("--all", action="store_true", help="all tests under the sanitizers, and tests/extra")
    parser.add_argument("--threads", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("plain", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("sanitized", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()

    counts: Counter[str] = Counter()
    changes_user = os.geteuid() == 0 and can_become(ORDINARY_USER)
    everything = ["tests/e2e"]
    rounds = [] if changes_user else [(options.plain, everything)]
    rounds.append((options.sanitized, everything if options.all or options.k else SANDBOX_TESTS))
    for build, tests in rounds:
        with tempfile.TemporaryDirectory(prefix="tasktrail-test-") as place:
            counts += run_round(Round(build.name, ROOT, build.resolve(), Path(place), tests=tests), options.k)
    if options.all:
        counts += run_thread_round(options.threads, options.k)
    if os.geteuid() == 0 and not changes_user:
        print(f"\nRoot cannot become {ORDINARY_USER} here, so no test was run as an ordinary user.")
    elif changes_user:
        # Not in $TMPDIR, which may be root's alone.
        with tempfile.TemporaryDirectory(prefix="tasktrail-test-", dir="/tmp") as place:
            round_ = copy_for_user(options.plain, Path(place), pwd.getpwnam(ORDINARY_USER))
            counts += run_round(round_, options.k)
    if options.all:
        counts += run_extra_suites(options.plain, options.k)
    if not counts.total():
        print(f"no test matches -k {options.k}")
        counts["failed"] = 1

    if WITHOUT_BUBBLEWRAP:
        list_tests_not_run()
    print(f"\nskipped: {counts['skipped']}" if counts["skipped"] else "")
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
