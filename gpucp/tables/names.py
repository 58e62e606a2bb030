"""Column names, as users spell them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from gpucp.errors import InputError, name_some


def find_column(names: Iterable[str], wanted: str, where: str, *parameters: str) -> str:
    """The name that `wanted` means: itself, or else the only one that differs in letter case or word breaks."""
    names = list(names)
    for simplify in (str, str.casefold, loosely):
        found = [name for name in names if simplify(str(name)) == simplify(str(wanted))]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{where}: {wanted!r} could be any of the columns {name_some(found)}", *parameters)
    raise InputError(f"{where} has no column {wanted!r}; its columns are {name_some(names, 25)}", *parameters)


def is_unnamed(name: str) -> bool:
    """Whether this is what R, pandas or Polars call a column of row numbers."""
    return bool(re.fullmatch(r"|#|Unnamed: \d+|\.\.\.\d+|__index_level_\d+__|_duplicated_\d+", name))


def refuse_repeated_names(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"more than one column is named {name_some(repeated)}")


def loosely(name: str) -> str:
    return re.sub(r"[\s_.\-]+", " ", name.casefold()).strip()
