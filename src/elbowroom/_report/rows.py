"""Single rows that are not images, as the features that moved."""

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._audit import AuditResult, Example
from elbowroom._data.table import spelt_change
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._report.tables import Column
from elbowroom._style import percent

_FEATURES, _RANKED = 5, 15


def raw(audit: AuditResult, values: FloatArray) -> FloatArray:
    """Rescaled features in their own units again."""
    if audit.offset is None or audit.spread is None:
        return values
    return values * audit.spread.reshape(audit.sample_shape) + audit.offset.reshape(audit.sample_shape)


def moved_features(audit: AuditResult, example: Example) -> list[Column]:
    """The features with the largest share in the adversarial step, in their own units."""
    moved = moved_most(audit, example)[:_FEATURES]
    rows = [row for row in (example.original, example.adversarial, example.noisy) if row is not None]
    before, after, *noisy = (raw(audit, row).ravel()[moved] for row in rows)
    kinds = [audit.columns[j] if audit.columns else None for j in moved]
    spelt = list(map(spelt_change, kinds, before, after))
    numeric = [kind is None or not kind.coded for kind in kinds]

    def changes(values: FloatArray) -> list[str]:
        return [
            f"{change:+.3g}" if shown else "" for change, shown in zip(values - before, numeric, strict=True)
        ]

    return [
        Column("Feature", [audit.feature_names[j] if audit.feature_names else f"column {j}" for j in moved]),
        Column("Input", [start for start, _ in spelt]),
        Column("Adversarial change", changes(after)),
        Column("Changed to", [end for _, end in spelt]),
        *(Column("Noise", changes(values)) for values in noisy),
    ]


def used_features(distance: DistanceResult) -> list[Column]:
    """The features that the changes use most; nothing if the result has not kept its rows."""
    if distance.given is None or (ranking := distance.feature_ranking()[:_RANKED]).empty:
        return []
    shares = {name: [percent(share) for share in ranking[name]] for name in ranking}
    return [
        Column("Feature", [name if isinstance(name, str) else f"column {name}" for name in ranking.index]),
        Column("Share of the change", shares["share"], bars=ranking["share"].to_numpy()),
        *(Column(f"Rows {name}", shares[name]) for name in ("changed", "raised", "lowered")),
    ]


def moved_most(audit: AuditResult, example: Example) -> IntArray:
    """The features that moved by more than rounding, farthest first."""
    step = np.abs(example.adversarial - example.original).ravel()
    if audit.rules is not None:
        step = step / audit.rules.unit
        for choice in audit.rules.choices:
            step[choice.columns] = choice.price * (step[choice.columns] > 0)
    order = np.argsort(-step, kind="stable")
    return order[step[order] >= 1e-4 * step.max()]
