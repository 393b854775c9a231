"""The result of `quantization`."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from elbowroom._arrays import FloatArray, TextArray
from elbowroom._data import Bounds
from elbowroom._results.figures import Declared, Figure, FigureKind, Range
from elbowroom._results.result import Result, Status, Table, caveats
from elbowroom._spec import ClassChange, Criterion, Rules, said
from elbowroom._statistics import median
from elbowroom._style import COLOURS, axes, count, percent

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
        bounds: The quantizer's range.
        observed: Whether that is the data's own. Its ends are then cells, saved only with `examples=True`.
        criterion: What counts as a failure.

    >>> from elbowroom import LinearModel, quantization
    >>> quantization(LinearModel([1.0], -0.1), [[0.0], [0.2]], bounds=(-1, 1), signed=True).bits.tolist()
    [1.0, 3.0]
    """

    bits: FloatArray
    lower: FloatArray
    upper: FloatArray
    predicted_bits: FloatArray
    status: TextArray
    overall_bits: float
    bounds: Bounds | None
    dither: bool
    flip_probability: float
    confidence: float
    effort: float
    rules: Rules | None = None
    signed: bool = False
    observed: bool = False
    criterion: Criterion = field(default_factory=ClassChange)

    def _without_examples(self) -> Self:
        shared = super()._without_examples()
        return replace(shared, bounds=None) if self.observed else shared

    def _columns(self) -> list[Declared]:
        if self.dither:
            kind, ends = FigureKind.ESTIMATE, Range.interval(self.lower, self.upper, self.confidence)
        else:
            kind, ends = FigureKind.EXACT, Range.bracket(self.lower, self.upper, None)
        predicted = Figure("predicted_bits", self.predicted_bits, FigureKind.ESTIMATE)
        return [Figure("bits", self.bits, kind), ends, predicted, Figure("status", self.status)]

    def answer(self) -> str:
        n = int(np.sum(~np.isnan(self.bits)))
        middle = median(self.bits)
        kind = "Dithered quantization" if self.dither else "Quantization"
        if self.signed:
            kind += " on a signed grid"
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
        sentences = [prediction, *caveats(self.status, words), *said(self.rules)]
        if not self.criterion.on_classes:
            sentences.insert(0, f"A prediction is kept if there is no {self.criterion.words.change}.")
        return sentences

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
        ax = axes(ax)
        depths = np.array(self.depths())
        series = {"measured": self.bits, "predicted with dithering": self.predicted_bits}
        for (label, bits), shift, colour in zip(series.items(), (-0.2, 0.2), COLOURS, strict=False):
            beyond = int(np.sum(~(bits <= depths[-1])))
            if beyond:
                label += f" ({count(beyond, 'row')} without a depth)"
            ax.bar(depths + shift, (bits == depths[:, None]).sum(axis=1), 0.4, color=colour, label=label)
        ax.set(xlabel="bits needed", ylabel="rows", xticks=depths)
        ax.legend(frameon=False)
        return ax
