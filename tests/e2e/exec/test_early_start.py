"""`exec` starts its sandbox from the last command's plan, and root keeps the listings of /etc."""

import json
import shutil
import time

import pytest

from driver import IS_ROOT, needs
from files import populate
from image_sessions import app_image, open_in_image
from servers import Server


def plans(tt):
    return list(tt.store.glob("plans/*/*"))


@needs("strace")
@pytest.mark.parametrize("environment", ["command-private", "persistent"])
def test_bubblewrap_starts_before_the_trail_is_opened(tt, place, environment):
    session = tt.open("--environment", environment)
    for _ in range(2):
        session.shell(":")

    under = ["strace", "-o", place / "calls", "-e", "trace=pidfd_open,openat"]
    session.run("exec", "-c", ":", under=under, env={"ASAN_OPTIONS": "detect_leaks=0"})
    text = (place / "calls").read_text()
    assert text.index("pidfd_open(") < text.index("audit.db")


def test_a_plan_that_has_changed_is_not_used(tt, workspace):
    populate(workspace, {"a": "base"})
    session = tt.open("--protect", "key")
    session.shell(":")
    target = session.json("mount", "checkpoint", "base")["target"]
    assert session.shell(f"cat {target}/a") == "base"
    session.json("unmount", target)
    assert not session.succeeds(f"cat {target}/a")
    populate(workspace, {"key": "private"})
    assert not session.succeeds("echo >> key")


@pytest.mark.parametrize("target", ["/tmp/view", "/view"])
@pytest.mark.parametrize(("use", "seen"), [(":", "absent\n"), ("echo mine >", "mine\n")])
def test_the_last_plan_leaves_the_place_of_a_former_mount_alone(tt, target, use, seen):
    session = open_in_image(tt, app_image(tt), "--environment", "persistent")
    session.json("mount", "checkpoint", "base", "--target", target)
    session.shell(":")
    session.json("unmount", target)
    # A server's command does not replace the plan.
    step = Server(tt, "serve").call("exec", session="task", command=f"rm -rf {target}; {use} {target}")
    assert step["exit_code"] == 0
    assert session.shell(f"if [ -e {target} ]; then cat {target}; else echo absent; fi") == seen


def test_close_removes_the_plans_and_another_sessions_plan_is_not_used(tt, place):
    first = tt.open()
    first.shell("echo first > a")
    [plan] = plans(tt)
    other = tt.open(name="other", workspace=populate(place / "other", {"a": "other\n"}))
    other.shell(":")
    [others] = set(plans(tt)) - {plan}
    shutil.copy(plan, others)
    assert other.shell("cat a") == "other\n"
    others.write_bytes(others.read_bytes()[:-40])
    assert other.shell("cat a") == "other\n"
    first.json("close")
    assert plans(tt) == [others]


@pytest.mark.skipif(not IS_ROOT, reason="only root's sandboxes have masks")
def test_kept_listings_hide_no_private_file(tt, place):
    etc = populate(place / "etc", {"folder/shared": "public\n"})
    builder = ["bwrap", "--unshare-all", "--ro-bind", str(etc), "/etc", "--bind", "{workspace}", "/workspace"]
    builder += ["--chdir", "/workspace"]
    for folder in ("/usr", "/bin", "/lib", "/lib64"):
        builder += ["--ro-bind-try", folder, folder]
    populate(place, {"builder.json": json.dumps(builder)})
    time.sleep(3.1)  # a younger folder's listing is not kept
    session = tt.open("--builder", "builder.json")
    assert session.shell("cat /etc/folder/shared") == "public\n"
    assert b"shared\0" in (tt.store / "etc-listings").read_bytes()
    (etc / "folder/shared").chmod(0o600)
    assert not session.succeeds("cat /etc/folder/shared")
    populate(etc, {"folder/new": "private"})
    (etc / "folder/new").chmod(0o600)
    assert not session.succeeds("cat /etc/folder/new")
