"""The peak memory of `accuracy` and `compare`, on 5,000 and on 50,000 images of 64 x 64 x 3.

Run: python benchmarks/accuracy_memory.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import at_most

SHAPE, SIZES = (64, 64, 3), (5_000, 50_000)
ASKED = ["images.npy", "--labels-file", "labels.npy", "--norm", "inf", "--budget", "0.25/255"]
COMMANDS = {"accuracy": ["old.npz"], "compare": ["old.npz", "new.npz"]}


def write_problem(folder: Path, n_rows: int) -> None:
    """Random images, a linear model that labels them, and another one like it."""
    rng = np.random.default_rng(0)
    weights = rng.standard_normal(np.prod(SHAPE))
    weights -= weights.mean()
    np.savez(folder / "old.npz", weights=weights)
    np.savez(folder / "new.npz", weights=weights + 0.001 * rng.standard_normal(len(weights)))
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
            for command, models in COMMANDS.items():
                peaks[command].append(peak_gigabytes(Path(name), [command, *models, *ASKED]))
    for command, (few, many) in peaks.items():
        at_most(f"{command}, GB for {SIZES[1]:,} images", many, 1.2)
        at_most(f"{command}, over the {few:.2f} GB for {SIZES[0]:,}", many / few, 1.2)
