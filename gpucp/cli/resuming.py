"""Where the command keeps a study's finished replicates, and what it says of them after Ctrl-C."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gpucp
from gpucp.io.files import cache_folder


@contextmanager
def checkpoint_folder() -> Iterator[Path | None]:
    """A cache that cannot be written does not stop a study."""
    folder: Path | None
    try:
        (folder := cache_folder() / "studies").mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # the second where there is no home folder
        folder = None
    try:
        yield folder
    except gpucp.StudyInterrupted as stop:
        if stop.result is not None:
            print(stop.result, end="\n\n", file=sys.stderr)
        if stop.finished:
            lost = "They could not be kept: set GPUCP_CACHE to a folder that can be written."
            outlook = f"They are kept in {folder}, and the same command resumes from them." if stop.is_saved else lost
            print(f"{stop.finished:,} of {stop.total:,} replicates are finished. {outlook}", file=sys.stderr)
        raise
