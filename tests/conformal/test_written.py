import numpy as np
import pandas as pd

import gpucp
from gpucp.conformal.written import Written
from tests.support.networks import everyone


def test_a_class_with_a_bar_in_its_name_is_not_two_classes(tmp_path):
    codes = np.arange(300) % 3
    truth = pd.DataFrame({"id": np.arange(300), "y": np.array(["a", "a|b", "b"])[codes]})
    known = truth["y"].where(truth["id"] < 200).to_numpy()
    sets = (
        gpucp.ConformalClassifier(gpucp.Predictions(np.eye(3)[codes], [])).fit(everyone(300), None, known).predict_set()
    )
    assert set(sets.columns()["set"]) == {"{a}", r"{a\|b}", "{b}"}
    sets.to_frame().to_csv(tmp_path / "sets.csv", index=False)
    checked = Written.read(tmp_path / "sets.csv").evaluate(truth, "y", "id", None, None)
    assert (checked.coverage, checked.mean_set_size) == (1, 1)
