"""The `gpucp` command. Results go to stdout; progress, notes and errors go to stderr."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from gpucp.cli.flags import with_flags
from gpucp.cli.parser import build_parser
from gpucp.errors import ConvergenceError, DeviceError, InputError

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = build_parser()
    options = parser.parse_args(arguments)
    if options.command == "predict" and options.load is None and None in (options.id, options.target):
        parser.error("predict needs --id and --target, or a saved fit with --load")
    if sys.stdout is None:
        print("gpucp: error: stdout is closed", file=sys.stderr)
        return 1
    if isinstance(sys.stdout, io.TextIOWrapper):  # results are UTF-8, as in a file, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        from gpucp.cli import commands  # NumPy loads only now, so that --help is quick

        getattr(commands, options.command)(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, DeviceError, ConvergenceError, OSError, MemoryError) as error:
        message = with_flags(error, options) or "out of memory"
        print(f"gpucp: error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("gpucp: interrupted", file=sys.stderr)
        return INTERRUPTED
    return 0


def run() -> NoReturn:
    """The program. After Ctrl-C it does not wait for a kernel's task in another thread."""
    if (status := main()) == INTERRUPTED:
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)
