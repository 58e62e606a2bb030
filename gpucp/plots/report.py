"""Plots and tables as one HTML file that loads nothing else."""

from __future__ import annotations

import base64
import io
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from itertools import pairwise
from typing import Any

from gpucp import __version__
from gpucp.backend import Array
from gpucp.display import render_table
from gpucp.io.files import PathLike
from gpucp.io.output import check_output, write_atomically
from gpucp.plots import surveys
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
    rows, by_degree, by_wave, estimates = (
        result.rows(),
        result.degree_rows(),
        result.wave_rows(),
        result.estimate_rows(),
    )
    with _drawing(path):
        overview = _overview(result)
        bands = [_band_section(result, "degree", by_degree)] if by_degree else []
        if _designs_with_bands(by_wave, "wave"):
            bands.append(_band_section(result, "wave", by_wave))
    # With all its columns the table is wider than the page, so what every row shares is said once.
    alike = {name: rows[0][name] for name in LABELS[1:] if len({row[name] for row in rows}) == 1}
    shared = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in alike.items())
    by_class = result.class_rows()
    _write(
        path, "study", shared=shared, classes=by_class and _table(by_class),
        title=title, about=f"For {result.about}", run=f"{result.footer()}; ", notes=result.notes,
        verdicts=result.verdicts, overview=overview, bands=bands, estimates=estimates and _table(estimates),
        table=_table(rows, [name for name in (*LABELS, *PRINTED) if name not in alike]), measure=measure_name(rows),
        has={name: any(row.get(name, 0) > 0 for row in rows) for name in PRINTED},
    )  # fmt: skip


def write_estimate_report(
    course: surveys.Course, columns: Mapping[str, Array], statement: Sequence[str], notes: Sequence[str],
    path: PathLike, title: str,
) -> None:  # fmt: skip
    recruiting, growth, survey = course.recruiting, [], {}

    def drawn(draw: Any, *arguments: Any, width: float = PAGE_INCHES / 2) -> str:
        ax = _figure(width, 3.8).subplots()
        draw(ax, course, *arguments)
        return _as_address(ax.figure)

    with _drawing(path):
        for column in course.shown:
            name = f"The {course.measure(column)}"
            growth.append((f"{name} as the sample grows", drawn(surveys.draw_growth, column)))
            if recruiting:
                growth.append((f"{name} by seed", drawn(surveys.draw_seeds, recruiting, column)))
        if recruiting:
            tables = {
                "counts": [dict(recruiting.counts)], "seeds": surveys.seed_rows(course, recruiting),
                "mixing": surveys.mixing_rows(course, recruiting), "distances": surveys.distance_rows(recruiting),
            }  # fmt: skip
            survey = {name: render_rows(rows, style="html") for name, rows in tables.items()}
            survey["forest"] = drawn(surveys.draw_forest, recruiting, width=PAGE_INCHES)
    table = render_table({name.replace("_", " "): values.tolist() for name, values in columns.items()}, "html")
    _write(
        path, "estimate", title=title, about=f"For {course.target} in {course.sample}", run="", notes=notes,
        statement=statement, table=table, growth=growth, survey=survey,
    )  # fmt: skip


@contextmanager
def _drawing(path: PathLike) -> Iterator[None]:
    check_report_tools()
    check_output(path)
    with require_extra("matplotlib.style").context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def _write(path: PathLike, template: str, **parts: Any) -> None:
    import jinja2

    def source(name: str) -> str:
        return files("gpucp.plots").joinpath(name).read_text(encoding="utf-8")

    pages = jinja2.Environment(loader=jinja2.FunctionLoader(source), autoescape=True, undefined=jinja2.StrictUndefined)
    page = pages.get_template(f"{template}.html.jinja").render(version=__version__, **parts)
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
