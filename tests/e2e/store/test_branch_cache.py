"""What a server keeps ready between commands, and that none of it hides a change."""

import contextlib
import json
import mmap
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import pytest

import jobs
from driver import IS_ROOT, PROGRAM, changed, has_thread_sanitizer, wait_for
from files import populate
from servers import Server

# Longer than a tick of the clock that gives a process its start time, and than a pause that counts as none.
TICK_SECONDS = 0.02


class Process(NamedTuple):
    pid: int
    parent: int
    name: str
    started: int

    @classmethod
    def parse(cls, stat):
        head, _, tail = stat.rpartition(") ")
        pid, _, name = head.partition(" (")
        fields = tail.split()
        return None if fields[0] == "Z" else cls(int(pid), int(fields[1]), name, int(fields[19]))

    @classmethod
    def find(cls, pid):
        with contextlib.suppress(OSError):
            return cls.parse(Path(f"/proc/{pid}/stat").read_text(errors="replace"))

    def is_alive(self):
        now = self.find(self.pid)
        return now is not None and now.started == self.started


class Served:
    """A session's commands, through a server. A sandbox is known by the start time of its init."""

    def __init__(self, session):
        self.session = session
        self.server = Server(session.tt, "serve")
        self.last_started = -1

    def call(self, verb, **params):
        return self.server.call(verb, session=self.session.name, **params)

    def exec(self, text, pause=TICK_SECONDS, **params):
        time.sleep(pause)
        step = self.call("exec", command=f"cat /proc/1/stat >&2; sleep {TICK_SECONDS}; {text}", **params)
        assert step["exit_code"] == 0, (step["reason"], step["stderr"]["text"])
        self.last_started = Process.parse(step["stderr"]["text"].splitlines()[0]).started
        return step

    def shell(self, text, **params):
        return self.exec(text, **params)["stdout"]["text"]

    def inits(self):
        everyone = [
            process for pid in os.listdir("/proc") if pid.isdigit() and (process := Process.find(pid))
        ]
        launchers = {process.pid for process in everyone if process.parent == self.server.job.pid}
        return [process for process in everyone if process.parent in launchers and process.name != "bwrap"]

    def warm_up(self, text=":", **params):
        """Runs a command, and gives the init that then waits for the next."""
        self.exec(text, **params)
        [spare] = wait_for(lambda: [init for init in self.inits() if init.started > self.last_started])
        time.sleep(TICK_SECONDS)
        return spare

    def ran_in(self, spare):
        return self.last_started == spare.started

    def starts_afresh(self, **params):
        """Whether a second command's sandbox is started only when it is asked for."""
        self.exec(":", **params)
        time.sleep(10 * TICK_SECONDS)
        asked = time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK")
        self.exec(":", **params)
        return self.last_started >= int(asked)


@pytest.fixture
def served(session):
    yield Served(session)
    jobs.end_jobs(session.tt)


@pytest.fixture
def lasting(tt):
    return Served(tt.open("--environment", "task-private"))


def scratch_of(session):
    return Path(session.json("status")["branches"][0]["scratch"])


def replace_folder(folder, contents):
    """On most filesystems, the new one gets the old one's inode number if nothing holds that."""
    mode = folder.stat().st_mode
    shutil.rmtree(folder)
    folder.mkdir(mode & 0o777)
    populate(folder, contents)


def is_reused(served):
    """A mount on the host, or a change in its /etc, rightly spoils a spare at any time."""
    for _ in range(5):
        spare = served.warm_up()
        served.exec(":")
        if served.ran_in(spare):
            return True
    return False


@pytest.mark.parametrize(
    "policy",
    [
        (),
        ("--environment", "task-private"),
        ("--network", "host"),
        ("--workdir", "same"),
        ("--protect", "tests"),
        ("--hide", "tests/key"),
        ("--tmp-size", "8M", "--cpu-time", "30"),
        ("--trace", "files"),
    ],
    ids=str,
)
def test_the_next_command_runs_in_the_spare(tt, workspace, policy):
    populate(workspace, {"tests/key": "private"})
    served = Served(tt.open(*policy))
    served.call("mount", kind="checkpoint", source="base")
    assert is_reused(served)


def is_built_during_a_command(served):
    time.sleep(TICK_SECONDS)
    served.call("exec", command=":")
    now = served.shell("sleep 0.2; cut -d ' ' -f 1 /proc/uptime", pause=0)
    ended = float(now) * os.sysconf("SC_CLK_TCK")
    served.exec(":")
    return served.last_started < ended - 10


@pytest.mark.skipif(has_thread_sanitizer(), reason="it is too slow for commands to come back to back")
def test_back_to_back_the_next_spare_is_built_during_the_command(served):
    assert any(is_built_during_a_command(served) for _ in range(40))


def test_no_spare_is_built_beside_a_command_that_could_redirect_its_mounts(lasting):
    assert not any(is_built_during_a_command(lasting) for _ in range(4))


def test_back_to_back_each_command_sees_what_the_last_did(served):
    for number in range(30):
        spoil = "chmod 000 . $TASKTRAIL_SCRATCH" if number % 3 == 0 else ":"
        step = served.call("exec", command=f"ls . $TASKTRAIL_SCRATCH >/tmp/all && : >n{number} && {spoil}")
        assert (step["exit_code"], step["stderr"]["text"]) == (0, "")
        assert [change["path"] for change in step["changes"]] == [f"n{number}"]


def test_one_spare_is_left_after_a_burst(served):
    for _ in range(20):
        served.call("exec", command=":")
    time.sleep(0.3)
    wait_for(lambda: len(served.inits()) == 1)
    assert served.shell("echo ran") == "ran\n"


def test_a_spare_has_nothing_of_the_command_before(served):
    served.warm_up("touch /tmp/left ~/left /dev/shm/left /var/tmp/left", env={"LEFT": "1"})
    assert served.shell("find /tmp /dev/shm /var/tmp -name left; echo ${LEFT-unset}") == "unset\n"


def test_a_replaced_workspace_is_seen(served, workspace):
    spare = served.warm_up("echo old > a")
    replace_folder(workspace, {"a": "new\n"})
    assert served.shell("cat a; touch b") == "new\n"
    assert not served.ran_in(spare) and (workspace / "b").exists()
    assert [step["kind"] for step in served.session.log()] == ["command", "outside", "command"]


def test_a_removed_workspace_is_an_error(served, workspace):
    served.warm_up()
    workspace.rename(workspace.with_name("moved"))
    assert str(workspace) in served.server.error("exec", session="task", command="touch a")["message"]
    assert not list(workspace.with_name("moved").iterdir())


def test_a_replaced_scratch_is_seen(served):
    spare = served.warm_up()
    replace_folder(scratch_of(served.session), {"a": "new"})
    assert served.shell("cat /tmp/task-scratch/a") == "new"
    assert not served.ran_in(spare)


def test_a_replaced_lasting_tmp_is_seen(lasting):
    spare = lasting.warm_up()
    replace_folder(scratch_of(lasting.session).with_name("tmp"), {"a": "new"})
    assert lasting.shell("cat /tmp/a") == "new"
    assert not lasting.ran_in(spare)


@pytest.mark.parametrize("name", ["home", "task-scratch", "ic-candidate-base"])
@pytest.mark.parametrize("fate", ["removed", "replaced", "a file"])
def test_a_place_in_a_lasting_tmp_is_prepared_again(lasting, name, fate):
    lasting.call("mount", kind="checkpoint", source="base")
    spare = lasting.warm_up("echo kept > /tmp/task-scratch/a")
    place = scratch_of(lasting.session).with_name("tmp") / name
    place.rmdir()
    if fate == "replaced":
        place.mkdir(0o700)
    elif fate == "a file":
        place.touch()
    check = "cat /tmp/task-scratch/a && touch ~/b && cd /tmp/ic-candidate-base && ! touch c"
    assert lasting.shell(check) == "kept\n"
    assert not lasting.ran_in(spare)


def test_a_replaced_host_path_is_seen(tt, place):
    data = populate(place / "data", {"a": "old"})
    served = Served(tt.open("--ro", f"{data}:/mnt/data"))
    served.warm_up()
    replace_folder(data, {"a": "new"})
    assert served.shell("cat /mnt/data/a") == "new"

    served.warm_up()
    data.symlink_to(data.rename(place / "moved"))
    assert "through a link" in served.server.error("exec", session="task", command=":")["message"]


def test_a_replaced_mount_point_in_a_host_path_is_covered_again(tt, place):
    outer, inner = populate(place / "outer", {"inner/": ""}), populate(place / "inner", {"a": "shown"})
    served = Served(tt.open("--rw", f"{outer}:/mnt/outer", "--ro", f"{inner}:/mnt/outer/inner"))
    served.warm_up()
    replace_folder(outer / "inner", {})
    assert served.shell("cd /mnt/outer/inner && cat a && ! touch b") == "shown"


def test_new_evidence_is_seen(served, place):
    evidence = populate(place / "evidence", {"a": "old"})
    served.call("mount", kind="evidence", source=str(evidence))
    served.warm_up()
    replace_folder(evidence, {"a": "new"})
    assert served.shell("cat /tmp/ic-candidate-evidence/a") == "new"
    served.warm_up()
    shutil.rmtree(evidence)
    assert str(evidence) in served.server.error("exec", session="task", command=":")["message"]


def test_history_is_current_in_a_spare(served):
    served.call("mount", kind="history")
    served.warm_up("echo first")
    served.session.shell("echo second")
    assert served.shell("cat /tmp/ic-task-history/steps/{1,2}/stdout") == "first\nsecond\n"


@pytest.mark.parametrize("environment", ["command-private", "task-private"])
def test_another_process_mounts_and_unmounts(tt, workspace, environment):
    populate(workspace, {"a": "base"})
    served = Served(tt.open("--environment", environment))
    session, look = served.session, "cat /tmp/ic-candidate-base/a || echo absent"
    served.warm_up()
    target = session.json("mount", "checkpoint", "base")["target"]
    assert served.shell(look) == "base"

    served.warm_up()
    session.json("unmount", target)
    session.json("mount", "checkpoint", "base")
    session.shell(":")
    assert served.shell(look) == "base"

    served.warm_up()
    session.json("unmount", target)
    assert served.shell(look) == "absent\n"


def test_a_starting_spare_leaves_no_mount_point_after_an_unmount(lasting):
    for _ in range(5):
        lasting.call("mount", kind="checkpoint", source="base", target="/tmp/view")
        lasting.server.ask("exec", session="task", command=":")
        lasting.call("unmount", target="/tmp/view")
        lasting.exec("test ! -e /tmp/view")


@pytest.mark.parametrize("branch", ["main", "layered"])
def test_a_mount_on_the_host_is_seen_and_read_only(tt, place, branch):
    """The host is a mount namespace of this test's own."""
    own_mounts = ["unshare", "--mount", "--propagation", "private"]
    if not IS_ROOT or subprocess.run([*own_mounts, "true"], check=False).returncode != 0:
        pytest.skip("needs the right to make a mount namespace")
    data = populate(place / "data", {"disk/": ""})
    tt.open("--ro", f"{data}:/mnt/data", "--branches", "layer").branch("layered")
    params = {"session": "task", "branch": branch, "command": "cd /mnt/data/disk && ls && ! touch b"}
    script = """
        coproc "$1" serve
        ask() { echo "$3" >&"${COPROC[1]}"; read -r answer <&"${COPROC[0]}"; }
        ask "$@"; sleep 0.5
        mount -t tmpfs -o size=64k disk "$2/disk" && touch "$2/disk/a"
        ask "$@"; echo "$answer"
        pid=$COPROC_PID input=${COPROC[1]}; exec {input}>&-; wait "$pid"
    """
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "exec", "params": params})
    command = [*own_mounts, "bash", "-c", script, "bash", PROGRAM, data, request]
    step = json.loads(subprocess.check_output(command, env=tt.environment()))["result"]
    assert (step["stdout"]["text"], step["exit_code"]) == ("a\n", 0)


def test_a_command_joins_the_network_of_a_job_that_started_after_the_spare(served):
    spare = served.warm_up()
    seq = jobs.start(served.session, f"readlink /proc/self/ns/net; {jobs.until('done')}")
    network = jobs.await_output(served.session, seq)
    assert served.shell("readlink /proc/self/ns/net; touch done") == network
    assert not served.ran_in(spare)


@pytest.mark.parametrize("victim", ["init", "bubblewrap"])
def test_a_killed_spare_is_passed_over(served, victim):
    spare = served.warm_up()
    launcher = Process.find(spare.parent)
    os.kill(spare.pid if victim == "init" else launcher.pid, signal.SIGKILL)
    wait_for(lambda: not launcher.is_alive())
    assert served.shell("echo ran") == "ran\n"
    assert not served.ran_in(spare)
    wait_for(lambda: not spare.is_alive())


@pytest.mark.parametrize(("option", "attempt"), [("--hide", "cat key"), ("--protect", "echo >> key")])
def test_a_guarded_path_that_appears_later_is_guarded(tt, workspace, option, attempt):
    served = Served(tt.open(option, "key"))
    served.warm_up()
    populate(workspace, {"key": "private"})
    assert served.shell(f"! {attempt}") == ""


def swap_folder(folder):
    folder.rename(folder.with_name("old"))
    populate(folder, {"key": "private"})


def relink(folder):
    """The same file gets its name back, but a mount does not."""
    (folder / "other").hardlink_to(folder / "key")
    (folder / "key").unlink()
    (folder / "other").rename(folder / "key")


@pytest.mark.parametrize("change", [swap_folder, relink])
@pytest.mark.parametrize("environment", ["command-private", "persistent"])
@pytest.mark.parametrize(("option", "attempt"), [("--hide", "cat"), ("--protect", "echo >>")])
def test_a_guarded_path_that_is_replaced_is_guarded(tt, workspace, option, attempt, environment, change):
    populate(workspace, {"tests/key": "private"})
    served = Served(tt.open(option, "tests/key", "--environment", environment))
    for _ in range(2):
        served.exec(f"! {attempt} tests/key")
    time.sleep(5 * TICK_SECONDS)
    change(workspace / "tests")
    assert served.shell(f"! {attempt} tests/key") == ""


def test_a_spare_has_the_limits(tt):
    served = Served(tt.open("--tmp-size", "1M"))
    spare = served.warm_up()
    served.exec("! head -c 2M /dev/zero > /tmp/full")
    assert served.ran_in(spare)


def test_a_layered_branch_gets_a_spare_that_shows_other_processes_work(tt, workspace):
    populate(workspace, {"a": "base\n"})
    session = tt.open("--branches", "layer", "--protect", "key")
    branch, served = session.branch("A"), Served(session)
    assert not all(served.starts_afresh(branch="A") for _ in range(5))
    branch.shell("echo other > a; echo private > key")
    assert served.shell("cat a; ! echo >> key", branch="A") == "other\n"
    branch.json("restore", "base")
    assert served.shell("cat a", branch="A") == "base\n"


def test_a_layered_branch_has_its_ports_free_for_each_command(tt):
    session = tt.open("--branches", "layer")
    session.branch("A")
    served = Served(session)
    script = (
        "from socket import *; s = socket(); s.bind(('', 8000)); s.listen();"
        "c = create_connection(('127.0.0.1', 8000)); s.accept()[0].close(); c.recv(1)"
    )
    for _ in range(3):
        served.exec(f'python3 -c "{script}"', branch="A")


def test_a_spare_keeps_no_pod_past_the_deadline(tt):
    session = tt.open("--branches", "layer", "--deadline", "3")
    session.branch("A")
    served = Served(session)
    served.exec(":", branch="A")
    wait_for(lambda: not jobs.keeper_of(tt))


def test_spares_leave_descriptors_for_commands(tt):
    tt.open("--branches", "layer")
    server = Server(tt, "serve", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (160, 160)))
    for number in range(16):
        server.call("branch", session="task", name=f"b{number}")
        step = server.call("exec", session="task", branch=f"b{number}", command=":")
        assert step["exit_code"] == 0, step["reason"]


def test_a_builder_that_dies_with_its_parent_gets_no_spare(tt, place):
    builder = ["bwrap", "--unshare-all", "--die-with-parent"]
    for folder in ("/usr", "/bin", "/lib", "/lib64"):
        builder += ["--ro-bind-try", folder, folder]
    builder += ["--bind", "{workspace}", "/workspace", "--chdir", "/workspace"]
    populate(place, {"builder.json": json.dumps(builder)})
    assert Served(tt.open("--builder", "builder.json")).starts_afresh()


def test_other_processes_work_is_seen_at_once(served, workspace):
    session = served.session
    served.warm_up("echo 1 > a")
    populate(workspace, {"a": "2\n"})
    assert served.shell("cat a") == "2\n"
    session.shell("echo 3 > a")
    step = served.exec("cat a")
    assert (step["stdout"]["text"], changed(step)) == ("3\n", {})
    session.json("restore", "@1")
    assert served.shell("cat a") == "1\n"

    branch = session.branch("A", "--from", "@2")
    served.warm_up(branch="A")
    branch.shell("echo 4 >> a")
    assert served.shell("cat a", branch="A") == "2\n4\n"
    session.json("promote", "A", "--force")
    assert served.shell("cat a") == "2\n4\n"
    assert [step["seq"] for step in session.log() if step["kind"] == "outside"] == [2]
    assert session.is_sound()


def test_objects_that_gc_moves_or_frees_are_not_taken_for_granted(tt, place, served, workspace):
    contents = {name: random.Random(name).randbytes(100_000) for name in ("shared", "freed")}
    other = tt.open(name="other", workspace=populate(place / "other", contents))
    populate(workspace, {"shared": contents["shared"]})
    served.warm_up()
    other.json("close")
    other.json("delete")
    tt.json("gc")
    populate(workspace, contents)
    step = served.exec(":")
    for name, content in contents.items():
        assert served.session.bytes("get", name, "--rev", f"@{step['seq']}") == content
    assert served.session.is_sound()


def edit_at_random(dice, root):
    path = root.joinpath(*dice.choices("abc", k=dice.randint(1, 3)))
    if any(parent.is_symlink() or parent.is_file() for parent in path.parents):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    kind = dice.randrange(8)
    if path.is_symlink():
        path.unlink()
    elif not path.exists():
        path.symlink_to(dice.choice("xyz")) if kind == 0 else path.write_bytes(dice.randbytes(8))
    elif kind == 0:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    elif kind == 1:
        path.chmod(dice.choice([0o700, 0o750, 0o755]))
    elif kind == 2 and not os.path.lexists(sibling := path.with_name(dice.choice("abc"))):
        path.rename(sibling)
    elif path.is_file():
        # The size and the mtime stay, in place or in a new file.
        before = path.stat()
        written = root / "new" if kind == 3 else path
        written.write_bytes(dice.randbytes(8))
        os.utime(written, ns=(before.st_atime_ns, before.st_mtime_ns))
        written.replace(path)


@pytest.mark.parametrize("seed", range(2))
def test_a_served_capture_equals_a_full_read(tt, place, served, workspace, seed):
    dice = random.Random(seed)
    populate(workspace, {"own": "--\n"})
    for _ in range(30):
        edit_at_random(dice, workspace)
    for number in range(20):
        for _ in range(dice.randint(1, 5)):
            edit_at_random(dice, workspace)
        if dice.randrange(2):
            time.sleep(TICK_SECONDS)  # so that the stamps are old enough to be trusted
        if dice.randrange(4) == 0:
            served.session.shell(":")
        quiet_edit = f"cp -p own /tmp/was; echo {number:02} > own; touch -r /tmp/was own"
        step = served.call("exec", command=dice.choice([":", quiet_edit]))
        full = tt.json("open", f"full{number}", "--workspace", workspace, "--store", place / "second-store")
        assert step["tree_after"] == full["checkpoints"][0]["tree"]


def marks_of(server):
    infos = Path(f"/proc/{server.job.pid}/fdinfo").iterdir()
    with contextlib.suppress(OSError):
        return sum(info.read_text().count("fanotify ino:") for info in infos)


def test_a_watched_branch_misses_no_write(served, workspace):
    names = ["linked", "mapped", "plain"]
    populate(workspace, {f"folder/{name}": "text" for name in names})
    time.sleep(TICK_SECONDS)

    def settle():
        for _ in range(5):
            served.call("exec", command=":")

    settle()
    if marks_of(served.server) == 0:
        pytest.skip("fanotify cannot watch this folder")
    step = served.call("exec", command="ln folder/linked b; echo x >> b; rm b")
    assert changed(step) == {"folder/linked": "modified"}
    with (workspace / "folder/mapped").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        for letter in b"ab":
            settle()
            mapping[0] = letter
            served.call("exec", command=":")
            assert changed(served.session.log()[-2]) == {"folder/mapped": "modified"}
            time.sleep(TICK_SECONDS)


@pytest.mark.parametrize("end", ["input ends", signal.SIGTERM, signal.SIGKILL], ids=str)
def test_nothing_outlives_the_server(served, end):
    spare = served.warm_up()
    launcher = Process.find(spare.parent)
    if end == "input ends":
        served.server.finish()
    else:
        served.server.job.send_signal(end)
        served.server.job.wait()
    if end == signal.SIGKILL:
        wait_for(lambda: not launcher.is_alive())
    assert not spare.is_alive() and not launcher.is_alive()


def test_nothing_outlives_a_session_that_the_server_closes(served):
    spare = served.warm_up()
    served.call("close")
    assert not spare.is_alive()


def test_nothing_outlives_a_session_that_another_process_closes(served):
    spare = served.warm_up()
    served.session.json("close")
    wait_for(lambda: not spare.is_alive())
    assert "closed" in served.server.error("exec", session="task", command=":")["message"]


def test_a_spare_shows_the_branch_at_the_host_path(tt, place, workspace):
    """The mount above the workspace makes that path a bind, which goes when its mount point is replaced."""
    session = tt.open("--ro", place)
    session.branch("try")
    served = Served(session)
    spare = served.warm_up("echo candidate > f", branch="try")
    assert served.shell(f"cat {workspace}/f", branch="try") == "candidate\n"
    assert served.ran_in(spare)
    served.warm_up(branch="try")
    workspace.rename(place / "old")
    workspace.mkdir()
    assert served.shell(f"cat {workspace}/f", branch="try") == "candidate\n"
