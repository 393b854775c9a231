"""What an audit has measured. Its sentences and its chart are made from this."""

from dataclasses import dataclass

import numpy as np

from elbowroom._arguments import budget_names
from elbowroom._arrays import BoolArray, FloatArray, TextArray
from elbowroom._audit.gate import undecided_rows
from elbowroom._audit.model_figures import ModelFigures
from elbowroom._audit.sampling import Scored
from elbowroom._audit.verdict import Verdict
from elbowroom._data import Bounds, Column
from elbowroom._limits.ceiling import CeilingResult
from elbowroom._limits.concentration import ConcentrationResult
from elbowroom._limits.floor import FloorResult
from elbowroom._results.groups import RowSet
from elbowroom._results.records import private
from elbowroom._spec import Rules
from elbowroom._style import bracket


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AuditFigures(ModelFigures):
    """The fields of an `AuditResult`, which describes them."""

    data_name: str
    n_rows: int
    sample_shape: tuple[int, ...]
    feature_names: tuple[str, ...] | None
    budget: FloatArray
    budget_names: tuple[str, ...] = ()
    norm: float
    ceiling: CeilingResult | None
    concentration: ConcentrationResult | None
    robust_accuracy: FloatArray | None = None
    proved_accuracy: FloatArray | None = None
    scored: Scored | None = None
    floor: FloorResult | None = None
    limit: TextArray | None = None
    verdicts: tuple[Verdict, ...] = ()
    certify: bool = False
    pair_inputs: FloatArray | None = private()
    offset: FloatArray | None = private()
    spread: FloatArray | None = private()
    rules: Rules | None = None
    bounds: Bounds | None = None
    columns: tuple[Column, ...] | None = private()
    command: str | None = None
    balanced: bool = False
    min_robust_accuracy: float | None = None
    accept_search: bool = False
    confidence: float
    effort: float
    versions: tuple[tuple[str, str], ...]

    def __post_init__(self) -> None:
        # These follow from the rest, and are fields so that the JSON has them.
        object.__setattr__(self, "budget_names", self.budget_names or budget_names(self.budget))
        if self.scored is None and self.distance is not None and self.distance.correct is not None:
            # The first format has only the sample's distances.
            object.__setattr__(self, "scored", Scored(self.rows, *self.distance._at(self.budget)))
        if self.scored is not None:
            object.__setattr__(self, "robust_accuracy", self._rows.mean(~self.scored.broken))
            object.__setattr__(self, "proved_accuracy", self._rows.mean(self.scored.proved))
        if self.verdicts:
            object.__setattr__(self, "limit", np.array([verdict.limit.value for verdict in self.verdicts]))

    @property
    def _rows(self) -> RowSet:
        assert self.scored is not None
        return self.scored._row_set(self.confidence)

    def robust_interval(self) -> tuple[FloatArray, FloatArray]:
        """The interval for sampling the rows, around each share that no attack broke. Copies count once.

        Returns:
            The lower and the upper limits, each (budgets,). The lower one is a limit on the true robust
            accuracy only where that share is exact.

        >>> from elbowroom import LinearModel, audit
        >>> x = np.linspace(-4, 4, 40)[:, None]
        >>> result = audit(LinearModel([1.0]), x, labels=np.arange(40) // 20, budget=2, effort=0.1)
        >>> np.round(result.robust_interval(), 2).tolist()
        [[0.34], [0.66]]
        """
        assert self.scored is not None
        return self.scored._interval(~self.scored.broken, self.confidence)

    def _true_interval(self) -> tuple[FloatArray, FloatArray]:
        """The bracket, widened for sampling the rows. What no proof holds up has no lower limit."""
        assert self.scored is not None
        return self.scored._interval(self.scored.proved, self.confidence)[0], self.robust_interval()[1]

    def _bracket(self, k: int) -> str:
        """The robust accuracy at the k-th budget, from the proved rows to the unbroken ones."""
        assert self.proved_accuracy is not None and self.robust_accuracy is not None
        return bracket(self.proved_accuracy[k], self.robust_accuracy[k])

    @property
    def _undecided(self) -> BoolArray:
        scored = self.scored
        assert scored is not None
        return undecided_rows(scored.broken, scored.proved, scored.finished, self.certify, self.accept_search)

    @property
    def _gated(self) -> FloatArray:
        """The shares that `min_robust_accuracy` is compared with."""
        assert self.scored is not None
        return np.asarray(self._rows.mean(~self.scored.broken & ~self._undecided))

    @property
    def passed(self) -> bool | None:
        """Whether every budget meets `min_robust_accuracy` without undecided rows. None without a gate."""
        if self.min_robust_accuracy is None or self.scored is None:
            return None
        return bool(self._gated.min() >= self.min_robust_accuracy)

    @property
    def telling_position(self) -> int:
        """Which budget leaves the model nearest to half of its accuracy; without a model, the largest."""
        if self.robust_accuracy is None or self.accuracy is None:
            return int(self.budget.argmax())
        return int(np.argmin(np.abs(self.robust_accuracy - self.accuracy / 2)))
