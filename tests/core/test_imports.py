import ast
import inspect
import subprocess
import sys

import elbowroom as er

HEAVY = {"torch", "jax", "dask", "distributed", "matplotlib", "onnxruntime"}


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(run.stdout.split())


def test_measuring_loads_no_framework():
    code = """
import numpy as np, elbowroom as er
x = np.random.default_rng(0).random((200, 2))
er.audit(er.LinearModel([1, -1]), x, labels=1 * (x[:, 0] > 0.5), sample=3)
"""
    assert not HEAVY & modules_after(code)


def test_help_loads_no_numpy():
    assert "numpy" not in modules_after("from elbowroom._cli import app; app(['audit', '--help'])")


def test_every_public_name_has_a_docstring_of_its_own():
    # A dataclass makes up a `__doc__`, so the source is asked.
    public = [getattr(er, name) for name in er.__all__ if name != "theory"]
    public += [getattr(er.theory, name) for name in er.theory.__all__]
    assert er.concentration in public
    assert [
        value for value in public if not ast.get_docstring(ast.parse(inspect.getsource(value)).body[0])
    ] == []
