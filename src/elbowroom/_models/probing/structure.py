"""A model's weights or trees, moved into the data's units and checked against the model itself."""

from collections.abc import Callable
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, to_numpy
from elbowroom._data import EMPTY
from elbowroom._errors import ModelError
from elbowroom._models.probing.cuts import on_features
from elbowroom._models.probing.layout import Layout
from elbowroom._models.probing.probed import Head
from elbowroom._models.probing.runner import Runner
from elbowroom._models.trees import Ensemble, UnreadableError, spans, with_gaps_last
from elbowroom._models.weights import Weights

# Probes at the cuts: as many as this, unless the rows are wide or the trees many.
_PROBES, _PROBE_VALUES, _PROBE_PATHS = 1024, 2**20, 2**16
# Of the size of a sum's terms. Some libraries add trees in float32, and some layers multiply in it.
_TREE_ROUNDING, _LINEAR_ROUNDING = 2e-6, 1e-4


def find_structure(
    scorer: Head, rows: FloatArray, predict: Callable[[FloatArray], Any]
) -> tuple[Weights | Ensemble | None, str]:
    """Weights or trees that give the model's outputs and its labels on every probe, or a note on why not."""
    assert scorer.reading is not None
    runner, kind = scorer.runner, "weights"
    try:
        found: Weights | Ensemble
        if (linear := runner.backend.linear()) is not None:
            found, probes = _weights(runner, rows, *linear)
            sums = found.scores(probes)
            terms = np.abs(probes) @ np.abs(found.slopes).T + np.abs(found.intercept) + np.abs(sums)
            rounding = _LINEAR_ROUNDING * terms
        else:
            kind = "trees"
            source = runner.backend.trees(runner.layout.to_input(rows[:1], runner.backend))
            if source is None:
                return None, ""
            found, levels = on_features(source, runner.layout, rows)
            probes = np.concatenate([rows, _at_cuts(found, levels, rows, runner.layout)])
            values = found.value[found.leaves(with_gaps_last(probes))]
            sums, rounding = values.sum(axis=1), _TREE_ROUNDING * np.abs(values).sum(axis=1)
        outputs = to_numpy(runner.outputs(probes)).astype(np.float64)
        if outputs.shape != sums.shape:
            raise UnreadableError("they give other outputs than the model")
        # Boosting starts from a constant, which each library keeps in its own way.
        constant = np.median(outputs - sums, axis=0) if kind == "trees" else np.zeros(sums.shape[1])
        constant[np.abs(constant) < 1e-12] = 0
        rounding = rounding + _TREE_ROUNDING * np.abs(constant) * np.sqrt(
            1 + len(getattr(found, "roots", ()))
        )
        matrix, offset = scorer.reading.affine(sums.shape[1])
        scores = (sums + constant) @ matrix + offset
        behind = scores.max(axis=1) - scores[np.arange(len(probes)), to_numpy(predict(probes))]
        wrong = ~(np.abs(sums + constant - outputs) <= rounding).all(axis=1) | (
            behind > 2 * rounding.max(axis=1)
        )
        if wrong.any():
            raise UnreadableError(f"they differ from the model on {wrong.sum():,} of {len(probes):,} probes")
        return found.with_scores(matrix, offset + constant @ matrix), ""
    except (UnreadableError, ModelError) as error:
        return None, UnreadableError(error).note(kind)


def _columns(layout: Layout) -> dict[int, Any]:
    """A table's columns, by their places in the data."""
    columns = layout.columns or ()
    return dict(
        zip(range(len(columns)) if layout.order is None else layout.order.tolist(), columns, strict=False)
    )


def _weights(
    runner: Runner, rows: FloatArray, slopes: FloatArray, intercept: FloatArray
) -> tuple[Weights, FloatArray]:
    """The weights, and probes for them. What each category and empty cell adds is asked of the model."""
    layout, columns = runner.layout, _columns(runner.layout)
    slopes, probes = layout.to_data(slopes).copy(), rows.copy()
    gain, shift = (
        np.full(rows.shape[1], d if v is None else v) for v, d in ((layout.gain, 1), (layout.shift, 0))
    )
    levels = {}
    for feature, column in columns.items():
        values = [*range(len(column.levels))] * column.coded + [EMPTY] * bool(column.gap)
        if values:
            levels[feature] = np.array(values, np.float64)
        if column.coded:
            slopes[:, feature], probes[:, feature] = 0, np.resize(values, len(rows))
    if np.isnan(slopes).any():
        raise UnreadableError("it takes numbers as categories, which needs that column as a categorical")
    if not levels and np.isfinite(intercept).all():
        return Weights(slopes, intercept + slopes @ (shift / gain)), probes
    # Each level is tried in one row that has no empty cell, so the differences are the levels' own.
    plain = probes[(probes != EMPTY).argmax(axis=0), np.arange(rows.shape[1])]
    tried = [
        plain[None],
        *(np.where(np.arange(len(plain)) == f, v[:, None], plain) for f, v in levels.items()),
    ]
    base, *rests = (to_numpy(runner.outputs(x)) - x @ slopes.T for x in tried)
    offsets = {f: (values, rest - base) for (f, values), rest in zip(levels.items(), rests, strict=True)}
    return Weights(slopes, base[0], offsets), probes


def _at_cuts(trees: Ensemble, levels: dict[int, Any], rows: FloatArray, layout: Layout) -> FloatArray:
    """Rows whose values are the last and the first numbers on the sides of cuts, levels and empty cells."""
    rng, width = np.random.default_rng(0), rows.shape[1]
    size = max(len(rows), min(_PROBES, _PROBE_VALUES // width, _PROBE_PATHS // len(trees)))
    probes, cuts = rows[np.arange(size) % len(rows)], np.flatnonzero(trees.finite)

    def place(chosen: IntArray, cuts: IntArray) -> None:
        sides = np.where(
            rng.random(len(cuts)) < 0.5, trees.cuts[cuts], np.nextafter(trees.cuts[cuts], np.inf)
        )
        features = trees.feature[trees.owners[cuts]]
        free = ~np.isin(features, list(levels))
        probes[chosen[free], features[free]] = sides[free]

    if len(cuts):
        place(np.arange(size * width) % size, rng.choice(cuts, size * width))
    for feature, values in levels.items():
        probes[:, feature] = rng.choice(values, size)
    for feature, column in _columns(layout).items():
        probes[rng.random(size) < 0.2 * bool(column.gap), feature] = EMPTY
    # A cut deep in a tree is seldom met by chance, so each row also goes to one on its own path.
    nodes, chosen = rng.choice(trees.roots, size), np.zeros(size, np.int64)
    for depth, (inner, _) in enumerate(trees.descend(nodes, with_gaps_last(probes), np.arange(size))):
        taken = inner[rng.random(len(inner)) * (depth + 1) < 1]
        chosen[taken] = nodes[taken]
    which, cuts = spans(trees.first_cut[chosen], trees.first_cut[chosen + 1])
    place(which[trees.finite[cuts]], cuts[trees.finite[cuts]])
    return probes
