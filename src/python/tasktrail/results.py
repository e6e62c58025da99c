"""What the verbs give. The fields are those of the JSON Schemas that come with the program."""

from __future__ import annotations

import functools
import typing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict


class Record(dict[str, Any]):
    """A JSON object whose members are also attributes, those that this package does not know included.

    A declared field that the server left out reads as None.
    """

    # Hidden from type checkers, so that they report a misspelt field.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            fields = _fields(type(self))
            if name not in self and name not in fields:
                raise AttributeError(f"{type(self).__name__} has no field '{name}'")
            return _wrap(self.get(name), fields.get(name, Record))

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({super().__repr__()})"


def _record_class(hint: object) -> type[Record] | None:
    if typing.get_origin(hint) is None:
        return hint if isinstance(hint, type) and issubclass(hint, Record) else None
    return next(filter(None, map(_record_class, typing.get_args(hint))), None)


@functools.cache
def _fields(kind: type[Record]) -> dict[str, type[Record] | None]:
    return {name: _record_class(hint) for name, hint in typing.get_type_hints(kind).items()}


def _wrap(value: object, kind: type[Record] | None) -> object:
    if kind and isinstance(value, list):
        return [_wrap(item, kind) for item in value]
    return kind(value) if kind and isinstance(value, dict) else value


class Stream(Record):
    """A command's stdout or stderr. `text` is cut past 128 KiB, and the steps of `log` have none."""

    text: str
    bytes: int
    sha256: str | None
    truncated: bool
    withheld: bool | None


class Change(Record):
    path: str
    path_base64: str | None
    change: str
    source: bool | None
    outside: bool | None


class CommitLeft(Record):
    repository: str
    ref: str
    id: str | None


class RefUpdate(Record):
    repository: str
    ref: str
    to: str
    private: bool


class HardLinkWrite(Record):
    path: str


class Skipped(Record):
    path: str
    reason: str


class GitChange(Record):
    path: str
    change: str
    undone: bool


class Limits(Record):
    command_limit: float | None
    remaining_at_start: float | None
    effective_timeout: float | None
    bound_by: str | None
    memory: int | None
    max_procs: int | None
    cpu_time: float | None
    tmp_size: int | None
    enforced_by: dict[str, str] | None


class LeaseCall(Record):
    argv: list[str]
    allowed: bool
    reason: str | None
    returncode: int | None


class Mount(Record):
    kind: str
    target: str
    tree: str
    branch: str | None
    source: str | None
    phase: str | None
    namespace: str | None
    left_out: list[str] | None


class Program(Record):
    n: int
    parent: int | None
    path: str
    argv: list[str]
    argv_truncated: bool | None
    cwd: str
    left_by: int | None


class Connection(Record):
    host: str | None
    port: int | None
    allowed: bool | None
    bytes_sent: int | None
    bytes_received: int | None
    problem: str | None
    server_name: str | None


class Write(Record):
    path: str
    program: int | None
    left_by: int | None


class Read(Write):
    denied: bool | None


class Trace(Record):
    programs: list[Program] | None
    connections: list[Connection] | None
    writes: list[Write] | None
    reads: list[Read] | None
    left_out: dict[str, int]
    withheld: list[str]


class Step(Record):
    session: str
    seq: int
    branch: str
    kind: str
    command: str | None
    command_sha256: str | None
    outcome: str | None
    exit_code: int | None
    signal: int | None
    reason: str | None
    hint: str | None
    limits: Limits | None
    started_at: str | None
    wall_seconds: float | None
    cpu_seconds: float | None
    max_rss_bytes: int | None
    stdout: Stream
    stderr: Stream
    tree_before: str
    tree_after: str | None
    changes: list[Change]
    system_changes: list[Change]
    system_changes_unlisted: int | None
    system_changes_left_out: bool | None
    skipped: list[Skipped]
    mounts: list[Mount] | None
    git_changes: list[GitChange] | None
    leftovers_killed: int | None
    trace: dict[str, dict[str, int]] | None
    left_running: int | None
    network: bool | None
    blocked_hosts: list[dict[str, Any]] | None
    sandbox_restarted: bool | None
    user: str | None
    background: bool | None
    overlapped: bool | None
    lease: str | None
    lease_calls: list[LeaseCall] | None
    lease_calls_unlisted: int | None
    source_changes: int | None
    left_out: list[str] | None
    commits_left: list[CommitLeft] | None
    refs_updated: list[RefUpdate] | None
    changes_unlisted: int | None
    changes_error: str | None
    hard_link_writes: list[HardLinkWrite] | None
    unlocked: bool | None
    lease_sha256: str | None
    labels: dict[str, str]

    @property
    def ok(self) -> bool:
        """Whether the command exited with 0. True of a step that has no command, such as a `put`."""
        return self.outcome is None or self.exit_code == 0

    @property
    def returncode(self) -> int:
        """The exit code; -N after signal N; -1 after any other outcome, such as a timeout or a refusal."""
        if self.outcome in ("exited", None):
            return self.exit_code or 0
        return -self.signal if self.outcome == "signaled" and self.signal else -1


class Checkpoint(Record):
    name: str
    tree: str


class Process(Record):
    pid: int
    command: str


class BranchInfo(Record):
    name: str
    processes: list[Process] | None
    path: str | None
    scratch: str | None
    tree: str | None


class LeaseInfo(Record):
    name: str
    branch: str
    ttl: float
    expires_at: str
    max_calls: int | None
    revoked: bool
    calls: int


class Binding(Record):
    root: str
    model_root: str
    execution_identity: str
    namespace_sha256: str


class Image(Record):
    ref: str | None
    digest: str
    bytes: int | None


class SessionInfo(Record):
    session: str
    state: str
    head: str
    workspace: str | None
    opened_at: str
    steps: int


class Status(SessionInfo):
    backend: str
    isolated: bool
    trail_protected: bool
    trace: str
    remaining_seconds: float | None
    image: Image | None
    private_workspace: bool | None
    branches: list[BranchInfo]
    checkpoints: list[Checkpoint]
    mounts: list[Mount]
    leases: list[LeaseInfo] | None
    binding: Binding
    notice: str
    unfinished: list[dict[str, Any]] | None
    policy: dict[str, Any]


class Closed(Record):
    session: str
    head: str
    report_dir: str
    image: Image | None
    private_workspace: bool | None
    commits_left: list[CommitLeft] | None


class Note(Record):
    n: int
    branch: str
    kind: str
    text: str
    at: str


class Blame(Change):
    seq: int
    branch: str
    kind: str
    command: str | None


class Line(Record):
    """A line of a file. `seq` last changed it, and is None for a line of `base`."""

    line: int
    seq: int | None
    via: int | None
    or_earlier: bool | None
    step: Record | None
    text: str
    text_base64: str | None


class Match(Record):
    session: str
    seq: int | None
    branch: str
    where: str
    line: int
    text: str


class Table(Record):
    columns: list[str]
    rows: list[list[Any]]


class Problem(Record):
    session: str | None
    seq: int | None
    message: str


class Withheld(Record):
    """What an imported session's bundle lacked."""

    session: str
    contents: int
    paths: list[str]
    steps: list[int]


class Verification(Record):
    ok: bool
    withheld: list[Withheld]
    problems: list[Problem]


class Backend(Record):
    name: str
    usable: bool
    reason: str | None


class Diagnosis(Record):
    backends: list[Backend]


class Written(Record):
    """A file that `report` or `export` wrote."""

    session: str
    path: str
    bytes: int
    withheld: list[str]
    withheld_steps: list[int]
    warnings: list[str] | None


class ReportedSession(Record):
    session: str
    intact: bool
    patch: str | None
    withheld: list[str]
    withheld_steps: list[int]


class Report(Record):
    """A page of sessions. Of several, those that ended in the same patch have the same `patch`."""

    path: str
    bytes: int
    intact: bool
    withheld: list[str]
    warnings: list[str]
    sessions: list[ReportedSession]


class Extracted(Record):
    session: str
    rev: str
    tree: str
    path: str
    withheld: list[str]


class Imported(Record):
    session: str
    format: str
    commands: int
    edits: int
    head: str
    added: bool
    withheld: list[str] | None
    withheld_steps: list[int] | None
    warnings: list[str]
    sessions: list[Record]


class Candidate(Record):
    name: str
    tree: str
    check: str
    duplicate_of: str | None
    score: float | None
    final_check: str


class SearchResult(Record):
    session: str
    winner: str | None
    promoted: bool
    candidates: list[Candidate]
    final_check: str
    pass_rate: float | None
    changes: list[Change]
    system_changes: list[Change] | None
    system_changes_left_out: bool | None
    image: Image | None
    private_workspace: bool | None
    left_out: list[str]
    commits_left: list[CommitLeft]


class Divergence(Record):
    seq: int
    differs: list[str]
    paths: list[str]
    error: str | None
    cause: str | None


class ReplayResult(Record):
    session: str
    verdict: str
    submission: str | None
    steps: int
    matched: int
    uncompared: int
    first_divergence: Divergence | None
    divergences: list[Divergence]


class BisectResult(Record):
    seq: int | None
    trials: int
    verdict: str
    step: Step | None
    origin: Step | None
    failure: Step | None
    session: str
    withheld: list[str]
    warnings: list[str]


class ScoredRow(Record):
    """Its class is `row["class"]`."""

    line: int


class ScoreResult(Record):
    session: str
    ok: int
    tool_error: int
    timeout: int
    arg_error: int
    total: int
    rows: list[ScoredRow]


class Observation(TypedDict):
    """What `execute` gives."""

    output: str
    returncode: int
    exception_info: str


@dataclass(frozen=True)
class Chunk:
    """A piece of a running command's output. `dropped` counts the bytes that were skipped before it."""

    seq: int
    stream: str
    text: str
    data: bytes
    dropped: int = 0
