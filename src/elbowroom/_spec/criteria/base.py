"""A criterion says what a failure is. For given rows, that is a set of the model's outputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

from elbowroom._arrays import Array, Device, FloatArray, IntArray, LabelArray, namespace
from elbowroom._results.records import Record

# From the scores of some rows of a batch, and those rows' positions in it, to a weight on each score.
Cotangent: TypeAlias = Callable[[Array, Array], Array]


class Labelling(Protocol):
    """What a criterion needs of a model to turn the user's labels into its answers."""

    device: Device

    def encode(self, labels: LabelArray) -> Array: ...


class Words(NamedTuple):
    """How results speak of a failure."""

    change: str  # as in "no ... was found"
    one: str  # as in "the row ..."
    many: str  # as in "half of the rows ..."
    right: str = "right"  # as in "the model is ... on 90% of the rows"


class Criterion(Record, ABC):
    """What was asked, as a frozen record that a result can store."""

    on_classes: ClassVar[bool] = True  # whether the model answers with a class, and not with a row of numbers
    includes_refusal: ClassVar[bool] = True  # whether a point on which the model raises or gives NaN fails

    @property
    @abstractmethod
    def words(self) -> Words: ...

    @abstractmethod
    def failure_set(self, model: Labelling, answers: Array) -> "FailureSet":
        """The failures of the rows to which the model gave these `answers`, on the model's device."""

    @property
    def targets(self) -> LabelArray | None:
        """The class that each row must reach, if it names one."""
        return None

    def for_accuracy(self, labels: LabelArray) -> Self:
        """The criterion under which a row that is right turns wrong. For most, any failure does that."""
        return self

    def take(self, rows: IntArray) -> Self:
        """The criterion for some of the rows, if it says something of each."""
        return self

    def check(self, model: Labelling) -> None:
        """Refuse, before any work, a criterion that cannot apply to the model."""


class FailureSet(ABC):
    """For each row, the outputs f that count as a failure: a union of polytopes {f : C f >= d}.

    The margin of a polytope is min(C f - d) over its faces, so it is positive inside. Attacks raise a margin,
    and proofs show that every margin stays negative. For a change of class, polytope k is "class k outscores
    the row's own class". A point on a face is a tie, which only the model's own answer settles.

    Arrays have one entry along their first axis for each row. A set of one row broadcasts.
    """

    @abstractmethod
    def __getitem__(self, rows: Any) -> Self:
        """The set for some of the rows."""

    @abstractmethod
    def on_host(self) -> Self:
        """The same, for NumPy arrays."""

    # The form for the model's own answers, which is all that a model without scores has

    @abstractmethod
    def contains(self, answers: Array) -> Array:
        """(rows, tries): which of `model.predict`'s answers are failures. A blank answer is none."""

    @abstractmethod
    def polytope_of(self, answers: Array) -> Array:
        """(rows, tries): a polytope that each answer lies in, where it is a failure."""

    @abstractmethod
    def answers(self, scores: Array) -> Array:
        """What a model answers when it has these (rows, outputs) scores."""

    # The form for scores, which attacks climb

    @abstractmethod
    def possible(self, n_outputs: int) -> Array:
        """(rows, polytopes): which polytopes belong to each row's set. All rows have equally many."""

    @abstractmethod
    def margins(self, scores: Array) -> Array:
        """(rows, polytopes) for (rows, outputs) scores, and -inf where a polytope is not `possible`."""

    @abstractmethod
    def _binding_face(self, scores: Array, polytope: Array) -> Array:
        """(rows, outputs): the row of C that gives each polytope's margin."""

    def margin(self, scores: Array, polytope: Array | None = None) -> Array:
        """(rows,) the margin of one polytope for each row, or by default the greatest."""
        xp, margins = namespace(scores), self.margins(scores)
        if polytope is None:
            return xp.max(margins, axis=1)
        return margins[xp.arange(margins.shape[0], device=margins.device), polytope]

    def cotangent(self, polytope: Array | None = None) -> Cotangent:
        """The derivative of `margin` with respect to the scores, as `model.gradient` takes it."""

        def weights(scores: Array, rows: Array) -> Array:
            part = self[rows]
            chosen = (
                namespace(scores).argmax(part.margins(scores), axis=1) if polytope is None else polytope[rows]
            )
            return part._binding_face(scores, chosen)

        return weights

    # The form for proofs, on the host

    @abstractmethod
    def faces(self, values: FloatArray) -> FloatArray:
        """C @ values for a set of one row, shaped (possible polytopes, faces, ...).

        `values` has one entry for each output along its first axis, so the identity matrix gives C itself.
        A polytope with fewer faces than the others repeats one.
        """

    @abstractmethod
    def offsets(self, n_outputs: int) -> FloatArray:
        """d for a set of one row, shaped (possible polytopes, faces)."""

    @abstractmethod
    def groups(self) -> IntArray:
        """(rows,) numbers, equal for rows that have the same C, so that work on it can be shared."""
