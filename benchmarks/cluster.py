"""What a Dask cluster adds to a model-bound run: one worker against one process, each with one thread."""

import time
from typing import Any

import dask
import numpy as np
from distributed import Client
from harness import at_most
from threadpoolctl import threadpool_limits

import elbowroom as er

ROWS, FEATURES, WIDTH = 48, 64, 768


def main() -> None:
    rng = np.random.default_rng(0)
    shapes = [(FEATURES, WIDTH), (WIDTH, WIDTH), (WIDTH, 10)]
    layers = [np.float32(rng.standard_normal(shape) / shape[0] ** 0.5) for shape in shapes]
    rows = rng.standard_normal((ROWS, FEATURES))

    def network(x: np.ndarray) -> np.ndarray:
        return np.tanh(np.tanh(x.astype(np.float32) @ layers[0]) @ layers[1]) @ layers[2]

    def seconds(client: Any) -> float:
        start = time.perf_counter()
        er.noise_radius(network, rows, client=client)
        return time.perf_counter() - start

    # As `--workers` does, and as docs/scaling.md advises.
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with threadpool_limits(1), Client(n_workers=1, **local) as client:
        # Alternating, and taking the best, keeps the machine's drift and the worker's imports out of it.
        alone, one_worker = np.min([(seconds(None), seconds(client)) for _ in range(3)], axis=0)
        client.cluster.scale(2)
        client.wait_for_workers(2)
        two_workers = min(seconds(client) for _ in range(2))
    print(f"One process {alone:.1f} s, one worker {one_worker:.1f} s, two workers {two_workers:.1f} s")
    at_most("Overhead of one worker, in percent", 100 * (one_worker / alone - 1), 15)


if __name__ == "__main__":
    main()
