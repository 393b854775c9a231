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
    assert holds(json.loads(er.load_result(path).to_json()), json.loads(path.read_bytes()))


def test_a_saved_audit_gives_a_report(tmp_path):
    er.write_report(er.load_result(Path(__file__).parent / "1/audit.json"), tmp_path / "report.html")
    assert "dog" in (tmp_path / "report.html").read_text(encoding="utf-8")
