"""A server runs a persistent branch's next command in the last one's sandbox, if no one could tell."""

import sys

import pytest

from driver import needs, wait_for
from servers import Server


class Commands:
    def __init__(self, session):
        self.session = session
        self.server = Server(session.tt, "serve")

    def exec(self, text, **params):
        return self.server.call("exec", session=self.session.name, command=text, **params)

    def shell(self, text):
        step = self.exec(text)
        assert step["exit_code"] == 0, (step["reason"], step["stderr"]["text"])
        return step["stdout"]["text"]

    def init(self):
        return int(self.shell("echo $PPID"))


@pytest.fixture
def commands(tt):
    return Commands(tt.open("--environment", "persistent", "--trace", "files"))


def test_one_init_runs_them_and_is_no_process_of_the_branch(commands):
    # A mount on the host rightly ends the reuse at any time.
    assert any(commands.init() == commands.init() for _ in range(5))
    assert not commands.session.json("status")["branches"][0]["processes"]


@pytest.mark.parametrize(
    "leave",
    [
        "touch /var/tmp/left",
        "touch /dev/shm/left",
        "mkdir /dev/left",
        "echo left >> /dev/gitconfig",
        "chmod 0 /var/tmp",
        "chmod 0 /dev/pts/ptmx",
        "rm -rf ~",
    ],
)
def test_what_a_new_sandbox_would_lack_is_gone(commands, leave):
    look = "stat -c '%n %a' ~ /var/tmp /dev/pts/ptmx; ls /dev /dev/shm /var/tmp; cat /dev/gitconfig"
    new = commands.shell(look)
    commands.shell(leave)
    assert commands.shell(look) == new


@needs("renice", "prlimit", "ionice", "chrt", "taskset")
@pytest.mark.parametrize(
    "change",
    [
        "renice -n 5 -p $PPID",
        "prlimit --pid $PPID --nofile=100",
        "ionice -c 3 -p $PPID",
        "chrt -b -p 0 $PPID",
        "taskset -cp $(cut -d ' ' -f 39 /proc/self/stat) $PPID",
        "echo 900 > /proc/$PPID/oom_score_adj",
        "kill $(cut -d ' ' -f 4 /proc/$PPID/stat)",
    ],
)
def test_what_a_command_does_to_its_init_reaches_no_other(commands, change):
    look = "nice; ulimit -n; ionice; chrt -p $$ | cut -d : -f 2; nproc; cat /proc/self/oom_score_adj"
    new = commands.shell(look)
    commands.exec(change + "; sleep 0.05")
    assert commands.shell(look) == new
    assert not commands.session.json("status")["branches"][0]["processes"]


# Runs its arguments under a seccomp filter that allows everything, as a service manager might.
FILTERED = """
import ctypes, os, struct, sys
libc = ctypes.CDLL(None)
code = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
program = struct.pack("HP", 1, ctypes.addressof(code))
assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.prctl(22, 2, program, 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.parametrize("filtered", ["keeper", "command"])
def test_processes_are_told_apart_whatever_filters_the_callers_have(tt, filtered):
    under = {"keeper": (), "command": (), filtered: (sys.executable, "-c", FILTERED)}
    session = tt.open("--environment", "persistent", under=under["keeper"])
    session.shell(":", under=under["keeper"])
    session.shell("sleep 100 &", under=under["command"])
    assert [each["command"] for each in session.json("status")["branches"][0]["processes"]] == ["sleep 100"]


def test_a_lasting_process_shares_no_sandbox_with_a_later_command(commands):
    first = commands.shell("readlink /proc/self/ns/user; exec -a bwrap sleep 100 &")
    assert commands.shell("readlink /proc/self/ns/user") != first
    [process] = commands.session.json("status")["branches"][0]["processes"]
    assert process["command"] == "bwrap 100"


def test_each_step_has_its_own_trace_and_usage(commands):
    text = "echo x > a; cat a"
    traces = [commands.session.json("trace", commands.exec(text)["seq"]) for _ in range(3)]
    for trace in traces:
        assert [program["argv"][0] for program in trace["programs"]] == ["bash", "cat"]
        assert trace["reads"] == traces[0]["reads"] != []
    heavy = commands.exec("python3 -c 'x = bytearray(b\"x\") * 200_000_000'")
    light = commands.exec(":")
    assert light["max_rss_bytes"] < 100_000_000 < heavy["max_rss_bytes"]
    assert light["cpu_seconds"] < heavy["cpu_seconds"]


def test_a_refusal_or_a_time_limit_spoils_no_later_command(commands):
    assert commands.exec(":", cwd="absent")["outcome"] == "sandbox_error"
    assert commands.shell("pwd") == "/workspace\n"
    assert commands.exec("sleep 100", timeout=0.1)["outcome"] == "timed_out"
    assert commands.shell("echo ran") == "ran\n"


@pytest.mark.parametrize("name", ["TERM", "KILL", "STOP"])
def test_another_command_may_signal_the_waiting_processes(commands, name):
    init = commands.init()
    child = commands.session.shell(f"until pgrep -P {init}; do sleep 0.01; done", "--timeout", "60").strip()
    commands.session.exec(f"kill -{name} {init} {child}")
    assert commands.shell("echo ran") == "ran\n"


def test_the_waiting_processes_do_not_outlast_the_deadline(tt):
    commands = Commands(tt.open("--environment", "persistent", "--deadline", "3"))
    commands.shell(":")
    [socket] = tt.store.glob("sessions/*/branches/main/pod/socket")
    wait_for(lambda: not socket.exists())
