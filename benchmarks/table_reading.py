"""Time `load_data` on a 10,000 x 3,072 CSV against a plain `pandas.read_csv`. Target: at most twice."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import at_most, timed

import elbowroom as er

ROWS, COLUMNS, TARGET = 10_000, 3_072, 2.0


def write_table(path: Path, spellings: list[str], delimiter: str) -> None:
    random, cells = np.random.default_rng(0), np.array(spellings, object)
    with path.open("w") as file:
        print(*(f"pixel{i}" for i in range(COLUMNS)), "label", sep=delimiter, file=file)
        for row in range(ROWS):
            print(
                delimiter.join(cells[random.integers(256, size=COLUMNS)]), row % 10, sep=delimiter, file=file
            )


def main() -> None:
    warnings.simplefilter("ignore", er.ElbowroomWarning)
    fractions = [f"{level / 255:.6f}" for level in range(256)]
    tables = {
        "whole numbers": (list(map(str, range(256))), ",", "."),
        "fractions": (fractions, ",", "."),
        "semicolons, decimal commas": ([cell.replace(".", ",") for cell in fractions], ";", ","),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, (spellings, delimiter, decimal) in tables.items():
            write_table(path, spellings, delimiter)
            reads = partial(pd.read_csv, path, sep=delimiter, decimal=decimal), partial(er.load_data, path)
            plain, ours = np.min([[timed(read)[1] for read in reads] for _ in range(2)], axis=0)
            print(f"{name} ({path.stat().st_size / 1e6:.0f} MB): pandas {plain:.2f} s, ours {ours:.2f} s")
            at_most(f"{name}, load_data / read_csv", ours / plain, TARGET)


if __name__ == "__main__":
    main()
