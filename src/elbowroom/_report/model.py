"""The headlines and the tables of the sections on an audited model."""

import math
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._audit import AuditResult
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._measure.prediction_result import NoiseComparison
from elbowroom._measure.quantization_result import QuantizationResult
from elbowroom._norm import Norm
from elbowroom._report.tables import TableColumn, amount, of_figures
from elbowroom._results.figures import Figure, FigureKind, Range
from elbowroom._results.result import ranked_rows
from elbowroom._statistics import median
from elbowroom._style import count, figure, percent

_CLASSES = 20
_RANKED_FEATURES = 15


@dataclass(frozen=True)
class Headline:
    """The one figure that stands for a folded section."""

    title: str
    value: str
    kind: FigureKind


@dataclass(frozen=True)
class ModelSections:
    audit: AuditResult
    distance: DistanceResult
    noise: NoiseComparison
    rounded: QuantizationResult
    dithered: QuantizationResult

    @staticmethod
    def of(audit: AuditResult) -> "ModelSections | None":
        """None for an audit of the data alone."""
        if audit.distance and audit.noise and audit.quantization and audit.dithered:
            return ModelSections(audit, audit.distance, audit.noise, audit.quantization, audit.dithered)
        return None

    @property
    def distance_kind(self) -> FigureKind:
        return self.distance._kind

    @property
    def noise_kind(self) -> FigureKind:
        return FigureKind.of(self.noise.status, FigureKind.ESTIMATE)

    @property
    def distance_rows(self) -> str:
        """The rows that the distances' quartiles count."""
        rows = count(int(self.distance._summarized.sum()), "row")
        return f"{rows} that the model gets right" if self.distance._wrong_left_out.any() else rows

    def headlines(self) -> dict[str, Headline]:
        """By the names of their sections."""
        middle = median(self.distance.distance[self.distance._summarized])
        distance = f"median {amount(middle)} in {Norm(self.distance.norm)}, over {self.distance_rows}"
        radius = f"median {amount(median(self.noise.radius))}"
        ratio = math.nan if self.noise.snr_db is None else -median(-self.noise.snr_db)
        if math.isfinite(ratio):
            radius += f", or {figure(ratio)} dB"
        radius += f", over {count(len(self.noise.radius), 'row')}"
        bits = f"median {amount(median(self.rounded.bits))}, greatest {amount(self.rounded.overall_bits)}"
        lines = {
            "distance": Headline("Adversarial distance", distance, self.distance_kind),
            "noise": Headline("Noise radius", radius, self.noise_kind),
            "bits": Headline("Bits needed", bits, FigureKind.EXACT),
        }
        noisy = self.audit.noise_accuracy
        if noisy is not None:
            k = int(np.argmin(np.abs(noisy.accuracy - noisy.clean_accuracy / 2)))
            value = f"{percent(noisy.accuracy[k])} at {noisy._levels.names[k]}"
            lines["noisy"] = Headline("Accuracy under noise", value, FigureKind.ESTIMATE)
        return lines

    def distances(self) -> list[TableColumn]:
        names, lower, found = self.distance._quartiles()
        columns = [TableColumn("Row", names)]
        if self.distance.bracketed:
            proved = ["none exists" if end == math.inf else amount(end) for end in lower]
            columns.append(TableColumn("Proved", proved, FigureKind.LOWER_BOUND))
        title = f"Distance ({Norm(self.distance.norm)})"
        return [*columns, TableColumn(title, [*map(amount, found)], self.distance_kind)]

    def used_features(self) -> list[TableColumn]:
        """The features that the changes use most; nothing if the result has not kept that."""
        if self.distance.given is None and self.distance.ranking is None:
            return []
        ranking = self.distance.feature_ranking()[:_RANKED_FEATURES]
        if ranking.empty:
            return []
        shares = {name: [percent(share) for share in ranking[name]] for name in ranking}
        names = [name if isinstance(name, str) else f"column {name}" for name in ranking.index]
        return [
            TableColumn("Feature", names),
            TableColumn("Share of the change", shares["share"], bars=ranking["share"].to_numpy()),
            *(TableColumn(f"Rows {name}", shares[name]) for name in ("changed", "raised", "lowered")),
        ]

    def radii(self) -> list[TableColumn]:
        noise, kind = self.noise, self.noise_kind
        ranks = ranked_rows(noise.radius)
        rows = list(ranks.values())
        intervals = [
            f"{figure(lower)} to {figure(upper)}" if lower < upper else ""
            for lower, upper in zip(noise.lower[rows], noise.upper[rows], strict=True)
        ]
        columns = [
            TableColumn("Row", list(ranks)),
            TableColumn("Radius", [*map(amount, noise.radius[rows])], kind, intervals),
            TableColumn("Standard deviation per feature", [*map(amount, noise.feature_sd[rows])], kind),
        ]
        if noise.snr_db is not None:
            # Rows differ in power, so the ratios have their own order.
            ranked = noise.snr_db[list(ranked_rows(-noise.snr_db).values())]
            ratios = [f"{figure(ratio)} dB" if math.isfinite(ratio) else "none" for ratio in ranked]
            columns.append(TableColumn("Signal-to-noise ratio", ratios, kind))
        return columns

    def bits(self) -> list[TableColumn]:
        """The share of rows that each depth serves."""
        depths = max(self.rounded.depths(), self.dithered.depths(), key=len)

        def served(needed: FloatArray) -> list[str]:
            return [percent(float(np.mean(needed <= depth)), 0) for depth in depths]

        return [
            TableColumn("Bits", [*map(str, depths)]),
            TableColumn("Rounded", served(self.rounded.bits), FigureKind.EXACT),
            TableColumn("Dithered", served(self.dithered.bits), FigureKind.ESTIMATE),
            TableColumn("Predicted for dithering", served(self.rounded.predicted_bits), FigureKind.ESTIMATE),
        ]

    def class_accuracies(self) -> list[TableColumn]:
        """On all the scored rows, from the least robust class; nothing if the audit has not kept them."""
        audit, scored = self.audit, self.audit.scored
        if scored is None or scored.classes is None or scored.correct is None:
            return []
        k = audit.telling_position
        proved, unbroken = scored.proved[:, [k]], ~scored.broken[:, [k]]
        classes = audit._rows.by_class()
        names = sorted(classes, key=lambda name: classes[name].mean(unbroken)[0])[:_CLASSES]
        sets = [classes[name] for name in names]
        ends = np.array([(rows.mean(proved)[0], rows.mean(unbroken)[0]) for rows in sets])
        limits = np.array([(rows.interval(proved)[0][0], rows.interval(unbroken)[1][0]) for rows in sets])
        return of_figures(
            [
                Figure(None, [str(name) for name in names], title="class"),
                Figure(None, [len(rows) for rows in sets], None, "{:,}".format, "rows"),
                Figure(
                    None, [rows.mean(scored.correct) for rows in sets], FigureKind.EXACT, percent, "right"
                ),
                Range.bracket(ends[:, 0], ends[:, 1], f"robust at {audit.budget_names[k]}"),
                Range.interval(limits[:, 0], limits[:, 1], audit.confidence),
            ]
        )

    def classes(self) -> list[TableColumn]:
        """The classes whose median row lies nearest to a change of prediction, nearest first."""
        audit, distance = self.audit, self.distance
        members = {str(name): audit.row_classes == name for name in np.unique(audit.row_classes)}

        def middle(values: FloatArray, name: str) -> float:
            return median(values[members[name] & distance._summarized])

        # A class in which no row is right has no median, and is the most fragile of all.
        names = sorted(members, key=lambda name: np.fmax(middle(distance.distance, name), -1))[:_CLASSES]

        def counts(rows: object) -> list[str]:
            return [f"{np.sum(members[name] & np.asarray(rows)):,}" for name in names]

        def medians(title: str, values: FloatArray, kind: FigureKind) -> TableColumn:
            middles = np.array([middle(values, name) for name in names])
            finite = np.where(np.isfinite(middles), middles, 0)
            return TableColumn(title, [*map(amount, middles)], kind, bars=finite / max(finite.max(), 1e-300))

        columns = [TableColumn("Class", names), TableColumn("Rows", counts(True))]
        if audit.scored is not None and audit.scored.classes is None:  # or they have a table of their own
            k = audit.telling_position
            kept = ~audit.scored.broken[np.searchsorted(audit.scored.rows, audit.rows), k]
            kind = FigureKind.EXACT if audit.scored.exact[k] else FigureKind.UPPER_BOUND
            columns.append(TableColumn("Right", counts(distance.correct), FigureKind.EXACT))
            columns.append(TableColumn(f"Robust at {audit.budget_names[k]}", counts(kept), kind))
        columns.append(medians("Median distance", distance.distance, self.distance_kind))
        columns.append(medians("Median noise radius", self.noise.radius, self.noise_kind))
        return columns

    def fragile_rows(self) -> list[TableColumn]:
        """The examples by their numbers, for a page that may not show them."""
        examples = self.audit.examples
        columns = [TableColumn("Row", [str(example.row) for example in examples])]
        if examples[0].label is not None:
            columns.append(TableColumn("Label", [str(example.label) for example in examples]))
        return [
            *columns,
            TableColumn("Predicted", [example.predicted for example in examples]),
            TableColumn("Changed to", [example.reached for example in examples]),
            TableColumn("Distance", [amount(example.distance) for example in examples], self.distance_kind),
            TableColumn("Noise radius", [amount(example.radius) for example in examples], self.noise_kind),
        ]
