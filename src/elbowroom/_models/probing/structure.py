"""A model's weights or trees, moved into the data's units and checked against the model itself.

They must give the model's outputs at every probe, and its own `predict` too, also just on either side of the
boundary. If `predict` cuts a binary model's margin elsewhere, that cut is found from its answers.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray, to_numpy
from elbowroom._data import EMPTY
from elbowroom._errors import ModelError
from elbowroom._models.probing.cuts import columns_by_feature, on_features
from elbowroom._models.probing.layout import Layout
from elbowroom._models.probing.probed import Head
from elbowroom._models.probing.reading import Reading, Values
from elbowroom._models.probing.runner import Runner
from elbowroom._models.probing.segments import Segments
from elbowroom._models.trees import Ensemble, UnreadableError, spans
from elbowroom._models.weights import Weights

# Probes at the cuts: as many as this, unless the rows are wide or the trees many.
_PROBES, _PROBE_VALUES, _PROBE_PATHS = 1024, 2**20, 2**16
_EMPTY_SHARE = 0.2  # of the probes, in a column that has empty cells
# Of the size of a sum's terms: what a layer that multiplies in float32 may leave, and a sigmoid after it.
_LINEAR_ROUNDING, _CUT_ROUNDING = 1e-4, 1e-6
_HALVINGS, _TREE_HALVINGS, _HALVINGS_FOR_A_CUT = 20, 8, 50  # a tree's margin moves in steps, so few serve


@dataclass(frozen=True)
class _Candidate:
    """Weights or trees, and rows at which to try them."""

    found: Weights | Ensemble
    probes: FloatArray
    segments: Segments  # that cross the boundary

    def scores(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The scores, and how far the model's own rounding may move each."""
        found = self.found
        if isinstance(found, Ensemble):
            leaves = found.leaves(found.inputs(x))
            return found.value[leaves].sum(axis=1), found.rounding * found.size[leaves].sum(axis=1)
        scores = found.scores(x)
        terms = np.abs(x) @ np.abs(found.slopes).T + np.abs(found.intercept) + np.abs(scores)
        return scores, _LINEAR_ROUNDING * terms

    def with_scores(self, matrix: FloatArray, offset: FloatArray) -> "_Candidate":
        return replace(self, found=self.found.with_scores(matrix, offset))


def find_structure(
    scorer: Head, rows: FloatArray, predict: Callable[[FloatArray], Any]
) -> tuple[Weights | Ensemble | None, str]:
    """Weights or trees that give the model's outputs and its answers on every probe, or a note on why not."""
    runner, reading = scorer.runner, scorer.reading
    assert reading is not None
    linear = runner.backend.linear()
    try:
        candidate = _trees(runner, rows) if linear is None else _weights(runner, rows, *linear)
        if candidate is None:
            return None, ""
        n_outputs = _check_outputs(candidate, runner, candidate.probes)
        decided = candidate.with_scores(*reading.affine(n_outputs))
        if isinstance(reading, Values):
            return decided.found, ""
        decided = replace(decided, segments=_across_the_boundary(decided, reading))
        halvings = _TREE_HALVINGS if linear is None else _HALVINGS
        close = decided.segments.bisect(lambda x: reading.answers(decided.scores(x)[0]), halvings)
        if len(close):
            _check_outputs(candidate, runner, close)
        return _cut_as_predicted(decided, reading, np.concatenate([decided.probes, close]), predict), ""
    except (UnreadableError, ModelError) as error:
        return None, UnreadableError(error).note("trees" if linear is None else "weights")


def _check_outputs(candidate: _Candidate, runner: Runner, x: FloatArray) -> int:
    """Raise unless the sums are the model's outputs at these rows, and return how many those are."""
    outputs = to_numpy(runner.outputs(x)).astype(np.float64)
    sums, rounding = candidate.scores(x)
    if outputs.shape != sums.shape:
        raise UnreadableError("they give other outputs than the model")
    _refuse(np.asarray(~(np.abs(sums - outputs) <= rounding).all(axis=1)))
    return int(outputs.shape[1])


def _refuse(wrong: BoolArray) -> None:
    if wrong.any():
        raise UnreadableError(f"they differ from the model on {wrong.sum():,} of {len(wrong):,} probes")


def _across_the_boundary(candidate: _Candidate, reading: Reading) -> Segments:
    """Segments between probes with different answers. Weights can turn any probe's scores round."""
    found, probes = candidate.found, candidate.probes
    scores = candidate.scores(probes)[0]
    if isinstance(found, Ensemble):
        return candidate.segments.between(probes, reading.answers(scores))
    if reading.gives_classes:
        scores = scores - scores.mean(axis=1, keepdims=True)
    direction = np.where(probes == EMPTY, 0, scores @ found.slopes)
    speed = np.sum(direction**2, axis=1)
    reach = np.divide(3 * np.sum(scores**2, axis=1), speed, out=np.zeros(len(speed)), where=speed > 0)
    return candidate.segments.joining(probes, probes - reach[:, None] * direction)


def _contradicted(candidate: _Candidate, reading: Reading, x: FloatArray, answers: Any) -> BoolArray:
    """Where the model's answers are not those of the scores, by more than rounding."""
    scores, rounding = candidate.scores(x)
    if isinstance(candidate.found, Weights):
        rounding = _CUT_ROUNDING * (1 + rounding / _LINEAR_ROUNDING)
    if not reading.gives_classes:
        return np.asarray(((reading.answers(scores) != answers) & (np.abs(scores) > rounding)).any(axis=1))
    if answers.max() >= scores.shape[1]:
        raise UnreadableError("the model gives a label that is none of its classes")
    return np.asarray((scores - rounding).max(axis=1) > (scores + rounding)[np.arange(len(x)), answers])


def _cut_as_predicted(
    candidate: _Candidate, reading: Reading, x: FloatArray, predict: Callable[[FloatArray], Any]
) -> Weights | Ensemble:
    """The weights or trees, moved if need be so that their boundary is that of `predict`."""
    answers = to_numpy(predict(x))
    wrong = _contradicted(candidate, reading, x, answers)
    if not wrong.any():
        return candidate.found
    if not reading.gives_classes or candidate.scores(x[:1])[0].shape[1] != 2 or len(set(answers)) < 2:
        _refuse(wrong)
    close = candidate.segments.between(x, answers).bisect(lambda x: to_numpy(predict(x)), _HALVINGS_FOR_A_CUT)
    x = np.concatenate([x, close])
    answers = to_numpy(predict(x))
    margin = np.diff(candidate.scores(x)[0])[:, 0]
    last, first = margin[answers == 0].max(), margin[answers == 1].min()
    moved = candidate.with_scores(np.eye(2), np.array([0, -(last + first) / 2]))
    _refuse(_contradicted(moved, reading, x, answers))
    if isinstance(moved.found, Ensemble):  # between the margins that were seen, the model will be asked
        return replace(moved.found, whole=None).blurred(np.array([0, abs(first - last) / 2]))
    if first - last > candidate.scores(x)[1].min(axis=0).max():
        _refuse(wrong)
    return moved.found


def _weights(runner: Runner, rows: FloatArray, slopes: FloatArray, intercept: FloatArray) -> _Candidate:
    """What each category and empty cell adds is asked of the model."""
    layout = runner.layout
    slopes, probes = layout.to_data(slopes).copy(), rows.copy()
    levels, coded = {}, []
    for feature, column in columns_by_feature(layout).items():
        values: list[float] = list(range(len(column.levels))) if column.coded else []
        if column.gap:
            values.append(EMPTY)
        if values:
            levels[feature] = np.array(values, np.float64)
        if column.coded:
            coded.append(feature)
            slopes[:, feature] = 0
            probes[:, feature] = np.resize(values, len(rows))
    if np.isnan(slopes).any():
        raise UnreadableError("it takes numbers as categories, which needs that column as a categorical")
    segments = Segments.none(rows.shape[1], coded)
    if not levels and np.isfinite(intercept).all():
        if layout.gain is not None and layout.shift is not None:
            intercept = intercept + slopes @ (layout.shift / layout.gain)
        return _Candidate(Weights(slopes, intercept), probes, segments)

    # Each level is tried in one row that has no empty cell, so the differences are the levels' own.
    plain = probes[(probes != EMPTY).argmax(axis=0), np.arange(rows.shape[1])]

    def beyond_slopes(x: FloatArray) -> FloatArray:
        return np.asarray(to_numpy(runner.outputs(x)) - x @ slopes.T)

    base, offsets = beyond_slopes(plain[None]), {}
    for feature, tried in levels.items():
        x = np.where(np.arange(len(plain)) == feature, tried[:, None], plain)
        offsets[feature] = tried, beyond_slopes(x) - base
    return _Candidate(Weights(slopes, base[0], offsets), probes, segments)


def _trees(runner: Runner, rows: FloatArray) -> _Candidate | None:
    source = runner.backend.trees(runner.layout.to_input(rows[:1], runner.backend))
    if source is None:
        return None
    trees, levels = on_features(source, runner.layout, rows)
    probes = np.concatenate([rows, _at_cuts(trees, levels, rows, runner.layout)])
    candidate = _Candidate(trees, probes, Segments.none(rows.shape[1], list(levels)))
    outputs = to_numpy(runner.outputs(probes)).astype(np.float64)
    sums, rounding = candidate.scores(probes)
    if outputs.shape != sums.shape:
        raise UnreadableError("they give other outputs than the model")
    if trees.whole is None:
        # Boosting starts from a constant, which each library keeps in its own way. Small sums show it best.
        smallest = np.argsort(rounding, axis=0)[: max(1, len(probes) // 8)]
        constant = np.median(np.take_along_axis(outputs - sums, smallest, axis=0), axis=0)
        trees = trees.with_scores(np.eye(len(constant)), constant)
        trees = trees.blurred(np.take_along_axis(rounding, smallest, axis=0).max(axis=0))
    if runner.backend.task != "regression":  # near 0, a sigmoid or a softmax rounds as it does at 1
        trees = trees.blurred(trees.rounding)
    return replace(candidate, found=trees)


def _at_cuts(trees: Ensemble, levels: dict[int, Any], rows: FloatArray, layout: Layout) -> FloatArray:
    """Rows whose values are the last and the first numbers on the sides of cuts, levels and empty cells."""
    rng, width = np.random.default_rng(0), rows.shape[1]
    size = max(len(rows), min(_PROBES, _PROBE_VALUES // width, _PROBE_PATHS // len(trees)))
    probes = rows[np.arange(size) % len(rows)]
    features = trees.feature[trees.owners]
    on_numbers = trees.finite & (features < width) & ~np.isin(features, list(levels))

    def place(chosen: IntArray, cuts: IntArray) -> None:
        above = np.nextafter(trees.cuts[cuts], np.inf)
        probes[chosen, features[cuts]] = np.where(rng.random(len(cuts)) < 0.5, trees.cuts[cuts], above)

    if on_numbers.any():
        place(np.arange(size * width) % size, rng.choice(np.flatnonzero(on_numbers), size * width))
    for feature, values in levels.items():
        probes[:, feature] = rng.choice(values, size)
    for feature, column in columns_by_feature(layout).items():
        if column.gap:
            probes[rng.random(size) < _EMPTY_SHARE, feature] = EMPTY
    # A cut deep in a tree is seldom met by chance, so each row also goes to one on its own path.
    nodes, chosen = rng.choice(trees.roots, size), np.zeros(size, np.int64)
    for depth, inner in enumerate(trees.descend(nodes, trees.inputs(probes), np.arange(size))):
        taken = inner[rng.random(len(inner)) * (depth + 1) < 1]
        chosen[taken] = nodes[taken]
    which, cuts = spans(trees.first_cut[chosen], trees.first_cut[chosen + 1])
    place(which[on_numbers[cuts]], cuts[on_numbers[cuts]])
    return probes
