"""Memory and time of `concentration` on files that are long, or wide.

It writes up to 6 GB into the temporary folder (TMPDIR). Each file is searched in a fresh process, whose peak
resident memory includes Python itself and the pages of the file that are mapped at any one time.
"""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from harness import at_most, data_folder, peak_gigabytes, timed

import elbowroom as er


def long_rows(n_rows: int) -> Iterator[np.ndarray]:
    """Fashion-MNIST over and over, each copy with its own noise in the lowest bits."""
    images = np.asarray(er.load_data(data_folder() / "fashion-mnist").features)
    for start in range(0, n_rows, len(images)):
        noise = np.random.default_rng(start).integers(8, size=images.shape[1:], dtype=np.uint8)
        yield images[: n_rows - start] ^ noise


def wide_rows(n_rows: int) -> Iterator[np.ndarray]:
    """CIFAR-10 images, enlarged to 224 x 224 x 3."""
    images = er.load_data(data_folder() / "cifar-10", split="test").features
    for start in range(0, n_rows, 100):
        yield images[start : min(start + 100, n_rows)].repeat(7, axis=1).repeat(7, axis=2)


def write(path: Path, n_rows: int, wide: bool) -> None:
    with path.open("wb") as file:
        for block in (wide_rows if wide else long_rows)(n_rows):
            if file.tell() == 0:
                header = {"descr": "|u1", "fortran_order": False, "shape": (n_rows, *block.shape[1:])}
                np.lib.format.write_array_header_1_0(file, header)
            block.tofile(file)


def search(path: Path) -> tuple[float, float]:
    data = er.load_data(path)
    er.concentration(np.eye(200), budget=1)  # imports are no part of the time
    result, seconds = timed(partial(er.concentration, data, budget=[8 / 255, 0.1]))
    found = result.estimates[-1]
    print(
        f"{len(data):,} x {data.n_features:,} ({path.stat().st_size / 1e9:.2f} GB): {seconds:.1f} s, "
        f"risk {found.risk:.2%}, adversarial risk {found.adversarial_risk:.2%}",
        flush=True,
    )
    return seconds, peak_gigabytes()


def measure(n_rows: int, *, wide: bool = False) -> tuple[float, float]:
    """Processor seconds and peak gigabytes."""
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        path = Path(folder, "rows.npy")
        fresh.submit(write, path, n_rows, wide).result()
        return fresh.submit(search, path).result()


if __name__ == "__main__":
    at_most("Time for 700,000 rows over that for 70,000", measure(700_000)[0] / measure(70_000)[0], 11)
    at_most("Peak memory on 5,000 x 150,528, GB", measure(5000, wide=True)[1], 3)
    at_most("Peak memory on a 6 GB file, GB", measure(7_700_000)[1], 1)
