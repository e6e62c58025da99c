"""Branches that hold only their changes: `--branches layer`."""

import os
import random
import subprocess

import pytest

from driver import WITHOUT_BUBBLEWRAP, changed, needs
from files import populate, snapshot
from image_sessions import app_image, open_in_image, system_changed
from images import make_image, root_of, system_layer
from repositories import commit

pytestmark = pytest.mark.skipif(WITHOUT_BUBBLEWRAP, reason="layers need bubblewrap")

FILES = {f"{a}/{b}/{c}": f"{a}{b}{c}\n" for a in "abc" for b in "abc" for c in "fg"} | {"top": "top\n"}
EDITS = [
    "echo {n} >> {file}",
    "echo {n} > {file}",
    "chmod 600 {file}",
    "rm {file}",
    "rm -r {folder}",
    "rm -r {folder}; mkdir -p {folder}/a",
    "rm -r {folder}; echo {n} > {folder}",
    "mv -T {folder} {other}",
    "mv -T {folder} new{n}",
    "mv {file} {other}",
    "ln -s {file} {folder}/link",
    "ln {file} held; echo {n} >> held; rm held",
    "chmod 750 {folder}",
    "cp -p {file} kept; printf X | dd of={file} conv=notrunc; touch -r kept {file}; rm kept",
]


def random_edit(dice, n):
    def folder():
        return "/".join(dice.choices("abc", k=dice.choice((1, 2, 2, 2))))

    file = "/".join([*dice.choices("abc", k=2), dice.choice("fg")])
    return dice.choice(EDITS).format(n=n, file=file, folder=folder(), other=folder())


def tree_of(branch):
    rows = branch.tt.json("status", branch.name)["branches"]
    return next(row["tree"] for row in rows if row["name"] == branch.prefix[-1])


def kib_used(folder):
    return int(subprocess.run(["du", "-sk", folder], capture_output=True, check=False).stdout.split()[0])


@pytest.fixture
def layered(tt):
    populate(tt.workspace, FILES)
    return tt.open("--branches", "layer")


@pytest.fixture
def in_image(tt):
    """A session whose workspace is its image's /app."""
    sessions = []

    def start(*policy, programs=(), files=FILES):
        app = {f"app/{path}": text for path, text in files.items()}
        image = make_image(tt.place / "image", system_layer(*programs), app, WorkingDir="/app")
        sessions.append(open_in_image(tt, image, *policy))
        return sessions[-1], root_of(tt.store, image.digest)

    yield start
    for session in sessions:
        session.json("close")


def zero_second_half(path):
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))


def zero_first_records(path):
    """The root's record, which is the last, stays."""
    data = path.read_bytes()
    path.write_bytes(data[:8] + bytes(2000) + data[2008:])


@pytest.mark.parametrize(
    ("seed", "damage"),
    [(0, None), (1, None), (2, None), (3, os.unlink), (4, zero_second_half), (5, zero_first_records)],
)
def test_random_edits_are_recorded_as_in_a_copy(tt, layered, seed, damage):
    dice = random.Random(seed)
    sessions = [tt.open(name="copied"), layered]
    branches = [session.branch("b0") for session in sessions]
    for turn in range(1, 10):
        text = "; ".join(random_edit(dice, 10 * turn + n) for n in range(3))
        copy, layer = (changed(branch.exec(text)) for branch in branches)
        assert copy == layer, text
        if damage and turn == 1:
            damage(next(tt.store.glob("sessions/*/lower/stat-cache")))
        if turn % 3 == 0:
            old = f"branch:{branches[0].prefix[-1]}"
            branches = [session.branch(f"b{turn}", "--from", old) for session in sessions]
        if turn == 7:
            for branch in branches:
                branch.json("restore", "branch:b0")
        assert tree_of(branches[0]) == tree_of(branches[1]), text
    listing = "find . -mindepth 1 -printf '%p %y %m %l\\n' -type f -exec cat {} + | sort"
    seen = [branch.shell(listing, *trial) for branch in branches for trial in ((), ("--trial",))]
    assert len(set(seen)) == 1
    assert "outside" not in {step["kind"] for step in tt.json("log", "task")["steps"]}


def test_a_branch_has_no_path_and_holds_only_its_changes(tt):
    populate(tt.workspace, {"data/large": os.urandom(4 << 20), "small": "1"})
    session = tt.open("--branches", "layer")
    session.branch("first")
    before = kib_used(tt.store / "sessions")
    branch = session.branch("second")
    branch.json("put", "small", stdin=b"2")
    assert branch.shell("cat small; wc -c < data/large") == f"2{4 << 20}\n"
    assert kib_used(tt.store / "sessions") - before < 1024
    assert [row["path"] for row in session.json("status")["branches"]] == [str(tt.workspace), None, None]
    assert tt.bytes("get", "task", "small", "-b", "first") == b"1"
    session.json("close")
    assert not list((tt.store / "sessions").iterdir())


def test_later_changes_to_the_workspace_and_gc_do_not_reach_a_branch(tt, layered):
    (tt.workspace / "a/a/f").write_text("the user's\n")
    branch = layered.branch("one")
    (tt.workspace / "b/b/f").write_text("the user's\n")
    tt.json("gc")
    assert branch.shell("cat a/a/f b/b/f") == "aaf\nbbf\n"
    assert changed(branch.exec("echo 1 > c/c/f")) == {"c/c/f": "modified"}
    assert layered.is_sound()


def test_files_keep_their_recorded_times(layered):
    first = layered.branch("first")
    first.shell("touch -d @1000 a/a/f; echo 1 > b/new; touch -d @2000 b/new b; chmod 555 a")
    times = "find . -mindepth 1 -printf '%p %m %T@\\n' | sort"
    assert layered.branch("second", "--from", "branch:first").shell(times) == first.shell(times)


def test_guards_and_exclusions_hold(tt):
    populate(tt.workspace, FILES)
    session = tt.open("--branches", "layer", "--protect", "a/b", "--hide", "b", "--exclude", "c")
    branch = session.branch("one")
    for text in ("echo 1 > a/b/f", "mv a/b a/z", "mv a z", "cat b/a/f", "cat c/a/f"):
        assert not branch.succeeds(text), text
    assert changed(branch.exec("mkdir c; echo 1 > c/f; echo 1 > a/a/f")) == {"a/a/f": "modified"}


@needs("python3")
def test_a_folder_of_the_lower_directory_can_be_renamed(layered):
    branch = layered.branch("one")
    branch.shell("chmod 555 a/b")
    listing = "cd {}; find . -printf '%p %m %T@\\n' | sort"
    before = branch.shell(listing.format("a"))
    step = branch.exec("""python3 -c 'import os; os.rename("a/", "b/moved")'""")
    assert step["exit_code"] == 0, step["stderr"]
    assert branch.shell(listing.format("b/moved")) == before
    assert changed(step)["a/b/f"] == "deleted"
    for target, cause in (("b", "Directory not empty"), ("/tmp/c", "cross-device")):
        step = branch.exec(f"""python3 -c 'import os; os.rename("c", "{target}")'""")
        assert cause in step["stderr"]["text"]
        assert changed(step) == {}


@needs("python3")
def test_a_write_through_a_lasting_mapping_is_recorded(tt):
    populate(tt.workspace, FILES)
    session = tt.open("--branches", "layer", "--environment", "persistent")
    branch = session.branch("one")
    writer = (
        "import mmap; f = open('a/a/f', 'r+b'); m = mmap.mmap(f.fileno(), 0)\n"
        "for byte in b'12':\n"
        "    open('/tmp/go').read(); m[0] = byte; open('/tmp/done', 'w').close()"
    )
    try:
        branch.shell(f'mkfifo /tmp/go /tmp/done; python3 -c "{writer}" &')
        for _ in range(2):
            assert changed(branch.exec("sleep 0.05; : > /tmp/go; cat /tmp/done; sleep 0.05")) == {
                "a/a/f": "modified"
            }
    finally:
        session.json("close")


@needs("git")
def test_git_finds_its_index_fresh_and_moves_a_folder(tt):
    commit(tt.workspace, FILES)
    session = tt.open("--branches", "layer")
    first = session.branch("first")
    step = first.exec("git diff-files --quiet")
    assert (step["exit_code"], changed(step)) == (0, {})
    first.shell("git mv a z && git commit -qm moved")
    second = session.branch("second", "--from", "branch:first")
    assert second.shell("git diff-files --quiet && git status --short && git log -1 --format=%s") == "moved\n"


def test_a_killed_command_is_recorded(layered):
    branch = layered.branch("one")
    for trial in ((), ("--trial",)):
        job = branch.start("exec", *trial, "-c", "echo $RANDOM >> a/a/f; echo ready; sleep 100")
        assert job.stdout.readline() == b"ready\n"
        job.kill()
        job.wait()
        step = layered.log()[-1]
        assert (step["outcome"], changed(step)) == ("interrupted", {"a/a/f": "modified"})


def test_close_records_what_a_process_writes_as_it_ends(tt):
    populate(tt.workspace, FILES)
    session = tt.open("--branches", "layer", "--environment", "persistent")
    server = "trap 'echo last > a/b/f; exit' TERM; : > /tmp/ready; sleep 100 & wait"
    session.branch("one").shell(f"mkfifo /tmp/ready; ({server}) & cat /tmp/ready")
    session.json("close")
    assert changed(session.log()[-1]) == {"a/b/f": "modified"}


def test_other_backends_refuse_it(tt):
    error = tt.error(
        "open", "task", "--workspace", tt.workspace, "--backend", "native", "--branches", "layer"
    )
    assert "--branches layer" in error["message"]


def test_a_store_on_an_overlay_falls_back_to_copies(tt):
    for name in ("lower", "upper", "scratch", "merged"):
        (tt.place / name).mkdir()
    mount = "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=scratch,userxattr none merged"
    under = ["unshare", "-Urm", "sh", "-c", mount + ' && exec "$@"', "sh"]
    if subprocess.run([*under, "true"], cwd=tt.place, capture_output=True, check=False).returncode:
        pytest.skip("cannot mount an overlay with unshare")
    options = {"under": under, "env": {"TASKTRAIL_STORE": tt.place / "merged/store"}}
    status = tt.open("--branches", "layer", **options).opened
    assert status["policy"]["branches"] == "copy"
    assert "overlayfs" in status["layers_unavailable"]
    assert tt.json("branch", "task", "one", **options)["path"]


def test_main_is_a_layer_on_the_working_directory_of_its_image(tt, in_image):
    session, root = in_image(files=FILES | {"large": os.urandom(4 << 20)})
    before = snapshot(root / "app")
    assert changed(session.exec("echo 1 >> a/a/f; rm -r b/b; echo 1 > /etc/new")) == {
        "a/a/f": "modified",
        "b/b/f": "deleted",
        "b/b/g": "deleted",
    }
    assert (
        session.branch("one", "--from", "branch:main").shell("cat a/a/f /etc/new; ls b")
        == "aaf\n1\n1\na\nc\n"
    )
    session.json("restore", "base")
    assert session.shell("cat a/a/f b/b/f; test ! -e /etc/new") == "aaf\nbbf\n"
    session.json("promote", "one")
    assert session.shell("cat a/a/f /etc/new") == "aaf\n1\n1\n"
    assert [row["path"] for row in session.json("status")["branches"]] == [None, None]
    assert kib_used(tt.store / "sessions") < 2048
    assert snapshot(root / "app") == before


def test_a_restore_needs_no_stat_cache_of_the_image(in_image):
    session, root = in_image()
    other = session.branch("other")
    other.shell("rm -r b/b; echo 1 > c/c/f")
    session.shell("echo 1 > a/a/f")
    next(root.parent.glob("stat-cache-*")).unlink()
    session.json("restore", "branch:other")
    assert session.shell("cat a/a/f c/c/f c/c/g; ls b") == "aaf\n1\nccg\na\nc\n"


def test_another_stores_stat_cache_of_an_image_is_not_believed(tt):
    image = app_image(tt, files={"app/deep/er/file": "text\n"})
    first = tt.place / "first"
    tt.json("run", "--store", first, "--image", image.ref, "-c", "true")
    tt.json("run", "--workspace", tt.workspace, "-c", "true")
    (first / "images").rename(tt.store / "images")
    session = open_in_image(tt, image)
    try:
        assert session.is_sound()
        assert session.bytes("get", "deep/er/file", "--rev", "base") == b"text\n"
    finally:
        session.json("close")


@pytest.mark.parametrize("target", [None, "/made/for/it"])
def test_every_session_of_an_image_starts_alike(tt, target):
    image = app_image(tt)
    policy = ["--ro", f"{tt.workspace}:{target}"] if target else []
    for name in ("first", "second"):
        session = open_in_image(tt, image, *policy, name=name)
        step = session.exec("true")
        session.json("close")
        assert (step["seq"], step["exit_code"], changed(step), system_changed(step)) == (1, 0, {}, {})


def test_an_image_with_an_excluded_path_keeps_it_out_of_candidates(in_image):
    session, _ = in_image("--exclude", "a")
    assert session.shell("ls") == "a\nb\nc\ntop\n"
    branch = session.branch("one")
    assert (branch.path, branch.shell("ls")) == (None, "b\nc\ntop\n")


@needs("git")
def test_commits_are_promoted_to_a_layered_main(tt, in_image):
    commit(tt.workspace, FILES)
    files = {str(p.relative_to(tt.workspace)): p.read_bytes() for p in tt.workspace.rglob("*") if p.is_file()}
    session, _ = in_image(programs=("git",), files=files)
    session.branch("one").shell("git mv a z && git -c user.name=a -c user.email=a@b commit -qm moved")
    session.json("promote", "one", "--with-git")
    assert session.shell("git fsck && git status --short && git log -1 --format=%s") == "moved\n"
