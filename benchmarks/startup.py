"""How long `elbowroom --help` takes, beside a Python that only imports NumPy."""

import subprocess
import sys
import timeit

from harness import at_most


def seconds(*arguments: str) -> float:
    def run() -> None:
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    return min(timeit.repeat(run, number=1, repeat=7))


if __name__ == "__main__":
    print(f"Seconds to import NumPy: {seconds('-c', 'import numpy'):.2f}")
    at_most("Seconds for --help", seconds("-m", "elbowroom", "--help"), 0.5)
    at_most("Seconds for audit --help", seconds("-m", "elbowroom", "audit", "--help"), 0.5)
