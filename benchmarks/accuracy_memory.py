"""The peak memory of `accuracy`, `compare` and `distance`, on 5,000 and on 50,000 images of 64 x 64 x 3.

Run: python benchmarks/accuracy_memory.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from harness import at_most
from onnx import helper, numpy_helper

SHAPE, SIZES = (64, 64, 3), (5_000, 50_000)
ROWS = ["images.npy", "--labels-file", "labels.npy", "--norm", "inf"]
COMMANDS = {
    "accuracy": ["accuracy", "old.npz", *ROWS, "--budget", "0.25/255"],
    "compare": ["compare", "old.npz", "new.npz", *ROWS, "--budget", "0.25/255"],
    "distance": ["distance", "old.npz", *ROWS],
    # This budget breaks nearly every row at once, so each has a point to keep.
    "accuracy of a network": ["accuracy", "network.onnx", *ROWS, "--budget", "16/255"],
}


def write_network(path: Path, weights: np.ndarray) -> None:
    """The linear model, with a few random ReLUs added to it."""
    rng = np.random.default_rng(1)
    first = np.column_stack([weights, -weights, 0.01 * rng.standard_normal((len(weights), 14))])
    second = np.vstack([[0, 1], [1, 0], 0.01 * rng.standard_normal((14, 2))])
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("MatMul", ["flat", "first"], ["z"]),
        helper.make_node("Relu", ["z"], ["h"]),
        helper.make_node("MatMul", ["h", "second"], ["scores"]),
    ]
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", *SHAPE])],
        [helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["n", 2])],
        [
            numpy_helper.from_array(first.astype(np.float32), "first"),
            numpy_helper.from_array(second.astype(np.float32), "second"),
        ],
    )
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)


def write_problem(folder: Path, n_rows: int) -> None:
    """Random images, a linear model that labels them, and two other models like it."""
    rng = np.random.default_rng(0)
    weights = rng.standard_normal(np.prod(SHAPE))
    weights -= weights.mean()
    np.savez(folder / "old.npz", weights=weights)
    np.savez(folder / "new.npz", weights=weights + 0.001 * rng.standard_normal(len(weights)))
    write_network(folder / "network.onnx", weights)
    labels = []
    with (folder / "images.npy").open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (n_rows, *SHAPE)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(n_rows // 500):
            images = rng.integers(0, 256, (500, len(weights)), np.uint8)
            images.tofile(file)
            labels.append(images @ weights > 0)
    np.save(folder / "labels.npy", np.concatenate(labels).astype(int))


def peak_gigabytes(folder: Path, arguments: list[str]) -> float:
    process = subprocess.Popen([sys.executable, "-m", "elbowroom", *arguments], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1e6


if __name__ == "__main__":
    peaks: dict[str, list[float]] = {command: [] for command in COMMANDS}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as name:
            write_problem(Path(name), size)
            for command, arguments in COMMANDS.items():
                peaks[command].append(peak_gigabytes(Path(name), arguments))
    for command, (few, many) in peaks.items():
        at_most(f"{command}, GB for {SIZES[1]:,} images", many, 1.2)
        at_most(f"{command}, over the {few:.2f} GB for {SIZES[0]:,}", many / few, 1.2)
