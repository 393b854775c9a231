"""Messages name options as their reader writes them, and warnings point at the reader's code."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import elbowroom as er
from elbowroom._cli import app, main

SOURCES = {path: path.read_text(encoding="utf-8") for path in Path(er.__file__).parent.rglob("*.py")}


def test_the_library_names_the_argument_and_the_command_line_the_flag(tmp_path, monkeypatch, capsys):
    np.save(tmp_path / "x.npy", [[0.0, 250.0]])
    np.savez(tmp_path / "m.npz", coef=[[1.0, 1.0]], intercept=[0.0])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["elbowroom", "distance", "m.npz", "x.npy", "--bounds", "0", "1"])
    with pytest.raises(SystemExit):
        main()
    assert "pass --scale 255" in capsys.readouterr().err
    with pytest.raises(er.InputError, match="pass scale=255"):
        er.adversarial_distance("m.npz", er.load_data("x.npy"), bounds=(0, 1))


def test_every_option_that_a_message_names_is_an_argument_and_a_flag():
    named = {name for text in SOURCES.values() for name in re.findall(r"\boption\(['\"](\w+)", text)}
    functions = [value for name in er.__all__ if inspect.isfunction(value := getattr(er, name))]
    arguments = {name for one in [*functions, er.Features] for name in inspect.signature(one).parameters}
    commands = [app[name] for name in app if not name.startswith("-")]
    flags = {a.name[2:].replace("-", "_") for c in commands for a in c.assemble_argument_collection()}
    assert {"scale", "bounds"} <= named <= arguments & flags


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(er.ElbowroomWarning, match="same label") as caught:
        er.accuracy_ceiling([[0.5], [1.5]], [1, 1], budget=1)
    assert (caught[0].filename, caught[0].lineno) == (__file__, inspect.currentframe().f_lineno - 1)
