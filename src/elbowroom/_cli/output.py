"""The options that say where results go."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

import elbowroom as er
from elbowroom._cli.flags import Flag
from elbowroom._cli.terminal import note, show, working
from elbowroom._errors import InputError
from elbowroom._files import atomic_write, check_writable

if TYPE_CHECKING:
    from elbowroom._result import Result

_PICTURES = (".png", ".svg", ".pdf")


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
    json_options: Annotated[dict[str, Any] | None, Parameter(parse=False)] = None  # set by a command

    @contextmanager
    def collect(self, inputs: Sequence[str | Path], report: Path | None = None) -> Iterator[list["Result"]]:
        """Check the paths, let the command add its results to a list, then write and print them."""
        self._check(inputs, report)
        results: list[Any] = []
        failures = []
        with working():
            yield results
            writes = [
                write
                for k, result in enumerate(results, 1)
                for write in self._writes(result, k, len(results))
            ]
            note(message for result in results for message in result.notes)
            for path, write in [*writes, (report, lambda path: er.write_report(results, path))]:
                try:
                    if path is not None:
                        write(path)
                        note([f"Wrote {path}."])
                except Exception as error:  # the other files, and the result itself, must not be lost
                    failures.append(error)
        for result in results:
            if self.json:
                print(result.to_json(**self.json_options or {}), flush=True)
            else:
                show(result.tables(), result.summary())
        if failures:
            raise failures[0]

    def _check(self, inputs: Sequence[str | Path], report: Path | None) -> None:
        if self.plot and self.plot.suffix.lower() not in _PICTURES:
            raise InputError(f"--plot is {self.plot}, but must end in one of: {', '.join(_PICTURES)}.")
        taken = {Path(path).expanduser().resolve() for path in inputs}
        for path in filter(None, [self.save, self.csv, self.plot, report]):
            check_writable(path)
            if (target := path.expanduser().resolve()) in taken:
                raise InputError(f"{path} is given twice, and writing to it would lose it. Use another name.")
            taken.add(target)

    def _writes(self, result: Any, number: int, count: int) -> list[tuple[Path, Callable[[Path], None]]]:
        writers: list[Any] = [
            partial(result.save, **self.json_options or {}),
            lambda path: er.write_csv(result, path),
            partial(_draw, result),
        ]
        paths, suffix = (self.save, self.csv, self.plot), f"-{number}" if count > 1 else ""
        return [
            (path.with_stem(path.stem + suffix), write)
            for path, write in zip(paths, writers, strict=True)
            if path
        ]


def _draw(result: "Result", path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), dpi=150, layout="constrained")
    result.plot(figure.subplots())
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
