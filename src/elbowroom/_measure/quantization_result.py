"""The result of `quantization`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, TextArray
from elbowroom._data import Bounds
from elbowroom._measure import prediction_plot as plot
from elbowroom._results.result import Result, Status, Table, caveats
from elbowroom._spec import Rules, said
from elbowroom._statistics import median
from elbowroom._style import count, percent

MOST_BITS = 24  # a float32 holds no finer steps


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class QuantizationResult(Result):
    """The bits that each row needs. Depths are whole numbers, held as floats so that they can be inf.

    Attributes:
        bits: (n,) the least depth from which all finer ones keep the prediction.
        lower, upper: (n,) its confidence interval under dithering, supposing that finer depths flip less
            often; otherwise equal to `bits`.
        predicted_bits: (n,) the depth that the l-inf noise radius suggests for dithering, unguaranteed.
        status: (n,) words of `Status`.
        overall_bits: The depth that serves every row on which the model ran.

    >>> from elbowroom import LinearModel, quantization
    >>> quantization(LinearModel([1.0], -0.1), [[0.0], [0.2]], bounds=(-1, 1), signed=True).bits.tolist()
    [1.0, 3.0]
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
    signed: bool = False

    def answer(self) -> str:
        n, middle = int(np.sum(~np.isnan(self.bits))), median(self.bits)
        kind = (
            f"{'Dithered quantization' if self.dither else 'Quantization'}{' on a signed grid' * self.signed}"
        )
        if not np.isfinite(middle):
            kept = f"{np.isfinite(self.bits).sum():,} of {count(len(self.bits), 'row')}"
            return f"{kind} to {MOST_BITS} bits keeps the prediction of only {kept}."
        rest = f", and {self.overall_bits:.0f} for all of them" if np.isfinite(self.overall_bits) else ""
        rows = "the row" if n == 1 else f"half of the {n:,} rows{rest}"
        basis = f"estimated from draws, for flips less often than {percent(self.flip_probability)}"
        return (
            f"{kind} needs {count(int(middle), 'bit')} to keep the prediction of {rows} "
            f"({basis if self.dither else 'exact'})."
        )

    def _details(self) -> list[str]:
        close = percent(np.isclose(self.predicted_bits, self.bits, rtol=0, atol=1).mean(), 0)
        prediction = (
            f"The noise radius predicts the depth within one bit for {close} of rows."
            if self.dither
            else "The prediction from the noise radius is for dithering, which was not used here."
        )
        words = {Status.NOT_FOUND: f"even {MOST_BITS} bits change the prediction"}
        return [prediction, *caveats(self.status, words), *said(self.rules)]

    def table(self) -> Table:
        rows = tuple(
            (f"{depth}", *(percent((bits <= depth).mean()) for bits in (self.bits, self.predicted_bits)))
            for depth in self.depths()
        )
        return Table(("bits", "rows kept", "predicted with dithering"), rows)

    def depths(self) -> range:
        """The depths worth showing.

        Returns:
            From 1 to the most that any row needs, or is predicted to need.

        >>> from elbowroom import LinearModel, quantization
        >>> quantization(LinearModel([1.0], -0.3), [[0.4], [0.9]], bounds=(0, 1)).depths()
        range(1, 4)
        """
        both = np.concatenate([self.bits, self.predicted_bits])
        return range(1, int(min(MOST_BITS, both[np.isfinite(both)].max(initial=1))) + 1)

    def plot(self, ax: Any = None) -> Any:
        """How many rows need each depth, measured beside predicted."""
        return plot.draw_bits(self.bits, self.predicted_bits, self.depths(), ax)
