"""The `gpucp` command. Results go to stdout; progress, notes and errors go to stderr."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from gpucp.cli.parser import build_parser
from gpucp.errors import ConvergenceError, DeviceError, InputError

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    try:
        from gpucp.cli import commands  # NumPy loads only now, so that --help is quick

        getattr(commands, options.command)(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, DeviceError, ConvergenceError, OSError, MemoryError) as error:
        print(f"gpucp: error: {' '.join(str(error).splitlines()) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("gpucp: interrupted", file=sys.stderr)
        return INTERRUPTED
    return 0
