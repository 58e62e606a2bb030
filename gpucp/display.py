"""Results as tables: dataframes, and printing in a terminal or a notebook."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from numpy.typing import NDArray

PREVIEW_ROWS = 10


class Tabular(ABC):
    @abstractmethod
    def columns(self) -> dict[str, NDArray[Any]]:
        """The result as named columns of equal length, on the host."""

    @abstractmethod
    def title(self) -> str: ...

    def to_frame(self) -> Any:
        """The result as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def __repr__(self) -> str:
        return f"{self.title()}\n{self._preview('simple')}"

    def _repr_html_(self) -> str:
        return "".join(f"<p>{escape(line)}</p>" for line in self.title().splitlines()) + self._preview("html")

    def _preview(self, style: str) -> str:
        columns = self.columns()
        more = ["..."] if len(next(iter(columns.values()))) > PREVIEW_ROWS else []
        return render_table({name: [*values[:PREVIEW_ROWS].tolist(), *more] for name, values in columns.items()}, style)


def render_table(columns: Mapping[str, Sequence[Any]], style: str = "simple") -> str:
    """A table in one of tabulate's styles. "html" escapes every cell."""
    from tabulate import tabulate

    cells = {name: _format_column(values) for name, values in columns.items()}
    sides = ["left" if len(values) and isinstance(values[0], str) else "right" for values in columns.values()]
    has_rows = any(map(len, cells.values()))
    return str(tabulate(cells, "keys", style, disable_numparse=True, colalign=sides if has_rows else None))


def _format_column(values: Sequence[Any]) -> list[str]:
    """Shares and other small numbers get as many decimals as each other, up to four, so that they line up."""
    numbers = [value for value in values if isinstance(value, float) and value == value]
    if not numbers or not 0.001 <= max(map(abs, numbers)) < 10:
        return [format_cell(value) for value in values]
    decimals = max(len(f"{number:.4f}".rstrip("0").partition(".")[2]) for number in numbers)
    return [f"{v:.{decimals}f}" if isinstance(v, float) and v == v else format_cell(v) for v in values]


def format_cell(value: Any) -> str:
    if value is None or value != value:
        return ""
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
