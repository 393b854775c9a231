"""The options that say where results go."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

import elbowroom as er
from elbowroom._cli.flags import Flag
from elbowroom._cli.terminal import note, show, working
from elbowroom._errors import InputError, require
from elbowroom._files import atomic_write, final_path, identity, remember_input, reserving

if TYPE_CHECKING:
    from elbowroom._results.result import Result

_PICTURES = (".png", ".svg", ".pdf")

Report = Annotated[Path | None, Parameter(help="Write a self-contained HTML page.")]


@Parameter(name="*", group=Group("Output", sort_key=4))
@dataclass(frozen=True)
class Output:
    json: Flag = False
    """Print the result as JSON instead."""
    save: Path | None = None
    """Write the result as JSON, which `report` and load_result read."""
    csv: Path | None = None
    """Write every row's or budget's figures."""
    plot: Path | None = None
    """Draw the result to a .png, .svg or .pdf file."""
    examples: Flag = False
    """Let JSON, CSV and reports hold the data's cells, ids, pictures and points."""

    @contextmanager
    def collect(
        self, report: Path | None = None, floor: Path | None = None, own: Path | None = None
    ) -> Iterator[list["Result"]]:
        """Check the paths, let the command add its results to a list, then write and print them.

        `own` is a file that the command writes itself.
        """
        if self.plot and self.plot.suffix.lower() not in _PICTURES:
            raise InputError(f"--plot is {self.plot}, but must end in one of: {', '.join(_PICTURES)}.")
        if floor is not None:
            require("onnx", "onnx", "--save-floor")
            if floor.suffix.lower() != ".onnx":
                raise InputError(f"--save-floor is {floor}, but must end in .onnx.")
        paths = [path for path in (self.save, self.csv, self.plot, report, floor, own) if path is not None]
        _protect_arguments(paths)
        results: list[Any] = []
        with reserving(paths), working():
            yield results
            if self.examples:
                results = [replace(result, with_examples=True) for result in results]
            note(message for result in results for message in result.notes)
            failures = self._write(results, report, floor)
        if self.json:
            for result in results:
                print(result.to_json(), flush=True)
        else:
            show([block for result in results for block in result._blocks()])
        if failures:
            raise failures[0]

    def _write(self, results: list[Any], report: Path | None, floor: Path | None) -> list[Exception]:
        writes: list[tuple[Path | None, Callable[[Path], Any]]] = []
        for number, result in enumerate(results, 1):
            writes += self._writes(result, number, len(results))
        failures = []
        writes.append((floor, partial(_save_floor, results)))
        writes.append((report, lambda path: er.write_report(results[0], path)))
        for path, write in writes:
            try:
                if path is not None:
                    write(path)
                    note([f"Wrote {path}."])
            except Exception as error:  # the other files, and the result itself, must not be lost
                failures.append(error)
        return failures

    def _writes(self, result: Any, number: int, count: int) -> list[tuple[Path, Callable[[Path], None]]]:
        writers: list[Any] = [
            result.save,
            lambda path: er.write_csv(result, path),
            partial(_draw, result),
        ]
        paths, suffix = (self.save, self.csv, self.plot), f"-{number}" if count > 1 else ""
        return [
            (path.with_stem(path.stem + suffix), write)
            for path, write in zip(paths, writers, strict=True)
            if path
        ]


def _protect_arguments(outputs: list[Path]) -> None:
    """Any word of the command line that is no output may name an input, whichever option it belongs to."""
    words = [word.partition("=")[2] if word.startswith("--") else word for word in sys.argv[2:]]
    files = [identity(word) or final_path(word) for word in words]
    written = [identity(path) or final_path(path) for path in outputs]
    for path, file in zip(outputs, written, strict=True):
        if files.count(file) > 1 and not final_path(path).is_dir():
            raise InputError(f"{path} is given twice, and writing to it would lose it. Use another name.")
    for word, file in zip(words, files, strict=True):
        if file not in written and os.path.isfile(final_path(word)):  # noqa: PTH113 - never raises
            remember_input(word)


def _save_floor(results: list[Any], path: Path) -> None:
    """The classifier of a floor's one budget, or of the budget that an audit's answer is about."""
    (result,) = results
    if isinstance(result, er.FloorResult):
        result.classifiers[0].to_onnx(path)
    elif result.floor is None:
        raise InputError("--save-floor has nothing to write, as the audit has no floor. Its notes say why.")
    else:
        result.floor.classifiers[result.telling_position].to_onnx(path)


def _draw(result: "Result", path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), dpi=150, layout="constrained")
    result.plot(figure.subplots())
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
