"""What the tests and the docstrings' examples share."""

import matplotlib.pyplot as plt
import pytest

# Loads every package first. Given one source file, pytest would otherwise run that module a second time.
from elbowroom import *  # noqa: F403

plt.switch_backend("Agg")


@pytest.fixture(autouse=True)
def _examples_leave_nothing_behind(request):
    if isinstance(request.node, pytest.DoctestItem):
        if request.node.name.startswith("elbowroom._measure.verification"):  # these need the extra `verify`
            pytest.importorskip("vnnlib")
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
        request.addfinalizer(lambda: plt.close("all"))
