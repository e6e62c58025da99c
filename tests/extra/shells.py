"""Types into a real, interactive shell."""

import os
import pty
import select
import subprocess

from driver import PATIENCE_SECONDS

PROMPT = b"ready>"
START_OF_LINE = "\x01"
# Each finds completions under $SHARE by itself, as it would under /usr/share.
SETUP = {
    "bash": "XDG_DATA_DIRS=$SHARE; . /usr/share/bash-completion/bash_completion",
    "zsh": "bindkey -e; fpath=($SHARE/zsh/* ${fpath:#*/(site-functions|vendor-completions)});"
    " autoload -U compinit; compinit -u -D",
}
NO_STARTUP_FILES = {"bash": ["--noprofile", "--norc"], "zsh": ["--no-rcs"]}


def completed(shell, lines, env, cwd):
    """For each line, its words after a press of Tab at its end."""
    terminal, theirs = pty.openpty()
    command = ["setsid", "--ctty", shell, *NO_STARTUP_FILES[shell], "-i"]
    env = {**env, "TERM": "xterm", "INPUTRC": os.devnull}
    record = cwd / f"{shell}-words"

    def enter(keys):
        os.write(terminal, f"{keys}\n".encode())
        seen = b""
        while PROMPT not in seen.partition(b"<done>")[2]:
            assert select.select([terminal], [], [], PATIENCE_SECONDS)[0], seen
            seen += os.read(terminal, 4096)

    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env, cwd=cwd) as process:
        os.close(theirs)
        try:
            show = f"show() {{ printf '%s\\n' \"$@\" >{record}; printf '<%s>' done; }}"
            enter(f"{SETUP[shell]}; PS1='{PROMPT.decode()}'; {show}; show")
            results = {}
            for line in lines:
                enter(f"{line}\t{START_OF_LINE}show ")
                results[line] = record.read_text().splitlines()
            return results
        finally:
            process.kill()
            os.close(terminal)
