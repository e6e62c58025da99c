"""Commands in a container image."""

import os
import shutil
import signal

import pytest

from driver import Session, changed, is_sleeping, needs, unique_seconds, wait_for
from images import folder, make_image, programs_layer, symlink, system_layer
from jobs import keeper_of

FILES = {"app/f": "1\n", "etc/conf": "old\n", "opt/lib/x": "x\n", "opt/locked": folder(0o555)}


def open_image(tt, image, *policy, name="task"):
    return Session(tt, name, tt.json("open", name, "--image", image.ref, *policy))


def system_changes(step):
    return {entry["path"]: entry["change"] for entry in step.get("system_changes", [])}


@pytest.fixture
def image(place):
    return make_image(
        place / "image", system_layer("tar"), FILES, WorkingDir="/app", Env=["PATH=/bin", "TASTE=mint"]
    )


@pytest.fixture
def session(tt, image):
    return open_image(tt, image)


def test_the_image_is_the_whole_machine(session, image, place):
    assert session.opened["image"] == {"ref": image.ref, "digest": image.digest}
    assert session.shell("echo $PWD $TASTE $HOME $(id -u); cat f") == "/app mint /root 0\n1\n"
    assert not session.succeeds(f"ls {place} || ls /usr/bin/python3")
    assert system_changes(session.exec("true")) == {}


def test_the_workspace_is_shown_where_it_can_be_found(tt, image, workspace):
    for text in (tt.text("open", "own", "--image", image.ref), tt.text("status", "own")):
        assert "workspace   /app in the image\n" in text
    assert f"workspace   {workspace}\n" in tt.text(
        "open", "given", "--image", image.ref, "--workspace", workspace
    )


def test_a_sized_tmp_needs_another_environment(tt, image):
    policy = ("--image", image.ref, "--tmp-size", "1M")
    assert "--environment command-private" in tt.error("open", "task", *policy)["message"]
    assert open_image(tt, image, *policy[2:], "--environment", "command-private").succeeds("touch /tmp/f")


def test_users(tt, place, session):
    assert session.shell("echo $(id -un) $(id -g) $HOME", "--user", "agent") == "agent 1000 /home/agent\n"
    assert "nemo" in session.error("exec", "--user", "nemo", "-c", "true")["message"]
    other = open_image(tt, make_image(place / "other", system_layer(), User="agent"), name="other")
    assert other.shell("echo $(id -u) $PWD") == "1000 /workspace\n"
    assert other.shell("id -u", "--user", "root") == "0\n"
    assert "--image" in tt.open(name="plain").error("exec", "--user", "root", "-c", "true")["message"]


def test_root_passes_over_owners_and_modes(session):
    step = session.exec(
        "set -e; echo 1 >/opt/locked/new; chmod 0 /opt/locked/new; chown 7:7 /opt/locked/new;"
        "tar cf /tmp/t --owner 9 -C /opt locked; tar xf /tmp/t -C /etc; cat /etc/locked/new"
    )
    assert (step["exit_code"], step["stdout"]["text"]) == (0, "1\n")
    assert system_changes(step) == {"/etc/locked/new": "added", "/opt/locked/new": "added"}


def test_changes_are_listed_by_where_they_are(session):
    step = session.exec(
        "echo 2 >f; echo new >/etc/conf; rm -r /opt/lib; mkdir /opt/lib; touch /opt/lib/y /tmp/t /run/r"
    )
    assert changed(step) == {"f": "modified"}
    assert system_changes(step) == {"/etc/conf": "modified", "/opt/lib/x": "deleted", "/opt/lib/y": "added"}
    assert system_changes(session.exec("touch /etc/conf /etc/passwd; chmod 700 /etc/group")) == {
        "/etc/group": "modified"
    }


def test_a_revision_holds_the_root(session):
    look = "cat /etc/conf; ls /opt/lib"
    session.shell("echo new >/etc/conf; rm -r /opt/lib; mkdir /opt/lib; touch /opt/lib/y")
    session.json("checkpoint", "installed")
    assert session.branch("old").shell(look) == "old\nx\n"
    assert session.branch("new", "--from", "installed").shell(look) == "new\ny\n"
    assert session.shell(f"{look}; echo trial >/etc/conf", "--trial") == "new\ny\n"
    assert session.shell(look, "--trial") == "new\ny\n"
    session.json("restore", "base")
    assert session.shell(look) == "old\nx\n"
    session.json("restore", "installed")
    assert session.shell(look) == "new\ny\n"


def test_promote_merges_the_root(session):
    first, second = session.branch("A"), session.branch("B")
    first.shell("echo a >/etc/conf; rm /opt/lib/x")
    second.shell("echo b >/etc/conf")
    session.shell("echo m >/etc/mine")
    session.json("promote", "A")
    assert session.shell("cat /etc/conf /etc/mine; ls /opt/lib") == "a\nm\n"
    assert session.error("promote", "B")["code"] == "conflict"


@pytest.mark.parametrize("where", ["/app", "/etc", "/tmp"])
def test_get_and_put_obey_modes_for_a_user_other_than_root(tt, place, where):
    session = open_image(
        tt, make_image(place / "image", system_layer(), FILES, WorkingDir="/app", User="agent")
    )
    session.shell(
        f"cd {where}; echo old >fixed; cp fixed sealed; chmod 444 fixed; chmod 200 sealed; mkdir -m 555 shut"
    )
    assert not session.succeeds(f"cd {where}; echo new >fixed || cat sealed || touch shut/new")
    steps = session.log()
    assert session.error("get", f"{where}/sealed")["code"] == "denied"
    for name in ("fixed", "shut/new"):
        assert session.error("put", f"{where}/{name}", stdin=b"new")["code"] == "denied"
    assert session.log() == steps
    assert session.bytes("get", f"{where}/fixed") == b"old\n"
    session.json("put", f"{where}/sealed", stdin=b"new")
    assert session.shell(f"cat {where}/sealed", "--user", "root") == "new"


@pytest.mark.parametrize("user", ["", "root", "0:1000"])
def test_put_replaces_a_read_only_file_for_root(tt, place, user):
    session = open_image(tt, make_image(place / "image", system_layer(), FILES, WorkingDir="/app", User=user))
    session.shell("chmod 444 /app/f /etc/conf")
    for path in ("/app/f", "/etc/conf"):
        session.json("put", path, stdin=b"new")
        assert session.shell(f"ls -l {path}; cat {path}").startswith("-r--r--r--")
        assert session.bytes("get", path) == b"new"


def test_get_and_put_see_what_a_command_sees(tt, session, place):
    (place / "host").write_text("the host's")
    session.shell(f"echo t >/tmp/t; ln -s {place}/host /etc/out; ln -s /etc/conf /opt/in")
    assert [session.bytes("get", path) for path in ("/tmp/t", "/opt/in", "/app/f")] == [
        b"t\n",
        b"old\n",
        b"1\n",
    ]
    for path in ("/etc/out", f"/app/../..{place}/host", "/proc/self/environ"):
        session.error("get", path)
    assert system_changes(session.json("put", "/logs/reward", stdin=b"1\n")) == {"/logs/reward": "added"}
    session.json("put", "/etc/out", stdin=b"inside")
    assert (place / "host").read_text() == "the host's"
    assert session.shell("cat /logs/reward /etc/out") == "1\ninside"


def test_a_host_workspace_is_bound_at_the_working_directory(tt, image, workspace):
    (workspace / "mine").write_text("")
    session = open_image(tt, image, "--workspace", workspace, "--hide", "mine")
    assert session.shell("pwd; ls; touch made") == "/app\nmine\n"
    assert (workspace / "made").exists()


@pytest.mark.parametrize("shell", [pytest.param(name, marks=needs(name)) for name in ("dash", "busybox")])
def test_an_image_without_bash_uses_its_sh(tt, place, shell):
    session = open_image(tt, make_image(place / "image", programs_layer(shell), {"bin/sh": symlink(shell)}))
    assert session.shell("echo $0; cd /bin; export X='a b'", "--shell", "one") == "sh\n"
    assert session.shell('echo "$PWD $X"', "--shell", "one") == "/bin a b\n"
    (place / "script").write_text("#" * 200_000 + "\necho long")
    assert session.json("exec", "--script", place / "script")["stdout"]["text"] == "long\n"


def test_an_open_session_keeps_its_image(tt, session, image):
    shutil.rmtree(image.layout.path)
    assert tt.json("gc", "--images")["images_removed"] == 0
    session.shell("echo new >/etc/conf")
    session.json("close")
    assert tt.json("gc", "--images")["images_removed"] == 1
    assert [session.bytes("get", path, "--rev", "branch:main") for path in ("f", "/etc/conf")] == [
        b"1\n",
        b"new\n",
    ]
    assert session.is_sound()


def test_apt_is_told_to_stay_root(tt, place):
    session = open_image(tt, make_image(place / "image", system_layer(), {"etc/apt/apt.conf.d": None}))
    assert session.shell("cat /etc/apt/apt.conf.d/*") == 'APT::Sandbox::User "root";\n'


@pytest.mark.parametrize("victim", ["caller", "keeper"])
def test_a_kill_loses_no_change(tt, session, victim):
    seconds = unique_seconds()
    job = session.start("exec", "-c", f"echo new >/etc/conf; echo 2 >f; sleep {seconds}; :")
    wait_for(lambda: is_sleeping(seconds))
    os.kill(job.pid if victim == "caller" else keeper_of(tt), signal.SIGKILL)
    job.wait()
    wait_for(lambda: not is_sleeping(seconds))
    assert session.shell("cat /etc/conf f") == "new\n2\n"
    step = session.json("show", 1)
    assert step["outcome"] == ("interrupted" if victim == "caller" else "sandbox_error")
    assert (changed(step), system_changes(step)) == ({"f": "modified"}, {"/etc/conf": "modified"})
    assert session.is_sound()
