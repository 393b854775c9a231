"""What the benchmarks share: where the data is, and how a figure is set against its target."""

import os
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Answer = TypeVar("Answer")


def data_folder() -> Path:
    """Holds fashion-mnist/, mnist/ and cifar-10/."""
    return _folder("ELBOWROOM_DATA")


def reference_folder() -> Path:
    """Holds models/ and data/."""
    return _folder("ELBOWROOM_REFERENCE")


def _folder(variable: str) -> Path:
    return Path(os.environ.get(variable) or sys.exit(f"Set {variable}, as docs/benchmarks.md describes."))


def timed(work: Callable[[], Answer]) -> tuple[Answer, float]:
    """The answer, and the processor seconds that it took in this process."""
    start = time.process_time()
    return work(), time.process_time() - start


def peak_gigabytes() -> float:
    """This process's greatest resident memory so far."""
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def at_most(name: str, value: float, target: float) -> None:
    print(f"{name}: {value:.4g} (target: at most {target:g}, {'met' if value <= target else 'MISSED'})")


def at_least(name: str, value: float, target: float) -> None:
    print(f"{name}: {value:.4g} (target: at least {target:g}, {'met' if value >= target else 'MISSED'})")
