import numpy as np
import pandas as pd
import pytest

import gpucp
from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged, keyed_uniforms
from gpucp.backend.streams import Streams
from gpucp.conformal.set_scores import Adaptive
from tests.support.networks import everyone, network


@pytest.mark.lanes
@pytest.mark.parametrize("n", [0, 1, 31, 32, 33, 400])
def test_adaptive_scores_against_sorting(device, n):
    probabilities = np.random.default_rng(n).dirichlet(np.ones(3), n)
    nodes = Ragged.single(device.asarray(np.arange(n), np.int32))
    order = np.argsort(-probabilities, axis=1)
    reached = np.take_along_axis(np.take_along_axis(probabilities, order, 1).cumsum(1), order.argsort(1), 1)
    uniforms = to_host(keyed_uniforms(nodes, Streams(0), "aps"))[:, None]
    scores = Adaptive().scores(device.asarray(probabilities), device.asarray(uniforms[:, 0]))
    assert np.allclose(to_host(scores), reached - (1 - uniforms) * probabilities)


def test_sets_and_p_values_by_hand(device):
    yes = np.array([0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.65, 0.6, 0.45, 0.99, 0.5, 0.02])
    y = np.array(["yes"] * 9 + [None] * 3, object)
    model = gpucp.Predictions(np.column_stack([1 - yes, yes]), trained_on=[])
    # "no" is absent from the labels, and so from calibration.
    sets = (
        gpucp.ConformalClassifier(model, classes=["no", "yes"], per_class=False)
        .fit(everyone(12), None, y)
        .predict_set()
    )
    assert sets.to_frame().to_dict("list") == {
        "node": [9, 10, 11], "prediction": ["yes", "no", "no"], "set": ["{yes}", "{no|yes}", "{no}"],
        "p_no": pytest.approx([0.1, 0.2, 1]), "p_yes": pytest.approx([1, 0.2, 0.1]),
    }  # fmt: skip


@pytest.mark.parametrize("model", ["linear", "spline", "forest"])
@pytest.mark.parametrize("design", [gpucp.Uniform(), gpucp.RandomWalk(300)], ids=repr)
@pytest.mark.parametrize("score", ["lac", "aps"])
def test_a_set_holds_the_classes_with_large_p_values(device, model, design, score):
    _, graph, X, _ = network()
    y = np.where(X[:, 0] > 0.5, "high", "low").astype(object)
    y[1], y[::4] = "rare", None
    classifier = gpucp.ConformalClassifier(model, [0.7, 0.9], score=score, random_state=0)
    sets = classifier.fit(design.sample(graph, 0), X, y).predict_set()
    assert sets.classes.tolist() == ["high", "low", "rare"]
    assert (sets.included == (sets.p_values[:, :, None] > np.array([0.3, 0.1]) + 1e-12)).all()
    assert (sets.prediction == np.where(X[sets.nodes, 0] > 0.5, "high", "low")).mean() > 0.8


@pytest.mark.parametrize("named", [True, False])
def test_probabilities_follow_their_names_or_the_declared_order(named):
    low = np.linspace(0.01, 0.99, 20)
    y = np.where(low > 0.5, "lo", "hi").astype(object)
    y[[0, 19]] = None
    probabilities = pd.DataFrame({"lo": low, "hi": 1 - low}).rename_axis("id")
    model = gpucp.Predictions(probabilities if named else probabilities.to_numpy(), [])
    classifier = gpucp.ConformalClassifier(model, classes=None if named else ["lo", "hi"], per_class=False)
    assert classifier.fit(everyone(20), None, y).predict_set().columns()["set"].tolist() == ["{hi}", "{lo}"]


@pytest.mark.parametrize("classes", [["a"], {1, 2}, ["a", "b", None], ["a", "b", "b"], "ab"])
def test_declared_classes_must_be_the_seen_ones_and_more(classes):
    with pytest.raises(gpucp.InputError, match=r"classes (lacks|must be)"):
        gpucp.ConformalClassifier(classes=classes).fit(everyone(3), None, ["a", "b", None])
