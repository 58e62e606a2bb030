"""The library's messages name its parameters. The command's name its options."""

from __future__ import annotations

import re
from argparse import Namespace

RENAMED = {"confidence_level": "--confidence", "ids": "--id"}
PHRASES = {
    r'^groups="(\w+)"': r"--groups \1",
    r"^--degree:": "--degree-column:",
    r"^bounds must be .*?, got": "--min-value must be below --max-value, got",
    r"\bwith features\b(?:= \(--features\))?": "with --features",
}
# Quoted text is the user's own, and a word beside a dot or a slash is part of a path.
WORD = re.compile(r"""\B'[^']*'|"[^"]*"|(?<![\w./\\-])[a-z_]+(?![\w/\\-]|\.\w)""")


def flag(name: str) -> str:
    return RENAMED.get(name, "--" + name.replace("_", "-"))


def with_flags(message: str, options: Namespace) -> str:
    """Plain words such as "wave" are parameters only as the subject of a complaint, or in "give one of a and b"."""
    if any(isinstance(value, str) and message.startswith(f"{value}:") for value in vars(options).values()):
        return message  # about a file

    def replace(word: re.Match[str]) -> str:
        is_subject = word.start() == 0 and re.match(r":| must | cannot | names | is a ", message[word.end() :])
        is_parameter = "_" in word[0] or is_subject or message.startswith("give ")
        return flag(word[0]) if is_parameter and (word[0] in RENAMED or word[0] in options) else word[0]

    reworded = WORD.sub(replace, message)
    for pattern, phrase in PHRASES.items():
        reworded = re.sub(pattern, phrase, reworded)
    return reworded
