"""The library's messages name its parameters. The command's name its options."""

from __future__ import annotations

import ast
import shlex
from argparse import Namespace
from contextlib import suppress
from typing import Any

from gpucp.errors import InputError

# Parameters whose options are not their own names with hyphens.
RENAMED = {
    "confidence_level": "--confidence",
    "ids": "--id",
    "graph=": "EDGES",
    "ConformalClassifier": "--classify",
    "bounds": "--min-value and --max-value",
    "X=": "--roster",
    "degree=": "--degree-column",
    "degree:": "--degree-column:",
    "source= and target=": "--edge-columns",
}


def flag(name: str) -> str:
    return RENAMED.get(name, "--" + name.replace("_", "-"))


def with_flags(error: Exception, options: Namespace) -> str:
    """The error's message, with an option for each parameter that it carries."""
    if not isinstance(error, InputError):
        return " ".join(str(error).splitlines())
    return "".join(_option(text, options) if is_parameter else text for text, is_parameter in error.parts())


def _option(parameter: str, options: Namespace) -> str:
    """How the command spells "name", "name:", "name=" or "name=value". One that it lacks is left as it is."""
    value: Any
    name, _, value = parameter.partition("=")
    if parameter in RENAMED:
        return RENAMED[parameter]
    if name.endswith(":"):
        return _option(name[:-1], options) + ":"
    if name not in RENAMED and name not in options:
        return parameter
    with suppress(ValueError, SyntaxError):
        value = ast.literal_eval(value) if value else True
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    parts = [f"{key}={_spelled(item)}" for key, item in value.items()] if isinstance(value, dict) else [_spelled(value)]
    return " ".join(f"{flag(name)}{'=' if part.startswith('-') else ' '}{shlex.quote(part)}" for part in parts)


def _spelled(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
