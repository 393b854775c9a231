"""`verify` and its command, on properties whose answers are known."""

import gzip
import re
import sys
import time

import numpy as np
import pytest

import elbowroom as er
from elbowroom._cli import main

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")
pytest.importorskip("torch")
pytest.importorskip("vnnlib")

SQUARE = "(assert (<= -1 X_0 1))\n(assert (<= -1 X_1 1))\n"


def perceptron(path, layers, shape=None):
    """An ONNX file of ReLU layers, each (weights (inputs, outputs), bias), for a batch of one."""
    helper, nodes, constants = onnx.helper, [onnx.helper.make_node("Flatten", ["x"], ["h0"])], []
    for k, layer in enumerate(layers):
        constants += [
            onnx.numpy_helper.from_array(np.float32(v), f"{n}{k}") for n, v in zip("wb", layer, strict=True)
        ]
        nodes.append(helper.make_node("Gemm", [f"h{k}", f"w{k}", f"b{k}"], [f"z{k}"]))
        nodes.append(helper.make_node("Relu", [f"z{k}"], [f"h{k + 1}"]))
    x = helper.make_tensor_value_info("x", 1, [1, *(shape or [len(layers[0][0])])])
    y = helper.make_tensor_value_info(f"z{k}", 1, [1, len(layers[-1][1])])
    graph = helper.make_graph(nodes[:-1], "net", [x], [y], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


@pytest.fixture
def net(tmp_path):
    """Y_0 = |X_0| + |X_1|, and Y_1 = max(X_0, 0)."""
    first = [[1, -1, 0, 0], [0, 0, 1, -1]], [0, 0, 0, 0]
    return perceptron(tmp_path / "net.onnx", [first, ([[1, 1], [1, 0], [1, 0], [1, 0]], [0, 0])])


@pytest.fixture
def stated(tmp_path):
    def write(assertions, n_inputs=2, n_outputs=2):
        names = [f"X_{k}" for k in range(n_inputs)] + [f"Y_{k}" for k in range(n_outputs)]
        path = tmp_path / "property.vnnlib"
        path.write_text(
            " ".join(f"(declare-const {name} Real)" for name in names) + " ; line 1\n" + assertions
        )
        return path

    return write


@pytest.mark.parametrize(
    ("assertions", "holds_at"),
    [
        (SQUARE + "(assert (>= Y_0 2.001))", None),
        (SQUARE + "(assert (>= Y_0 1.999))", lambda x, y: y[0] >= 1.999),
        (SQUARE + "(assert (<= (- Y_0 Y_1) -1e-3))", None),
        (SQUARE + "(assert (and (>= Y_1 0.5) (<= (* 2 Y_0) 0.99)))", None),
        (
            SQUARE + "(assert (>= Y_1 0.5)) (assert (<= (/ Y_0 2) 0.3))",
            lambda x, y: 0.5 <= y[1] <= y[0] <= 0.6,
        ),
        (
            SQUARE + "(assert (or (>= Y_0 3) (and (<= Y_0 0.1) (>= Y_1 0.05))))",
            lambda x, y: 0.05 <= y[0] <= 0.1,
        ),
        (SQUARE + "(assert (not (=> (>= Y_1 0.5) (>= Y_0 0.4))))", None),
        (SQUARE + "(assert (not (< Y_0 1.5)))", lambda x, y: y[0] >= 1.5),
        (SQUARE + "(assert (or (and (<= X_0 0) (>= Y_1 0.1)) (and (= X_1 0) (>= Y_0 1.1))))", None),
        (SQUARE + "(assert (or (<= X_0 -0.5) (>= X_0 0.9))) (assert (>= Y_1 0.1))", lambda x, y: x[0] >= 0.9),
        (SQUARE + "(assert (>= X_0 2))", None),
        (SQUARE, lambda x, y: True),
    ],
)
def test_properties_with_known_answers(net, stated, assertions, holds_at):
    result = er.verify(net, stated(assertions), time_limit=30)
    assert result.outcome == ("unsat" if holds_at is None else "sat")
    if holds_at is None:
        assert result.point is None
    else:
        (outputs,) = runtime.InferenceSession(net).run(None, {"x": np.float32([result.point])})[0]
        assert np.abs(result.point).max() <= 1 and holds_at(result.point, outputs)
        assert result.outputs.tolist() == outputs.tolist()


def test_a_tie_meets_a_weak_inequality_and_not_a_strict_one(net, stated):
    assert er.verify(net, stated(SQUARE + "(assert (<= Y_1 0))")).outcome == "sat"
    result = er.verify(net, stated(SQUARE + "(assert (< Y_1 0))"))
    assert (result.outcome, result.why_open) == ("unknown", "rounding")


@pytest.mark.parametrize("seed", range(4))
def test_limits_just_above_and_below_the_greatest_output_on_a_grid(seed, tmp_path, stated):
    rng = np.random.default_rng(seed)
    layers = [
        (rng.normal(size=size) / size[0] ** 0.5, rng.normal(size=size[1]) / 3)
        for size in [(2, 20), (20, 20), (20, 1)]
    ]
    values = np.stack(np.meshgrid(*[np.linspace(-1, 1, 401)] * 2), axis=-1)
    for weights, bias in layers[:-1]:
        values = np.maximum(values @ weights + bias, 0)
    greatest = (values @ layers[-1][0] + layers[-1][1]).max()
    net = perceptron(tmp_path / "random.onnx", layers)
    for limit, outcome in [(greatest - 1e-4, "sat"), (greatest + 0.01, "unsat")]:
        assert er.verify(net, stated(SQUARE + f"(assert (>= Y_0 {limit}))", n_outputs=1)).outcome == outcome


@pytest.mark.parametrize("shape", [(3, 3, 3), (2, 2, 3), (3, 2, 2)])
def test_inputs_are_numbered_as_the_model_holds_them(shape, tmp_path, stated):
    d = np.prod(shape)
    net = perceptron(tmp_path / "image.onnx", [(np.eye(d), np.zeros(d))] * 2, shape)
    box = "".join(f"(assert (<= {k} X_{k} {k}.5))" for k in range(d))
    unsafe = " ".join(f"(<= Y_{k} (- {k} 0.1)) (>= Y_{k} {k}.6)" for k in range(d))
    assert er.verify(net, stated(f"{box} (assert (or {unsafe}))", d, d)).outcome == "unsat"


@pytest.mark.parametrize(
    ("assertions", "words"),
    [
        (
            SQUARE + "(assert (>= (* Y_0 Y_1) 1))\n(assert true)",
            "line 4: it multiplies or divides by a variable",
        ),
        (SQUARE + "\n(assert (>= Y_0 X_1))", "line 5: a condition ties Y_0 and X_1"),
        (SQUARE + "(assert\n(>= Y_2 1))", "line 5: Undeclared identifier: 'Y_2'"),
        (SQUARE + "(assert (>= Y_0 1)", "line 4: the file ends inside a command"),
        (SQUARE + "(assert (>= Y_0 1e999))", "line 4: it has a number that is not finite"),
        (SQUARE + "(assert (>= Y_0 (/ 1 0)))", "line 4: it divides by 0"),
        (SQUARE + "(assert (xor true false))", "line 4: it has xor where"),
        (SQUARE + "(assert Y_0)", "line 4: it has Y_0 where"),
        (SQUARE + '(assert (>= Y_0 "X_0"))', "line 4: it has X_0 where"),
        (SQUARE + "(declare-const Z Real)", "line 4: it declares Z"),
        (SQUARE + "(assert " + "(not " * 2000 + "true" + ")" * 2001, "nested too deeply at line 4"),
        (SQUARE + "(assert (or (>= Y_0 1) (>= Y_1 1)))\n" * 40, "line 17: its ands and ors multiply out"),
        ("(assert (<= -1 X_0 1)) (assert (<= X_1 1))", "X_1 needs both a lower and an upper limit"),
        (SQUARE + "(declare-const X_3 Real)", "does not declare X_2"),
        (SQUARE + "(declare-const X_2 Real) (assert (= X_2 0))", "declares 3 inputs, but net.onnx takes 2"),
        (SQUARE + "(declare-const Y_2 Real)", "declares 3 outputs, but net.onnx gives 2"),
    ],
    ids=range(16),
)
def test_refusals_name_the_place(net, stated, assertions, words):
    with pytest.raises(er.InputError, match=re.escape(words)):
        er.verify(net, stated(assertions))


def test_gzipped_files_are_read_up_to_a_limit(net, stated, tmp_path):
    path = tmp_path / "property.gz"
    text = stated(SQUARE + "(assert (>= Y_0 3))").read_bytes()
    path.write_bytes(gzip.compress(text))
    assert er.verify(net, path).outcome == "unsat"
    for content, words in [
        (gzip.compress(text)[:-20], "Cannot read"),
        (gzip.compress(b" " * 2**26, 1), "32 MB"),
    ]:
        path.write_bytes(content)
        with pytest.raises(er.InputError, match=words):
            er.verify(net, path)


def test_a_hard_property_uses_its_time_and_says_so(tmp_path, stated, monkeypatch):
    from elbowroom._verify.network import work

    monkeypatch.setattr(work, "clock", time.process_time)
    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=(40, n)) / 4, np.zeros(n)) for n in (40, 40, 40, 40, 40, 40, 1)]
    box = "".join(f"(assert (<= -1 X_{k} 1))" for k in range(40))
    net = perceptron(tmp_path / "deep.onnx", layers)
    result = er.verify(net, stated(box + "(assert (>= Y_0 40))", 40, 1), time_limit=1)
    assert (result.outcome, result.why_open) == ("unknown", "time limit") and result.seconds >= 1
    result.write_result(tmp_path / "result.txt")
    assert (tmp_path / "result.txt").read_text() == "timeout\n"


def test_a_saved_result_holds_the_counterexample_only_if_asked(net, stated, tmp_path):
    for examples in (False, True):
        result = er.verify(net, stated(SQUARE + "(assert (>= Y_0 1))"), examples=examples)
        result.save(tmp_path / "saved.json")
        loaded = er.load_result(tmp_path / "saved.json")
        assert loaded.outcome == "sat" and (loaded.point is not None) == examples


def test_the_command_exits_with_0_only_for_a_proof(net, stated, tmp_path, monkeypatch, capsys):
    def run(assertions, file):
        words = ["elbowroom", "verify", net, stated(SQUARE + assertions), "--result", file]
        monkeypatch.setattr(sys, "argv", list(map(str, words)))
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    file = tmp_path / "result.txt"
    status, printed = run("(assert (>= Y_0 3))", file)
    assert status == 0 and "is proved" in printed and file.read_text() == "unsat\n"
    status, printed = run("(assert (>= Y_0 2))", file)
    assert status == 1 and "is violated" in printed and "X_1" in printed
    assert re.fullmatch(
        r"sat\n\(\(X_0 -?1.0\)\n \(X_1 -?1.0\)\n \(Y_0 2.0\)\n \(Y_1 [01].0\)\)\n", file.read_text()
    )
    assert run("(assert (< Y_1 0))", file)[0] == 1 and file.read_text() == "unknown\n"
    assert run("(assert", file)[0] == 2
    before = net.read_bytes()
    assert run("(assert (>= Y_0 3))", net)[0] == 2 and net.read_bytes() == before
