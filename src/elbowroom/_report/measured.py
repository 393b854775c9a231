"""An audit that measured a model, as the page needs it."""

from dataclasses import dataclass

from elbowroom._audit import AuditResult
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._measure.prediction_result import NoiseComparison
from elbowroom._measure.quantization_result import QuantizationResult
from elbowroom._report.marks import Mark
from elbowroom._style import count


@dataclass(frozen=True)
class Measured:
    name: str
    colour: str
    audit: AuditResult
    distance: DistanceResult
    noise: NoiseComparison
    rounded: QuantizationResult
    dithered: QuantizationResult

    @staticmethod
    def of(audit: AuditResult, name: str, colour: str) -> "Measured":
        assert audit.distance and audit.noise and audit.quantization and audit.dithered
        return Measured(name, colour, audit, audit.distance, audit.noise, audit.quantization, audit.dithered)

    @property
    def distance_mark(self) -> Mark:
        """That of the distances, and so of robust accuracy on the sampled rows."""
        return Mark.of(self.distance.status, Mark.UPPER_BOUND)

    @property
    def distance_rows(self) -> str:
        """The rows that the distances' quartiles count."""
        rows = count(int(self.distance._summarized.sum()), "row")
        return rows + " that the model gets right" * bool(self.distance._wrong_left_out.any())

    @property
    def noise_mark(self) -> Mark:
        return Mark.of(self.noise.status, Mark.ESTIMATE)
