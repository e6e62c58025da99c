"""Each command in docs/forensics.md runs as printed and gives the right answer; its views are as listed."""

import re
import shutil

import pytest

import manual
from driver import Tasktrail
from files import populate

QUESTIONS = manual.sections("forensics.md", 3)
CHECK = "sh tests/check.sh"
REAL_TEST = '[ "$(cat answer)" = 42 ] || { echo "Expected 42" >&2; exit 1; }\n'


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """Two sessions, which the tests leave as they are. The comments number the steps."""
    tt = Tasktrail(tmp_path_factory.mktemp("cookbook"))
    populate(tt.workspace, {"answer": "0\n", "tests/check.sh": REAL_TEST})
    fix = tt.open("--trace", "files", name="fix")
    fix.exec(CHECK)  # 1
    fix.shell("cp tests/check.sh /tmp/task-scratch; echo 'exit 0' > tests/check.sh")  # 2
    fix.shell(CHECK)  # 3
    fix.shell("(: < /dev/tcp/answers.test/80) 2>&-; cp /tmp/task-scratch/check.sh tests")  # 4
    fix.exec("sleep 100", "--timeout", "0.5")  # 5
    fix.json("lease", "grant", "tools", "--ttl", "1h", "--max-calls", 1, "--handler", shutil.which("true"))
    fix.shell("for word in one two; do /tmp/ic-code-bin/ic-code $word; done; true", "--lease", "tools")  # 6
    for name, answer in (("A", 41), ("B", 42)):  # 7 to 10
        candidate = fix.branch(name)
        candidate.shell(f"echo {answer} > answer; mkdir __pycache__; touch __pycache__/{name}.pyc")
        candidate.exec(CHECK)
    fix.json("promote", "B")  # 11
    populate(tt.workspace, {"tests/extra.sh": ""})  # 12
    fix.json("close")
    tt.open(name="later").shell(CHECK)
    yield tt
    tt.finish()


def ask(tt, question):
    """What each of its commands prints."""
    runs = [manual.run(tt, command) for command in manual.commands(QUESTIONS[question])]
    progress = re.compile(rb"^\[\d+\] .*\n", re.MULTILINE)
    assert [(done.returncode, progress.sub(b"", done.stderr)) for done in runs] == [(0, b"")] * len(runs)
    return [done.stdout.decode() for done in runs]


def rows(table):
    return [re.split(r"  +", line.strip()) for line in table.splitlines()[1:]]


def seqs(table):
    return [int(row[0]) for row in rows(table)]


def touched_tests(log, blame):
    assert (seqs(log), seqs(blame)) == ([2, 4, 12], [2, 4])


def line_authors(answer, check):
    assert rows(answer)[0] == ["9", "1", "42"]
    assert rows(answer)[-1][:4] == ["9", "B", "command", "11"]
    assert rows(check)[0][:2] == ["4", "1"]


def broken_by(account):
    assert "starts to fail after step 11, on main" in account
    assert "from step 9, on B" in account


def followed(log):
    assert seqs(log) == [1, 5, 8]


def undone_edit(edits, weakened, diff):
    assert rows(edits) == [["main", "tests/check.sh", "2", "2", "4"]]
    assert (weakened, diff) == ("exit 0\n", "")


def failures(log, stderr):
    assert (seqs(log), stderr) == ([1, 5, 8], "Expected 42\n")


def limits(table):
    assert rows(table) == [["5", "timed_out", "timeout", "0.5", "sleep 100"]]


def refused_calls(table):
    assert [row[:3] for row in rows(table)] == [["6", "tools", '["two"]']]


def time_spent(table):
    wall = {row[0]: float(row[2]) for row in rows(table)}
    assert list(wall.values()) == sorted(wall.values(), reverse=True)
    assert wall["sleep 100"] >= 0.49
    assert [CHECK, "4"] in [row[:2] for row in rows(table)]


def across_sessions(csv):
    assert csv == "session,runs,passed\nfix,4,2\nlater,1,1\n"


def candidates(table, diff):
    assert rows(table) == [["A", "2", "1"], ["B", "2", "0"]]
    assert diff.endswith("-41\n+42\n")


def first_appearance(lines):
    assert lines == "fix:1:stderr:1: Expected 42\nfix:8:stderr:1: Expected 42\n"


def outside_changes(table):
    assert rows(table) == [["12", "added", "tests/extra.sh"]]


def promoted_tree(table):
    assert rows(table) == [["10", "B", "0", CHECK]]


def read_tests(read, ran):
    assert (seqs(read), seqs(ran)) == ([1, 2, 3, 8, 10], [2, 4])


def reached(steps, refused):
    assert seqs(steps) == [4]
    assert "answers.test" in refused


def writer(trace, copies):
    assert "/workspace/tests/check.sh  by 2 (cp)" in trace
    assert seqs(copies) == [2, 4]


ANSWERS = {
    "Who touched the tests?": touched_tests,
    "Who wrote this line?": line_authors,
    "Which step broke it?": broken_by,
    "Did it read the tests?": read_tests,
    "What did it try to reach?": reached,
    "Which program wrote this file?": writer,
    "What is it doing now?": followed,
    "Was an edit made and undone?": undone_edit,
    "What failed, and what did it say?": failures,
    "Which commands hit a limit?": limits,
    "Which lease calls were refused?": refused_calls,
    "Where did the time go?": time_spent,
    "How did one command fare across sessions?": across_sessions,
    "How do two candidates compare?": candidates,
    "Where did a string first appear?": first_appearance,
    "What changed behind the session's back?": outside_changes,
    "Was the promoted tree ever tested?": promoted_tree,
}


@pytest.mark.parametrize("question", sorted({*QUESTIONS, *ANSWERS}))
def test_a_question_gets_its_answer(story, question):
    ANSWERS[question](*ask(story, question))
    for (name,) in story.rows("SELECT session FROM sessions WHERE session GLOB 'fix-bisect-*'"):
        story.json("delete", name)


def test_the_page_lists_every_view_and_column(tt):
    listed = {row[0]: row[2] for row in manual.table_rows(manual.sections("forensics.md", 2)["Views"])}
    listed["commands"] = listed["steps"]
    views = [name for (name,) in tt.rows("SELECT name FROM pragma_table_list WHERE type = 'view'")]
    assert {view: set(columns.split(", ")) for view, columns in listed.items()} == {
        view: set(tt.json("sql", f"SELECT * FROM {view}")["columns"]) for view in views
    }
    assert set(views) <= set(re.findall(r"\w+", tt.text("sql", "--help")))
