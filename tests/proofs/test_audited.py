"""A network's bracket in an audit and its report."""

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

import elbowroom as er

pytest.importorskip("torch")


@pytest.mark.filterwarnings("ignore")
def test_the_report_shows_the_proved_ends(tmp_path):
    x = np.random.default_rng(0).random((120, 2))
    labels = (np.linalg.norm(x - 0.5, axis=1) < 0.35).astype(int)
    model = MLPClassifier(8, solver="lbfgs", random_state=0).fit(x, labels)
    found = er.audit(model, x, labels=labels, budget=[0.05], sample=4, effort=0.1, fast=True, certify=True)
    assert 0 < found.proved_accuracy[0] <= found.robust_accuracy[0]
    er.write_report([found], tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ">Proved<" in page and page.count("whose other edge is proved") == 1
    (dot,) = [line for line in found.plot().lines if line.get_label() == "the model"]
    assert dot.get_ydata()[-1] == found.proved_accuracy[0]
