"""Unless asked, nothing that is written holds a cell, an id or a picture from the data."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import elbowroom as er

pytestmark = pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")

RNG = np.random.default_rng(0)
LABELS = np.arange(300) % 2
NUMBERS = RNG.normal(size=(300, 2)) + LABELS[:, None]
TABLE = pd.DataFrame(NUMBERS, columns=["a", "b"]).assign(
    town=[f"secret-town-{k}" for k in RNG.integers(3, size=300)],
    email=[f"secret-{k}@example.org" for k in range(300)],
)
ENCODER = make_column_transformer((OneHotEncoder(), ["town"]), ("passthrough", ["a", "b"]))
PIPELINE = make_pipeline(ENCODER, LogisticRegression()).fit(TABLE, LABELS)
NAMED = er.Dataset(NUMBERS, LABELS, row_names=tuple(f"secret-{k}" for k in range(300)))
LINE = er.LinearModel([1.0, 1.0], -1)
RULES = {"features": er.Features(swap=1), "effort": 0.05}

MEASUREMENTS = {
    "distance": lambda **k: er.adversarial_distance(PIPELINE, TABLE[:20], **RULES, **k),
    "accuracy": lambda **k: er.robust_accuracy(PIPELINE, TABLE[:20], LABELS[:20], budget=1, **RULES, **k),
    "compare": lambda **k: er.compare(LINE, LINE, NAMED, budget=1, snr_db=10, effort=0.01, **k),
    "ceiling": lambda **k: er.accuracy_ceiling(NAMED, budget=0.5, **k),
    "balls": lambda **k: er.concentration(NAMED, risk=0.1, budget=0.3, method="balls", effort=0.1, **k),
    "quantization": lambda **k: er.quantization(LINE, NUMBERS[:20], effort=0.1, **k),
    "audit of a table": lambda **k: er.audit(
        PIPELINE, TABLE, labels=LABELS, budget=0.5, sample=5, fast=True, **RULES, **k
    ),
    "audit of named rows": lambda **k: er.audit(LINE, NAMED, budget=0.5, sample=5, effort=0.05, **k),
}


def written(result, folder):
    """The text of its JSON, its CSV and its report."""
    result.save(folder / "out.json")
    er.write_csv(result, folder / "out.csv")
    if isinstance(result, er.AuditResult | er.ComparisonResult):
        er.write_report(result, folder / "out.html")
    return "\n".join(path.read_text(encoding="utf-8") for path in folder.glob("out.*"))


def cells_in(text):
    """The data's words that the text has, and its numbers to within float32's rounding."""
    numbers = np.unique(np.array(re.findall(r"-?\d+\.\d{6,}", text), float))
    cells = NUMBERS.ravel()
    held = [cell for cell in cells if np.isclose(numbers, cell, rtol=1e-7, atol=0).any()]
    return [*re.findall(r"secret[\w-]*", text), *held]


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_cells_are_written_only_on_request(name, tmp_path):
    found = MEASUREMENTS[name]()
    assert cells_in(written(found, tmp_path)) == []
    loaded = er.load_result(tmp_path / "out.json")
    assert loaded.table() == found.table() and loaded.answer() == found.answer()

    assert cells_in(written(MEASUREMENTS[name](examples=True), tmp_path))
    whole = (tmp_path / "out.json").read_text()
    assert er.load_result(tmp_path / "out.json").to_json() == whole


def test_a_result_keeps_its_points_in_memory_and_its_ranking_on_disk(tmp_path):
    found = MEASUREMENTS["distance"]()
    found.save(tmp_path / "out.json")
    assert (PIPELINE.predict(found.changed_rows()) != PIPELINE.predict(TABLE[:20])).all()
    loaded = er.load_result(tmp_path / "out.json")
    pd.testing.assert_frame_equal(loaded.feature_ranking(), found.feature_ranking())
    with pytest.raises(er.InputError, match="examples=True"):
        loaded.changed_rows()
    assert json.loads(found.to_json(points=True))["point"] == found.point.tolist()


def test_no_picture_is_shown_unless_asked(tmp_path):
    images = RNG.integers(0, 200, (60, 5, 5)).astype(np.uint8)
    model = er.LinearModel(np.ones(25), -25 * 100 / 255)
    labels = (images.mean(axis=(1, 2)) > 100).astype(int)
    found = er.audit(model, images, labels=labels, budget=1, sample=3, effort=0.05)
    text = written(found, tmp_path)
    assert found.examples[0].pictures is not None and len(found.pair_inputs) > 0
    assert "image/png" not in text and '"pixels"' not in text and '"pair_inputs": null' in text


def test_labels_that_are_measurements_are_cells(tmp_path):
    model = er.load_model(lambda x: x[:, 0] + 0.1, tolerance=1)
    assert cells_in(written(er.robust_accuracy(model, NUMBERS, NUMBERS[:, 0]), tmp_path)) == []


def test_a_printed_audit_names_no_row_by_its_id():
    x = np.random.default_rng(0).standard_normal((60, 2))
    names = tuple(f"p{i}@example.org" for i in range(60))
    data = er.Dataset(x, np.arange(60) % 2, row_names=names)
    printed = str(er.audit(None, data, budget=0.5, effort=0.1))
    assert "closest conflict" in printed and "@example.org" not in printed
