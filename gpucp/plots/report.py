"""A study's plots and tables as one HTML file that loads nothing else."""

from __future__ import annotations

import base64
import io
import warnings
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from itertools import pairwise
from typing import Any

from gpucp import __version__
from gpucp.io.files import PathLike
from gpucp.io.output import check_output, write_atomically
from gpucp.plots.common import PLAIN, require_extra
from gpucp.plots.studies import bands_height, measure_name, plot_study, rows_height, wrap_label
from gpucp.plots.tables import LABELS, PRINTED, Row, StudyTables, render_rows

PAGE_INCHES = 11
TITLE_COLUMNS = 60
# Text is left to the browser, which has fonts for every script.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "gpucp", "axes.spines.top": False, "axes.spines.right": False}


def check_report_tools() -> None:
    for module in ("matplotlib", "jinja2"):
        require_extra(module)


def write_study_report(result: StudyTables, path: PathLike, title: str = "Coverage study") -> None:
    check_report_tools()
    check_output(path)
    import jinja2

    rows, by_wave = result.rows(), result.wave_rows()
    with require_extra("matplotlib.style").context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        overview = _overview(result)
        bands = [_band_section(result, "degree", result.degree_rows())]
        if _designs_with_bands(by_wave, "wave"):
            bands.append(_band_section(result, "wave", by_wave))
    source = files("gpucp.plots").joinpath("report.html.jinja").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        title=title, run=result.footer(), version=__version__, overview=overview, bands=bands,
        table=_table(rows, (*LABELS, *PRINTED)), measure=measure_name(rows),
        has={name: any(row.get(name, 0) > 0 for row in rows) for name in PRINTED},
    )  # fmt: skip
    write_atomically(path, lambda draft: draft.write_text(page, encoding="utf-8", errors="replace"))


def _overview(result: StudyTables) -> str:
    figure = _figure(PAGE_INCHES, rows_height(result.rows()))
    coverage, width = figure.subplots(1, 2, width_ratios=(3, 2))
    plot_study(result, "coverage", coverage)
    plot_study(result, "width", width).tick_params(labelleft=False)
    return _as_address(figure)


def _band_section(result: StudyTables, kind: str, rows: Sequence[Row]) -> dict[str, Any]:
    """A plot for each design with more than one band, all on the same scale."""
    drawn = []
    for design in _designs_with_bands(rows, kind):
        own = result.only(design)
        ax = plot_study(own, kind, _figure(PAGE_INCHES / 2, bands_height(own.rows()) + 0.3).subplots())
        ax.set_title(wrap_label(design, TITLE_COLUMNS), fontsize="small", fontweight="bold", **PLAIN)
        drawn.append((design, ax))
    limits = [limit for _, ax in drawn for limit in ax.get_ylim()]
    for _, ax in drawn:
        ax.set_ylim(min(limits), max(limits))
    plots = [(design, _as_address(ax.figure)) for design, ax in drawn]
    return {"kind": kind, "plots": plots, "table": _table(rows)}


def _designs_with_bands(rows: Sequence[Row], kind: str) -> list[str]:
    bands = Counter(design for design, _ in dict.fromkeys((row["design"], row[kind]) for row in rows))
    return [design for design, count in bands.items() if count > 1]


def _table(rows: Sequence[Row], names: Sequence[str] | None = None) -> str:
    """A design is named in the first of its rows."""
    rest = [row | {"design": ""} if row["design"] == above["design"] else row for above, row in pairwise(rows)]
    return render_rows([rows[0], *rest], names, "html")


def _figure(width: float, height: float) -> Any:
    """Without pyplot, so that no backend is chosen and no window opens."""
    return require_extra("matplotlib.figure").Figure((width, height), layout="constrained")


def _as_address(figure: Any) -> str:
    """As an image, whose ids cannot clash with another's and which can run nothing."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
