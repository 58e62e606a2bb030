import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gpucp
from tests.support.networks import hide, network

STORED = Path(__file__).parent / "stored"


def table_of(X, y):
    kind = np.where(X[:, 1] > 0, "up", "down")
    return pd.DataFrame({"id": np.arange(len(y)), "a": X[:, 0], "kind": kind, "y": hide(y)})


def answers(estimator, *level, **new):
    return (estimator.predict_set if estimator.classifies else estimator.predict_interval)(*level, **new)


def same(first, second):
    return first.to_frame().equals(second.to_frame()) and first.title() == second.title()


ESTIMATORS = {
    "default": lambda: gpucp.ConformalRegressor(),
    "linear": lambda: gpucp.ConformalRegressor("linear", Fraction(4, 5), score="log", groups="kind", bounds=(0, None)),
    "spline": lambda: gpucp.ConformalRegressor("spline", [0.5, 0.8], score="normalised", groups="degree"),
    "forest": lambda: gpucp.ConformalRegressor(
        gpucp.Forest(5), score="cqr", degree=True, embedding=2, neighbor_covariates=True, neighbor_labels=True
    ),
    "classes": lambda: gpucp.ConformalClassifier(gpucp.Forest(5), score="aps"),
    "default classes": lambda: gpucp.ConformalClassifier(),
    "predictions": lambda: gpucp.ConformalRegressor(gpucp.Predictions("a", pd.Series([3, 4, 5]))),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_saved_fit_gives_the_same_answers_and_holds_no_pickle(device, name, tmp_path):
    _, graph, X, y = network()
    fit = ESTIMATORS[name]()
    table = table_of(X, (y > 4) + 1.0 * (y > 9) if fit.classifies else y)
    fit.fit(gpucp.Uniform(200).sample(graph, 0), table, "y", ids="id").save(tmp_path / "saved")
    new = {"X": table.drop(columns="y"), "ids": "id", "graph": graph}
    (tmp_path / "pickled").write_bytes(pickle.dumps(fit))
    for again in (gpucp.load(tmp_path / "saved"), gpucp.load(tmp_path / "pickled"), pickle.loads(pickle.dumps(fit))):
        assert same(answers(again, 0.7), answers(fit, 0.7))
        assert same(answers(again, **new), answers(fit, **new))
        assert repr(again) == repr(fit)
    with np.load(tmp_path / "saved") as archive:
        assert not len(archive["foreign"])
        assert b"gpucp." not in archive["header"].tobytes()
    assert b"gpucp." not in (tmp_path / "pickled").read_bytes()


def test_a_fit_opens_in_a_new_process(tmp_path):
    _, graph, X, y = network()
    for name, design in {"e": gpucp.Ego(root=0), "s": gpucp.Snowball([0], hops=2), "w": gpucp.RandomWalk(99)}.items():
        gpucp.ConformalRegressor().fit(design.sample(graph, 0), X, hide(y)).save(tmp_path / name)
    gpucp.ConformalRegressor().fit(gpucp.Uniform().sample(graph), X, hide(y)).save(tmp_path / "u")
    code = (
        "import gpucp, sys; from gpucp.backend.state import KINDS\n"
        "for path in sys.argv[1:]: gpucp.load(path).predict_interval()\n"
        "known = set(KINDS)\n"
        "import importlib, pkgutil\n"
        "for module in pkgutil.walk_packages(gpucp.__path__, 'gpucp.'):\n"
        "    if '__main__' not in module.name: importlib.import_module(module.name)\n"
        "print(sorted(set(KINDS) - known))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, *(tmp_path / name for name in "eswu")], text=True)
    assert printed == "[]\n", "load does not know these stored kinds"


@pytest.mark.parametrize("path", sorted(STORED.glob("format-*/*.csv")), ids=lambda path: path.stem)
def test_fits_of_released_versions_give_their_results(path, tmp_path):
    (stored,) = set(path.parent.glob(f"{path.stem}.*")) - {path}
    fit = gpucp.load(stored)
    fit.save(tmp_path / "again")
    for loaded in (fit, gpucp.load(tmp_path / "again")):
        pd.testing.assert_frame_equal(
            answers(loaded, 0.85).to_frame(), pd.read_csv(path), check_dtype=False, rtol=1e-12
        )
        assert f"{len(loaded.nodes_)} unlabelled" in answers(loaded).guarantee


def test_a_fit_of_format_1_has_no_model():
    with pytest.raises(gpucp.InputError, match="kept no model"):
        gpucp.load(STORED / "format-1/walk-cqr.pickle").predict_interval(X=np.ones((2, 2)))


@pytest.mark.parametrize("path", sorted(STORED.glob("format-2/*.fit")), ids=lambda path: path.stem)
def test_the_models_in_stored_fits_still_predict(path):
    expected, table = pd.read_csv(path.with_suffix(".csv")), pd.read_csv(path.parent / "inputs/nodes.csv")
    graph = gpucp.read_graph(path.parent / "inputs/edges.csv")
    found = answers(gpucp.load(path), 0.85, X=table.iloc[expected["node"]], ids="id", graph=graph)
    pd.testing.assert_frame_equal(found.to_frame(), expected, check_dtype=False, rtol=1e-4)


@pytest.fixture
def saved(tmp_path):
    _, graph, X, y = network(60)
    gpucp.ConformalRegressor("forest").fit(gpucp.Uniform().sample(graph), X, hide(y)).save(tmp_path / "fit")
    return tmp_path / "fit"


def test_damage_is_an_error_or_harmless(saved):
    whole, expected = saved.read_bytes(), gpucp.load(saved).predict_interval()
    rng, refused = np.random.default_rng(0), 0
    for at in rng.integers(len(whole), size=40):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :]):
            saved.write_bytes(damaged)
            try:
                assert same(gpucp.load(saved).predict_interval(), expected)
            except gpucp.InputError:
                refused += 1
    assert refused > 60


def test_other_files_are_named(saved, tmp_path):
    with np.load(saved) as archive:
        parts = dict(archive)
    header = json.loads(parts["header"].tobytes()) | {"gpucp_format": 99}
    np.savez(newer := io.BytesIO(), **parts | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with zipfile.ZipFile(other := io.BytesIO(), "w") as archive:
        archive.writestr("notes.txt", "hello")
    for content, message in [
        (newer.getvalue(), "format 99.*upgrade gpucp"),
        (other.getvalue(), "not a saved fit"),
        (b"node,lower\n", "not a saved fit"),
        (pickle.dumps([1]), "not a saved fit, but a list"),
    ]:
        saved.write_bytes(content)
        with pytest.raises(gpucp.InputError, match=message):
            gpucp.load(saved)
    with pytest.raises(gpucp.InputError, match="absent"):
        gpucp.load(tmp_path / "absent")
    with pytest.raises(gpucp.InputError, match="call fit"):
        gpucp.ConformalRegressor().save(saved)


class MakesAFolder(Ridge):
    def __reduce__(self):
        return os.mkdir, ("made",)


class OwnRidge(Ridge):
    pass


def test_stored_code_runs_only_with_trust(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, graph, X, y = network(60)
    fit = gpucp.ConformalRegressor(OwnRidge()).fit(gpucp.Uniform().sample(graph), X, hide(y))
    fit.save("own")
    assert same(gpucp.load("own", trust=True).predict_interval(X=X), fit.predict_interval(X=X))
    fit.set_params(model=MakesAFolder()).save("folder")
    Path("plain").write_bytes(pickle.dumps(MakesAFolder()))
    Path("dotted").write_bytes(b"\x80\x04csklearn.base\nplatform.os.mkdir\n(Vmade\ntR.")
    for name in ("own", "folder", "plain", "dotted"):
        with pytest.raises(gpucp.InputError, match="trust=True"):
            gpucp.load(name)
    assert not Path("made").exists()


@pytest.mark.parametrize(
    "last",
    [Ridge(), RandomForestRegressor(3), HistGradientBoostingRegressor(max_iter=3), KNeighborsRegressor()],
    ids=str,
)
def test_scikit_learns_own_estimators_need_no_trust(last, tmp_path):
    _, graph, X, y = network()
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough"), last)
    fit = gpucp.ConformalRegressor(model).fit(gpucp.Uniform().sample(graph), table := table_of(X, y), "y", ids="id")
    fit.save(tmp_path / "fit")
    assert same(
        gpucp.load(tmp_path / "fit").predict_interval(X=table, ids="id"), fit.predict_interval(X=table, ids="id")
    )


def test_a_search_over_a_built_in_model_needs_no_trust(tmp_path):
    _, graph, X, y = network()
    fit = gpucp.ConformalRegressor(GridSearchCV(gpucp.Linear(), {"alpha": [0, 1]}, cv=2))
    fit.fit(gpucp.Uniform().sample(graph), X, y).save(tmp_path / "fit")
    assert same(gpucp.load(tmp_path / "fit").predict_interval(X=X), fit.predict_interval(X=X))


@pytest.mark.parametrize(
    "given",
    [
        lambda x: pd.qcut(pd.Series(x).rename_axis("id"), 3),
        lambda x: pd.cut(x, 3),
        lambda x: pd.array(x > 0),
        lambda x: pl.Series(x > 0),
        pa.array,
    ],
)
def test_groups_and_covariates_as_libraries_make_them(given, tmp_path):
    _, graph, X, y = network()
    column = given(X[:, 0] > 0 if given is pa.array else X[:, 0])
    table = pd.DataFrame({"band": pd.cut(X[:, 1], 3), "year": pd.period_range("2020", periods=300).asfreq("M")})
    table = table.rename_axis("id")
    fit = gpucp.ConformalRegressor(groups=column).fit(gpucp.Uniform().sample(graph), table, hide(y))
    fit.save(tmp_path / "fit")
    assert same(gpucp.load(tmp_path / "fit").predict_interval(), fit.predict_interval())
    assert "in each group" in fit.predict_interval().guarantee
    assert [name[:5] for name in fit.feature_names_in_] == ["band="] * 3 + ["year="] * 10


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table])
def test_predictions_in_any_frame_need_no_trust(frame, tmp_path):
    _, graph, X, y = network()
    chances, sample = 1 / (1 + np.exp(-X[:, 0])), gpucp.Uniform().sample(graph)
    model = gpucp.Predictions(frame({"1": chances, "0": 1 - chances}), trained_on={3: "a", 4: "b"}.keys())
    fit = gpucp.ConformalClassifier(model, random_state=0).fit(sample, X, hide(1.0 * (y > 4)))
    fit.save(tmp_path / "fit")
    assert same(gpucp.load(tmp_path / "fit").fit(sample, X, hide(1.0 * (y > 4))).predict_set(), fit.predict_set())


@pytest.mark.parametrize(("old", "new"), [(b'"landmarks", ["dict"', b'"beacons", ["dict"'), (b'"places"', b'"sites"')])
def test_a_part_from_a_later_version_is_not_called_damage(old, new, tmp_path):
    _, graph, X, y = network()
    gpucp.ConformalRegressor().fit(gpucp.Uniform().sample(graph), X, y).save(tmp_path / "fit")
    with np.load(tmp_path / "fit") as archive:
        header = np.frombuffer(archive["header"].tobytes().replace(old, new), np.uint8)
        np.savez(tmp_path / "later.npz", **{**archive, "header": header})
    with pytest.raises(gpucp.InputError, match="cannot read: upgrade gpucp"):
        gpucp.load(tmp_path / "later.npz")
