"""What is kept of a command's output, and how it is read back."""

import random

import pytest

from driver import PATIENCE_SECONDS, wait_for
from files import populate, sha256

KIB = 1024


def test_any_bytes_are_stored_and_streamed_exactly(session, workspace):
    data = random.Random(1).randbytes(300 * KIB)
    populate(workspace, {"data": data})
    done = session.run("exec", "-c", "cat data; head -c 100 data >&2")
    assert (done.stdout, done.stderr[-100:]) == (data, data[:100])
    seq = session.log()[-1]["seq"]
    assert session.bytes("output", seq) == data
    assert session.bytes("output", seq, "--stderr") == data[:100]


@pytest.mark.parametrize("extra", [0, 1])
def test_two_busy_streams_stay_apart_and_in_order(session, workspace, extra):
    dice = random.Random(2)
    out, err = dice.randbytes(16 * KIB * KIB + extra), dice.randbytes(3 * KIB * KIB)
    populate(workspace, {"out": out, "err": err})
    step = session.exec("cat err >&2 & cat out; wait")
    assert (step["stdout"]["sha256"], step["stderr"]["sha256"]) == (sha256(out), sha256(err))
    assert sha256(session.bytes("output", step["seq"])) == sha256(out)
    assert sha256(session.bytes("output", step["seq"], "--stderr")) == sha256(err)


def test_json_replaces_only_what_is_not_utf8(session):
    stream = session.exec(r"printf '\0\033\303\251\351.'")["stdout"]
    assert (stream["text"], stream["sha256"]) == ("\0\x1bé\ufffd.", sha256(b"\0\x1b\xc3\xa9\xe9."))


def test_text_is_whole_up_to_128_kib(session):
    whole = session.exec(f"yes | head -c {128 * KIB}")["stdout"]
    assert (whole["text"], whole["truncated"]) == ("y\n" * 64 * KIB, False)
    assert session.exec(f"yes | head -c {128 * KIB + 1}")["stdout"]["truncated"]


@pytest.mark.parametrize("shift", range(4))
def test_longer_text_is_cut_between_characters(session, workspace, shift):
    text = "<" * shift + "🌲" * 50 * KIB + ">" * shift
    populate(workspace, {"text": text})
    stream = session.exec("cat text >&2")["stderr"]
    assert (stream["bytes"], stream["sha256"], stream["truncated"]) == (
        len(text.encode()),
        sha256(text),
        True,
    )
    kept = (64 * KIB - shift) // 4
    assert stream["text"].startswith("<" * shift + "🌲" * kept)
    assert stream["text"].endswith("🌲" * kept + ">" * shift)
    assert stream["text"].count("🌲") == 2 * kept
    assert "\ufffd" not in stream["text"]


def test_output_reads_any_range(session):
    whole = "".join(f"{number}\n" for number in range(1, 1_000_001)).encode()
    session.shell("seq 1000000")
    for offset, length in [
        (0, 1),
        (KIB * KIB - 3, 7),
        (100_000, 5_000_000),
        (len(whole) - 2, 50),
        (len(whole) + 5, 1),
    ]:
        assert (
            session.bytes("output", 1, "--offset", offset, "--length", length)
            == whole[offset : offset + length]
        )
    assert session.bytes("output", 1, "--offset", len(whole) - 8) == b"1000000\n"
    assert session.bytes("output", 1, "--length", 0) == b""


def test_past_max_output_the_start_and_the_end_are_kept(tt):
    session = tt.open("--max-output", "8K")
    whole = "".join(f"{number}\n" for number in range(1, 100_001))
    step = session.exec("seq 100000; echo small >&2")
    assert (step["exit_code"], step["stderr"]["text"]) == (0, "small\n")
    stream = step["stdout"]
    assert (stream["bytes"], stream["sha256"], stream["truncated"]) == (len(whole), sha256(whole), True)
    for kept in (stream["text"], session.bytes("output", 1).decode()):
        assert kept.startswith(whole[:1000])
        assert kept.endswith(whole[-1000:])
        assert len(kept) < 9 * KIB
    assert session.is_sound()


@pytest.mark.parametrize("padding", range(4))
def test_max_output_cuts_between_characters(tt, padding):
    session = tt.open("--max-output", "8K")
    whole = "x" * padding + "😀" * 5000 + "y" * padding
    step = session.exec("cat", "--stdin", "-", stdin=whole.encode())
    kept = session.bytes("output", 1).decode()
    head, marker, tail = kept.split("\n")
    assert kept == step["stdout"]["text"]
    assert whole.startswith(head)
    assert whole.endswith(tail)
    assert all(4 * KIB - 3 <= len(end.encode()) <= 4 * KIB for end in (head, tail))
    assert marker == f"[... {len(whole.encode()) - len((head + tail).encode())} bytes omitted ...]"
    assert session.is_sound()


def test_merged_streams_are_in_exact_order(session):
    step = session.exec("for i in $(seq 200); do echo $i >&$((i % 2 + 1)); done", "--merge-stderr")
    assert step["stdout"]["text"].split() == [str(number) for number in range(1, 201)]
    assert step["stderr"]["bytes"] == 0


def test_streams_can_be_opened_by_name(session):
    step = session.exec("echo a > /dev/stdout; echo b > /dev/stderr; echo c > /dev/stdout; cat /dev/stdin")
    assert (step["exit_code"], step["stdout"]["text"], step["stderr"]["text"]) == (0, "a\nc\n", "b\n")


def test_output_is_streamed_and_readable_while_the_command_runs(session):
    job = session.hold(before="echo early", after="echo late")
    assert job.stdout.readline() == b"early\n"
    assert wait_for(lambda: session.bytes("output", 1)) == b"early\n"
    assert session.json("show", 1)["outcome"] == "running"
    session.release()
    assert job.stdout.read() == b"late\n"
    assert job.wait(PATIENCE_SECONDS) == 0


def test_a_reader_that_goes_away_does_not_lose_the_step(session):
    job = session.hold(after="seq 100000")
    job.stdout.close()
    session.release()
    job.wait(PATIENCE_SECONDS)
    assert session.json("show", 1)["outcome"] not in ("running", "interrupted")
    assert session.is_sound()
