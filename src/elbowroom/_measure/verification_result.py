"""The result of `verify`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._files import PathLike, atomic_write
from elbowroom._results.figures import Declared, Figure
from elbowroom._results.records import private
from elbowroom._results.result import Result, Table
from elbowroom._style import axes, count

_SHOWN = 12  # inputs of a counterexample, and as many outputs


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class VerificationResult(Result):
    """Whether a network can give an output that a property calls unsafe.

    Attributes:
        outcome: As in VNN-COMP: "unsat" if it is proved that it cannot, "sat" if there is a counterexample,
            and "unknown" otherwise.
        point: The counterexample's X_0, X_1, ..., or None.
        outputs: The model's own Y_0, Y_1, ... there, or None.
        why_open: What left the outcome unknown, such as "time limit"; otherwise empty.
        n_boxes: How many boxes of inputs the property has.
        n_proved: For how many of them it was proved.
        seconds: The time that was taken.

    >>> from pathlib import Path
    >>> from elbowroom import LinearModel, verify
    >>> _ = Path("above.vnnlib").write_text(
    ...     "(declare-const X_0 Real) (declare-const Y_0 Real) (assert (<= 0 X_0 1)) (assert (>= Y_0 3))"
    ... )
    >>> verify(LinearModel([2.0]), "above.vnnlib").outcome
    'unsat'
    """

    _PER_ROW = False
    outcome: str
    point: FloatArray | None = private()
    outputs: FloatArray | None = None
    why_open: str = ""
    n_boxes: int
    n_proved: int
    seconds: float
    time_limit: float

    def answer(self) -> str:
        if self.outcome == "unsat":
            return "The property is proved (unsat): no allowed input gives an unsafe output."
        if self.outcome == "sat":
            return "The property is violated (sat): an allowed input gives an unsafe output."
        return f"The property is neither proved nor violated (unknown). The cause is: {self.why_open}."

    def _details(self) -> list[str]:
        if self.outcome == "sat":
            return ["The outputs are those that the model itself gives at the counterexample."]
        details = []
        if self.n_boxes == 0:
            details.append("Its conditions contradict each other, so it says nothing of the network.")
        elif self.outcome == "unknown" and self.n_boxes > 1:
            details.append(f"It is proved for {self.n_proved:,} of {self.n_boxes:,} boxes of inputs.")
        if self.n_proved:
            details.append(
                "As in VNN-LIB, the proof is about the network in real numbers. Rounding in the running "
                "model may still carry an output across a limit that it all but touches."
            )
        return details

    def _columns(self) -> list[Declared]:
        return [
            Figure("outcome", [self.outcome], title="outcome"),
            Figure("why_open", [self.why_open] if self.why_open else None),
            Figure("seconds", [self.seconds], title="seconds"),
        ]

    def tables(self) -> tuple[Table, ...]:
        """`table()`, and the counterexample's first inputs and outputs."""
        lines = [*_lines("X", self.point), *_lines("Y", self.outputs)]
        return (self.table(), Table(("variable", "value"), tuple(lines))) if lines else (self.table(),)

    def plot(self, ax: Any = None) -> Any:
        """The outputs at the counterexample, if there is one."""
        ax = axes(ax)
        if self.outputs is not None:
            ax.bar([f"Y_{j}" for j in range(len(self.outputs))], self.outputs)
        ax.set(title=self.outcome, ylabel="output at the counterexample")
        return ax

    def write_result(self, path: PathLike) -> None:
        """Write VNN-COMP's result file: the outcome, and then any counterexample in full.

        Args:
            path: The file to write. A run that ended at its time limit is called "timeout" there.

        >>> from pathlib import Path
        >>> from elbowroom import LinearModel, verify
        >>> _ = Path("above.vnnlib").write_text(
        ...     "(declare-const X_0 Real) (declare-const Y_0 Real) (assert (= X_0 1)) (assert (>= Y_0 1))"
        ... )
        >>> verify(LinearModel([2.0]), "above.vnnlib").write_result("result.txt")
        >>> print(Path("result.txt").read_text(), end="")
        sat
        ((X_0 1.0)
         (Y_0 2.0))
        """
        lines = ["timeout" if self.why_open == "time limit" else self.outcome]
        if self.point is not None and self.outputs is not None:
            named = [("X", self.point), ("Y", self.outputs)]
            pairs = [f"({name}_{k} {_exactly(v)})" for name, values in named for k, v in enumerate(values)]
            lines.append("(" + "\n ".join(pairs) + ")")
        with atomic_write(path) as file:
            file.write("".join(f"{line}\n" for line in lines).encode())


def _lines(letter: str, values: FloatArray | None) -> list[tuple[str, str]]:
    if values is None:
        return []
    lines = [(f"{letter}_{k}", f"{value:.9g}") for k, value in enumerate(values[:_SHOWN])]
    if len(values) > _SHOWN:
        lines.append((f"+{count(len(values) - _SHOWN, 'other')}", ""))
    return lines


def _exactly(value: float) -> str:
    """Without an exponent, which SMT-LIB does not have."""
    return np.format_float_positional(value, trim="0")
