"""The result of `quantization`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, TextArray
from elbowroom._dataset import Bounds
from elbowroom._result import Result, Status, Table, caveats
from elbowroom._statistics import median
from elbowroom._studies import plot
from elbowroom._style import count, percent
from elbowroom._threat import Rules, said

MOST_BITS = 24  # a float32 holds no finer steps


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class QuantizationResult(Result):
    """The bits that each row needs. Depths are whole numbers, held as floats so that they can be inf.

    Attributes:
        bits: (n,) the least depth from which all finer ones keep the prediction.
        lower, upper: (n,) its confidence interval under dithering, supposing that finer depths flip less
            often; otherwise equal to `bits`.
        predicted_bits: (n,) the depth that the l-inf noise radius suggests, with no guarantee.
        status: (n,) words of `Status`.
        overall_bits: The depth that serves every row on which the model ran.
    """

    _COLUMNS = ("bits", "lower", "upper", "predicted_bits", "status")
    bits: FloatArray
    lower: FloatArray
    upper: FloatArray
    predicted_bits: FloatArray
    status: TextArray
    overall_bits: float
    bounds: Bounds
    dither: bool
    flip_probability: float
    confidence: float
    effort: float
    rules: Rules | None = None

    def summary(self) -> str:
        n, kind = len(self.bits), "Dithered quantization" if self.dither else "Quantization"
        sentences = []
        if np.isfinite(middle := median(self.bits)):
            rest = f", and {self.overall_bits:.0f} for all of them" if np.isfinite(self.overall_bits) else ""
            basis = (
                f"estimated from draws, for flips less often than {percent(self.flip_probability)}"
                if self.dither
                else "exact"
            )
            rows = "the row" if n == 1 else f"half of the {n:,} rows{rest}"
            sentences.append(
                f"{kind} needs {count(int(middle), 'bit')} to keep the prediction of {rows} ({basis})."
            )
            close = np.isclose(self.predicted_bits, self.bits, rtol=0, atol=1).mean()
            sentences.append(
                f"The noise radius predicts the depth within one bit for {percent(close, 0)} of rows."
            )
        words = {Status.NOT_FOUND: f"even {MOST_BITS} bits change the prediction"}
        return " ".join(sentences + caveats(self.status, words) + said(self.rules))

    def table(self) -> Table:
        rows = tuple(
            (f"{depth}", *(percent((bits <= depth).mean()) for bits in (self.bits, self.predicted_bits)))
            for depth in self.depths()
        )
        return Table(("bits", "rows kept", "predicted"), rows)

    def depths(self) -> range:
        """The depths worth showing."""
        both = np.concatenate([self.bits, self.predicted_bits])
        return range(1, int(min(MOST_BITS, both[np.isfinite(both)].max(initial=1))) + 1)

    def plot(self, ax: Any = None) -> Any:
        """How many rows need each depth, measured beside predicted."""
        return plot.draw_bits(self.bits, self.predicted_bits, self.depths(), ax)
