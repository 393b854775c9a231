from pathlib import Path


def test_demo(run):
    finished = run("demo --report demo.html")
    assert finished.status == 0
    assert "robust accuracy" in finished.out and "is proved to keep" in finished.out
    assert "digits" in Path("demo.html").read_text(encoding="utf-8")


def test_the_threshold_sets_the_exit_status(run):
    line = "audit line.npz data.npz --budget 0.05 0.2"
    least = run(f"{line} --json").json["robust_accuracy"][1]
    assert run(f"{line} --min-robust-accuracy {least}").status == 0
    failed = run(f"{line} --min-robust-accuracy {least + 0.001} --report failed.html")
    assert failed.status == 1
    assert "Failed: line.npz" in failed.out and "Failed" not in failed.err
    assert "Gate failed" in Path("failed.html").read_text(encoding="utf-8")


def test_a_report_can_be_rebuilt_from_what_was_saved(run):
    assert run("audit line.npz data.npz --sample 20 --save a.json --report a.html").status == 0
    assert run("report a.json --report b.html").status == 0
    assert Path("b.html").read_bytes() == Path("a.html").read_bytes()


def test_several_models_are_sent_to_compare(run):
    for line in ("audit line.npz line.npz data.npz", "report a.json b.json --report both.html"):
        refused = run(line)
        assert refused.status == 2 and "elbowroom compare" in refused.err


def test_with_certify_the_gate_judges_the_proved_figure(run, monkeypatch, tmp_path):
    (tmp_path / "opaque_line.py").write_text("def predict(x):\n    return 1 * (x @ [3, -4] > -0.5)\n")
    monkeypatch.syspath_prepend(tmp_path)
    flags = "data.npz --budget 0.01 --min-robust-accuracy 0.5 --sample 6 --fast --effort 0.1"
    weak = run(f"audit opaque_line:predict {flags}")
    assert weak.status == 1 and "cannot tell" in weak.out and "raise --effort" in weak.out
    assert run(f"audit opaque_line:predict {flags} --accept-search").status == 0
    assert run(f"audit line.npz {flags} --certify").status == 0
    unproved = run(f"audit opaque_line:predict {flags} --certify")
    assert unproved.status == 1 and "neither proved nor broken" in unproved.out
