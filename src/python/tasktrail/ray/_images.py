"""A node pulls images into one lasting store, and lends them to the temporary stores of its attempts."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from ..client import Client

_LOCAL = ("oci:", "oci-archive:", "docker-archive:")


def node_store() -> str:
    cache = os.environ.get("XDG_CACHE_HOME", "")
    return os.path.join(cache if os.path.isabs(cache) else os.path.expanduser("~/.cache"), "tasktrail/ray")


def lend(lender: Client, ref: str, store: Path) -> None:
    """Makes `store`, which has no images yet, find `ref` without pulling it. See docs/store-format.md."""
    # Pulling a local image again only checks whether it has changed.
    known = [] if ref.startswith(_LOCAL) else [image for image in lender.images() if image.ref == ref]
    digest = (known[0] if known else lender.pull(ref)).digest
    source, staged = Path(node_store(), "images"), store.with_name("images")
    root = Path("roots", digest.partition(":")[2])
    (staged / "roots").mkdir(parents=True)
    # Stores that shared one folder would keep replacing each other's stat cache, which is beside the root.
    link = ["--link"] if source.stat().st_dev == staged.stat().st_dev else []
    argv = ["cp", "--archive", *link, str(source / root), str(staged / root)]
    if subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode == 0:
        shutil.copytree(source / "refs", staged / "refs")
        staged.rename(store / "images")
