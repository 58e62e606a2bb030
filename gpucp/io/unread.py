"""Names the formats that are not read, so that none is called damaged or taken for a table."""

from __future__ import annotations

import re

from gpucp.errors import InputError

# fmt: off
UNREAD_SUFFIXES = (
    ".zip", ".tar", ".tgz", ".7z", ".rar", ".zst", ".json", ".jsonl", ".cyjs", ".npy", ".pkl", ".pickle", ".gpickle",
    ".pt", ".mat", ".h5", ".hdf5", ".sqlite", ".db", ".sas7bdat", ".xpt", ".por", ".numbers", ".gephi", ".gt", ".g6",
    ".s6", ".graph", ".graphmlz", ".metis", ".lgl", ".tlp", ".##h", ".##d", ".pdf", ".docx", ".html",
)
# fmt: on
OPENINGS = {
    "UCINET DL": rb"(?i)\s*dl[\s,]+(?:n[rcm]?\s*=|n\s+\d|format\b)",
    "NetDraw VNA": rb"(?i)\s*\*(?:node|tie) data",
    "Graphviz DOT": rb'(?i)\s*(?:(?://|#|/\*).*\s+)*(?:strict\s+)?(?:di)?graph\s*(?:"[^"]*"|\w*)\s*\{',
    "GUESS GDF": rb"(?i)\s*nodedef>",
    "LEDA": rb"\s*(?:#.*\s+)*LEDA\.GRAPH",
    "DIMACS": rb"(?:c\b.*\s+)*p [a-z]+ \d+ \d+",
    "NetworkX multiline adjacency": rb"(?:#.*\s+)*\S+ \d+\r?\n\S+ \{",
    "JSON": rb'\s*(?:\[\s*)?\{\s*"',
    "HTML": rb"(?i)\s*<(?:!doctype html|html)",
}


def check_suffix(suffix: str) -> None:
    if suffix in UNREAD_SUFFIXES:
        raise InputError(f"{suffix} files are not read; unpack it, or save it as CSV")


def check_text(text: bytes) -> None:
    if (nul := text.find(b"\0")) >= 0:
        line = len(text[: nul + 1].splitlines())
        raise InputError(
            f"line {line} holds a NUL: the format is not one that is read, or the text needs encoding=", "encoding="
        )
    for name, opening in OPENINGS.items():
        if re.match(opening, text[:4096]):
            raise InputError(f"{name} files are not read; save it as CSV or GraphML")
