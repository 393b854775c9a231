"""Programs written against a release keep working. The files beside this one are never rewritten."""

import json
import runpy
from pathlib import Path

import pytest

HERE = Path(__file__).parent
REQUIRED = ("required", "<class 'inspect._empty'>")


@pytest.mark.parametrize("release", sorted(path.stem for path in HERE.glob("*.json")))
def test_released_names_arguments_defaults_and_flags_stay(release):
    now = runpy.run_path(str(HERE / "surface.py"))["surface"]()
    for name, arguments in json.loads((HERE / f"{release}.json").read_text()).items():
        assert name in now
        assert {key: now[name].get(key) for key in arguments} == arguments, name
        added = {key: default for key, (_, default) in now[name].items() if key not in arguments}
        assert [key for key, default in added.items() if default in REQUIRED] == [], name
