"""Files that each released format wrote. They are never regenerated."""

import json
from pathlib import Path

import pytest

import elbowroom as er

SAVED = sorted(Path(__file__).parent.glob("*/*.json"))


def holds(new, old):
    """Whether `new` has all of `old`; later versions may add keys."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items() if key != "format_version")
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_file_loads_whole(path):
    found = er.load_result(path)
    assert holds(json.loads(found.to_json()), json.loads(path.read_bytes()))
    if isinstance(found, er.Result):
        assert repr(found).startswith(found.answer()) and len(found.to_frame()) > 0


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("1/audit", "dog"),
        ("1-a2d486a/audit-table", "Changed to"),
        ("1-a2d486a/audit-images", "data:image/png"),
        ("1-a2d486a/compare", "New minus old"),
    ],
)
def test_a_saved_result_gives_its_whole_report(tmp_path, name, shown):
    er.write_report(er.load_result(Path(__file__).parent / f"{name}.json"), tmp_path / "report.html")
    assert shown in (tmp_path / "report.html").read_text(encoding="utf-8")
