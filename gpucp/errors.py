"""The errors that users meet, and the argument checks that every module shares."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from numbers import Integral
from typing import Any

MAX_COUNT = 2**31 - 1


class InputError(ValueError):
    """A file, table or argument cannot be used. The message is one line and names the cause.

    Each of `parameters` is the exact text that names an argument, where the command shows its own option. A name such
    as "train_size" is the message's subject, so it comes before any of the user's text. Advice such as "ids=" or
    "header=True" comes after.
    """

    def __init__(self, message: str, *parameters: str) -> None:
        # The repr of an array or a dataframe has several lines.
        super().__init__(" ".join(line.strip() for line in message.splitlines()))
        self.parameters = parameters
        self.source = ""

    def parts(self) -> Iterator[tuple[str, bool]]:
        """The message in pieces, each with whether it is one of the parameters."""
        message, done = str(self), 0
        finders = {name: message.rfind if "=" in name else message.find for name in self.parameters}
        for start, name in sorted((find(name, len(self.source)), name) for name, find in finders.items()):
            if start >= done:
                yield from ((message[done:start], False), (name, True))
                done = start + len(name)
        yield message[done:], False

    def about(self, source: object) -> InputError:
        """This error, with the name of the file that it is about in front."""
        error = type(self)(f"{source}: {self}", *self.parameters)
        error.source = str(error).removesuffix(str(self)) + self.source
        return error


class TooLargeError(InputError, MemoryError):
    """Refused before allocating. A study takes it as it takes running out of memory, and tries less."""


class DeviceError(RuntimeError):
    """The requested device cannot run."""


class ConvergenceError(RuntimeError):
    """An iterative solver did not reach its tolerance."""


def check_count(name: str, value: Any, minimum: int = 0, maximum: int = MAX_COUNT) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        raise InputError(f"{name} must be a whole number from {minimum} to {maximum:,}, got {value!r}", name)
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, got {value!r}", name)
    return value


def name_some(values: Sequence[Any] | Any, most: int = 5) -> str:
    """The first few values, for a message."""
    shown = ", ".join(repr(str(value)) if isinstance(value, str) else str(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
