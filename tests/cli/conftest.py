import json
from dataclasses import dataclass

import numpy as np
import pytest

from elbowroom._cli import main


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in a folder with data.npz (x, y) and line.npz, the model 3 a - 4 b > -0.5."""
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).random((600, 2))
    np.savez("data.npz", x=x, y=(x @ [3, -4] > -0.4).astype(int))
    np.savez("line.npz", coef=[[3.0, -4.0]], intercept=[0.5])

    def run(line):
        monkeypatch.setattr("sys.argv", ["elbowroom", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return Finished(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def margin(run):
    """|3 a - 4 b + 0.5| for each row."""
    return np.abs(np.load("data.npz")["x"] @ [3, -4] + 0.5)
