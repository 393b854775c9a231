"""The `Specification`: what is asked of every row, and which lengths lie within its budgets."""

from dataclasses import dataclass, field, replace

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._parallel import Run
from elbowroom._spec.criteria.base import Criterion
from elbowroom._spec.perturbation import Perturbation


@dataclass(frozen=True, kw_only=True)
class Specification:
    """Can a `perturbation` of some length make the `criterion` hold? `specify` makes one.

    A checkpoint is tied to the fields that are compared.
    """

    perturbation: Perturbation
    criterion: Criterion
    run: Run
    shape: tuple[int, ...]  # of a row
    starts: FloatArray  # for searches from outside: rows of the data, their mean, and a blank row
    n_rows: int = 1  # in the whole call, as they share a cap on work
    budgets: tuple[float, ...] | None = None  # the only lengths that matter; None asks for the distance
    certify: bool = False  # whether proofs that take time are wanted
    upper_only: bool = False  # whether the lower ends go unused, so that no proof is worth its time
    time_limit: float | None = None  # seconds for a row's proof; without it, effort fixes the work
    real_valued: bool = False  # whether a proof may leave out the model's rounding, as VNN-LIB does
    budget_names: tuple[str, ...] = field(default=(), compare=False)  # as they were typed
    confidence: float = field(default=0.95, compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)  # on what was assumed

    def take(self, rows: IntArray) -> "Specification":
        """What is asked of some of the rows."""
        return replace(self, criterion=self.criterion.take(rows))

    def saving_to(self, folder: str) -> "Specification":
        """The same with a checkpoint folder of its own, as one call may make a measurement twice."""
        return replace(self, run=self.run.part(folder))

    def with_effort(self, share: float) -> "Specification":
        """The same with this share of the effort."""
        return replace(self, run=replace(self.run, effort=share * self.run.effort))

    def for_distance(self, perturbation: Perturbation) -> "Specification":
        """Ask for the distance under another perturbation, with no proofs that take time."""
        return replace(
            self, perturbation=perturbation, budgets=None, certify=False, time_limit=None, upper_only=True
        )


def within(distance: FloatArray, budget: FloatArray) -> BoolArray:
    """The ball is closed, also where float64 rounds a distance up."""
    return distance <= budget * (1 + 1e-12)


def at_budgets(distance: FloatArray, budgets: FloatArray) -> BoolArray:
    """(rows, budgets): whether a change may be that long. A budget of 0 changes nothing, even at a tie."""
    return within(distance[:, None], budgets) & (budgets > 0)
