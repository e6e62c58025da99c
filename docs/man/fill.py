#!/usr/bin/env python3
"""fill.py PROGRAM PAGE.scd: prints the page, with each @NAME@ filled in from the program's own help."""

import itertools
import json
import operator
import re
import subprocess
import sys
from pathlib import Path
from typing import Any


def escaped(text: str) -> str:
    """scdoc has markup within lines, and more at their start."""
    return re.sub(r"[\\*_]|^[-#.|\[\]:;]", r"\\\g<0>", text)


def usage(text: str) -> str:
    """What is typed as it stands is bold, and placeholders are underlined."""

    def marked(word: re.Match[str]) -> str:
        return f"_{word[0]}_" if word[0][0].isupper() else f"*{word[0]}*"

    return re.sub(r"[A-Z]+(?:\.pem)?|[-a-z][-\w]*", marked, text)


def entries(params: list[dict[str, Any]], indent: str = "") -> str:
    return "\n".join(f"{indent}{usage(p['usage'])}\n{indent}\t{escaped(p['help'])}.\n" for p in params)


def describe(verb: dict[str, Any]) -> str:
    own = [param for param in verb["params"] if not param["policy"]]
    text = f"{verb['summary']}. {verb['details']}".strip()
    if len(own) < len(verb["params"]):
        text += " It also takes the options under POLICY."
    example = "".join(f"\t{line}\n" for line in verb["example"].replace("\\", "\\\\").splitlines())
    parts = [f"{usage(verb['usage'])}\n\t{escaped(text)}\n", entries(own, "\t"), f"\t```\n{example}\t```\n"]
    return "\n".join(filter(None, parts))


def main(program: str, page: str) -> None:
    facts = json.loads(subprocess.check_output([Path(program).resolve(), "help", "--json"]))
    verbs = facts["verbs"]
    topic_of = operator.itemgetter("topic")
    policy = {param["name"]: param for verb in verbs for param in verb["params"] if param["policy"]}
    parts: dict[str, str] = {
        "VERSION": facts["version"],
        "OPTIONS": entries(facts["common_options"]),
        "POLICY": entries(list(policy.values())),
        "VERBS": "\n".join(
            f"## {topic}\n\n" + "\n".join(map(describe, group))
            for topic, group in itertools.groupby(verbs, topic_of)
        ),
    }
    sys.stdout.write(re.sub(r"@([A-Z]+)@", lambda name: parts[name[1]].rstrip(), Path(page).read_text()))


if __name__ == "__main__":
    main(*sys.argv[1:])
