"""Plots and the HTML report: what is drawn is what the tables say, and users' text stays text."""

import base64
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure

import gpucp
from gpucp.plots.intervals import MOST_INTERVALS
from gpucp.plots.report import check_report_tools

# Invalid as mathtext, and markup in HTML and SVG.
ODD_NAME = r"_$\oops$ <script>&"


@pytest.fixture(scope="module")
def network():
    graph = gpucp.Graph.from_edges(*np.array(nx.barabasi_albert_graph(3000, 3, seed=0).edges).T, device="cpu")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(graph.n_nodes, 1))
    return graph, X, np.exp(5 + 4 * X[:, 0] + 0.1 * rng.normal(size=graph.n_nodes))


@pytest.fixture(scope="module")
def result(network):
    designs = {
        ODD_NAME: gpucp.Snowball(n_seeds=10, hops=2),
        "walk": gpucp.RandomWalk(400),
        "too small": gpucp.Uniform(12),
    }
    estimators = [gpucp.ConformalRegressor(score=score) for score in ("absolute", "log")]
    return gpucp.study(*network, designs, estimators, 20, random_state=0)


@pytest.fixture
def ax():
    return Figure().subplots()


def intervals_of(network, design, levels, hidden_share=0.5):
    graph, X, y = network
    hidden = np.where(np.random.default_rng(1).random(len(y)) < hidden_share, np.nan, y)
    regressor, sample = (
        gpucp.ConformalRegressor(confidence_level=levels, score="log", random_state=0),
        design.sample(graph, 0),
    )
    intervals = regressor.fit(sample, X[sample.nodes], hidden[sample.nodes], ids=sample.nodes).predict_interval()
    return intervals, y[intervals.nodes]


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_coverage_bars_reach_two_standard_errors_beside_their_labels(result, ax):
    assert result.plot("coverage", ax) is ax
    frame, (points, _, (bars,)) = result.to_frame(), ax.containers[0]
    ends = np.array(bars.get_segments())[:, :, 0]
    np.testing.assert_allclose(np.array(points.get_xdata(), float), frame.coverage)
    np.testing.assert_allclose(ends[:, 0], frame.coverage - 2 * frame.coverage_se)
    np.testing.assert_allclose(ends[:, 1], np.minimum(frame.coverage + 2 * frame.coverage_se, 1))
    labels = dict(zip(ax.get_yticks(), (label.get_text() for label in ax.get_yticklabels()), strict=True))
    assert [labels[y] for y in points.get_ydata()] == list(frame.score)
    assert list(labels.values())[::3] == [ODD_NAME, "walk", "too small"]
    assert ax.collections[0].get_segments()[0][0, 0] == 0.9


def test_widths_get_a_log_axis_only_when_they_span_decades(result, ax):
    result.plot("width", ax)
    assert ax.get_xscale() == "log"
    np.testing.assert_allclose(ax.lines[0].get_xdata(), result.to_frame().median_width[:4])
    assert [text.get_text() for text in ax.texts][4:] == ["infinite"] * 2
    alike = replace(result, arms=result.arms[1:4:2]).plot("width", Figure().subplots())
    assert (alike.get_xscale(), alike.get_xlim()[0]) == ("linear", 0)


@pytest.mark.parametrize("kind", ["degree", "wave"])
def test_bands_are_in_rising_order_with_a_line_for_each_row(result, ax, kind):
    result.plot(kind, ax)
    frame = result.by_degree() if kind == "degree" else result.by_wave()
    ticks = [label.get_text().replace("–\n", "-") for label in ax.get_xticklabels()]
    assert ticks[:3] == (["0-3", "4-15", "16-63"] if kind == "degree" else ["0", "1", "2"])
    groups = frame.groupby(["design", "score"], sort=False)
    for ((design, score), rows), (line, _, _), label in zip(groups, ax.containers, legend_of(ax), strict=True):
        assert label == f"{design} · {score}"
        assert [ticks[round(x)] for x in line.get_xdata()] == list(rows[kind].astype(str))
        np.testing.assert_allclose(np.array(line.get_ydata(), float), rows.coverage)


@pytest.mark.parametrize("kind", ["coverage", "width", "degree"])
def test_labels_are_never_mathtext(result, ax, kind):
    result.plot(kind, ax).figure.draw_without_rendering()
    assert any(ODD_NAME in text.get_text() for text in ax.findobj(matplotlib.text.Text))


def test_one_replicate_of_a_classifier_at_two_levels(network, ax):
    graph, X, y = network
    classifier = gpucp.ConformalClassifier(confidence_level=(0.8, 0.9))
    sets = gpucp.study(graph, X, y > 150, gpucp.Uniform(300), classifier, 1, random_state=0)
    assert sets.plot("width", ax).get_xlabel() == "mean set size"
    assert [label.get_text() for label in sets.plot("coverage", Figure().subplots()).get_yticklabels()] == [
        "80%",
        "90%",
    ]


def test_intervals_are_drawn_by_prediction_and_infinite_ones_leave_the_axes(network, ax):
    intervals, truth = intervals_of(network, gpucp.Uniform(60), (0.5, 0.99))
    intervals.plot(truth, ax)
    order = np.argsort(intervals.prediction)
    wide, narrow = (np.array(lines.get_segments())[:, :, 1] for lines in ax.collections)
    np.testing.assert_allclose(narrow, np.column_stack([intervals.lower[order, 0], intervals.upper[order, 0]]))
    assert np.isinf(intervals.upper[:, 1]).all()
    assert (wide[:, 1] == ax.get_ylim()[1]).all()
    assert legend_of(ax)[0] == f"99% interval, covers 100.0%, {len(intervals)} infinite"


def test_misses_are_marked_and_unknown_values_are_not(network, ax):
    intervals, truth = intervals_of(network, gpucp.Uniform(400), 0.7)
    truth[:50] = np.nan
    intervals.plot(truth, ax)
    missed = truth[(truth < intervals.lower) | (truth > intervals.upper)]
    assert sorted(ax.lines[-1].get_ydata()) == sorted(missed)
    assert legend_of(ax)[0] == f"70% interval, covers {1 - len(missed) / (len(truth) - 50):.1%}"
    assert legend_of(intervals.plot(ax=Figure().subplots())) == ["70% interval", "prediction"]


def test_many_intervals_are_thinned_but_all_counted(network, ax):
    intervals, truth = intervals_of(network, gpucp.Uniform(), 0.9, hidden_share=0.8)
    intervals.plot(truth, ax)
    assert len(ax.collections[0].get_segments()) == MOST_INTERVALS
    assert f"1,000 of {len(intervals):,}" in ax.get_xlabel()
    assert f"{np.mean((intervals.lower <= truth) & (truth <= intervals.upper)):.1%}" in legend_of(ax)[0]
    assert ax.get_yscale() == "symlog"


def test_bad_input_is_named(network, result, ax):
    intervals, truth = intervals_of(network, gpucp.Uniform(60), 0.9)
    for call, message in [
        (lambda: result.plot("bars", ax), "kind must be one of"),
        (lambda: result.plot(ax=ax.figure), "ax must be one Matplotlib Axes"),
        (lambda: replace(result, arms=result.arms[2:4]).plot("wave", ax), "a walk has none"),
        (lambda: intervals.plot(truth[1:], ax), "truth must have a value for each"),
        (lambda: intervals.plot(["a"] * len(truth), ax), "truth must be numeric"),
    ]:
        with pytest.raises(gpucp.InputError, match=message):
            call()


def test_a_new_figure_keeps_the_users_backend_and_style(result):
    from matplotlib import pyplot

    with matplotlib.rc_context({"backend": "svg", "font.size": 7}):
        before = dict(matplotlib.rcParams)
        figure = result.plot().figure
        assert figure.number in pyplot.get_fignums()
        pyplot.close(figure)
        assert dict(matplotlib.rcParams) == before


def test_a_missing_extra_says_what_to_install(result, monkeypatch, tmp_path):
    for module in ("jinja2", "matplotlib.pyplot"):
        monkeypatch.setitem(sys.modules, module, None)
    for call in (check_report_tools, result.plot, lambda: result.report(tmp_path / "study.html")):
        with pytest.raises(gpucp.InputError, match=r"pip install .*\[plots\]"):
            call()
    assert not list(tmp_path.iterdir())


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.texts = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_the_report_holds_everything_and_keeps_text_as_text(result, tmp_path):
    title = "</title><script>{{ 7 * 7 }} 日本語"
    with matplotlib.rc_context({"text.usetex": True}):
        before = matplotlib.rcParams.copy()
        result.report(tmp_path / "study.html", title)
        assert matplotlib.rcParams == before
    assert [path.name for path in tmp_path.iterdir()] == ["study.html"]
    page = Page(tmp_path / "study.html")
    assert not page.tags & {"script", "link", "iframe", "object"}
    assert {title, ODD_NAME, "Coverage by wave", "inf"} <= set(page.texts)
    shown = {text.rstrip("0").rstrip(".") for text in page.texts}
    assert all(f"{coverage:.4g}" in shown for coverage in result.to_frame().coverage)
    # The overview, three designs by degree, and the one with several waves.
    assert [address.partition(",")[0] for address in page.addresses] == ["data:image/svg+xml;base64"] * 5
    images = [ElementTree.fromstring(base64.b64decode(address.partition(",")[2])) for address in page.addresses]
    assert ODD_NAME in set(images[0].itertext()) & set(images[-1].itertext())


def test_a_report_of_one_walk_needs_no_pyplot(tmp_path):
    script = """
import sys, numpy as np, gpucp
graph = gpucp.Graph.from_edges(np.arange(99), np.arange(1, 100), device="cpu")
result = gpucp.study(graph, None, np.arange(100.0), {"a\\0b": gpucp.RandomWalk(9)}, replicates=2, random_state=0)
result.report(sys.argv[1])
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "w.html"], check=True)
    page = Page(tmp_path / "w.html")
    assert "Coverage by wave" not in page.texts
    assert "a b" in ElementTree.fromstring(base64.b64decode(page.addresses[0].partition(",")[2])).itertext()


def test_a_report_to_a_missing_folder_is_refused(result, tmp_path):
    with pytest.raises(gpucp.InputError, match="does not exist"):
        result.report(tmp_path / "absent" / "study.html")
