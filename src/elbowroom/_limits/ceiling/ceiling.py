"""`accuracy_ceiling`: find the conflicts tile by tile, and match them."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from elbowroom._arguments import Numbers
from elbowroom._arrays import FloatArray, IntArray
from elbowroom._data import Dataset
from elbowroom._errors import warn
from elbowroom._limits.ceiling.matching import MOST_CAPACITY, Edges, heaviest_matching
from elbowroom._limits.ceiling.pairs import LabelledRows, Pairs, Tile, apart, find_conflicts
from elbowroom._limits.ceiling.result import CeilingResult
from elbowroom._limits.rows import check_classes
from elbowroom._norm import NormLike
from elbowroom._parallel import Workers
from elbowroom._results.result import distinct
from elbowroom._spec import FeaturesLike, Perturbation, Specification
from elbowroom._specify import UNBOUNDED, specify

_MEMORY = 1_200_000_000
_BYTES_A_PAIR = 100  # at the peak, in a tile whose pairs all conflict
_BYTES_AN_EDGE = 200  # while it is being matched
_BLOCK_ROWS = 2048
_CLOSEST = 100
_UNDER_RULES = (
    "For the ceiling, two rows conflict only if the rules let both reach one point. They must agree on every "
    "frozen feature, on every word and date that is not swapped, and on which cells are empty."
)


def accuracy_ceiling(
    x: Any,
    labels: Any = None,
    *,
    budget: Numbers,
    norm: NormLike = None,
    features: FeaturesLike = None,
    balanced: bool = False,
    examples: bool = False,
    memory: int | str | None = None,
    device: Any = None,
    client: Any = None,
) -> CeilingResult:
    """Robust accuracy <= 1 - M / (2n) on these n rows, for every classifier.

    Two rows conflict when their labels differ and they are at most twice the budget apart: no classifier
    is robustly right on both. M is the size of a largest matching in the conflict graph's bipartite double
    cover. With two classes some classifier attains the ceiling (Bhagoji et al. 2019); with more it is an
    upper bound (Dai et al. 2023).

    Bounds would not change it, since two rows inside a box meet inside it. At a budget of 8/255, 8-bit images
    exactly 16 levels apart conflict, whether they are stored as uint8 or as floats. Other floats also do if
    rounding in the stored values could account for their excess, up to 5e-5 of the distance.

    Args:
        x: (n, ...) rows, as an array or a `Dataset`.
        labels: A class for each row. A `Dataset` brings its own.
        budget: One or several; the result has a ceiling for each, in the same order.
        norm: Any p in [1, inf], or 0 for the number of features changed.
        features: A `Features`. Rows then conflict only if its rules let both reach one point.
        balanced: Let each class weigh the same. M is then the heaviest matching under those weights.
        examples: Let what is saved or reported hold the names of the closest rows, such as their files'.
        memory: Working memory beside the data, in bytes or as text such as "500MB". The default is 1.2 GB.
            Less of it costs time, and does not change the result.
        device: A torch device on which to look for pairs, in float64.
        client: A Dask client to spread the blocks over. The matching runs in the calling process.

    Returns:
        A `CeilingResult`, with the `ceiling` at each budget and the closest conflicts.

    >>> accuracy_ceiling([[0.5], [1.5], [5.0], [9.0]], ["a", "b", "a", "b"], budget=[0.4, 0.5, 2]).ceiling
    array([1.  , 0.75, 0.5 ])
    """
    data, spec = specify(
        [],
        x,
        labels,
        budget=budget,
        norm=norm,
        bounds=UNBOUNDED,
        features=features,
        memory=memory,
        device=device,
        client=client,
        sparse=True,
    )
    check_classes(data)
    found = measure_ceiling(data, spec, balanced=balanced)
    return replace(found, notes=distinct(spec.notes, found.notes), with_examples=examples)


def measure_ceiling(data: Dataset, spec: Specification, *, balanced: bool = False) -> CeilingResult:
    """Bounds play no part: two rows inside a box meet inside it."""
    sizes, run = np.array(spec.budgets), spec.run
    perturbation = Perturbation(spec.perturbation.norm, rules=spec.perturbation.rules)
    memory = run.memory or _MEMORY
    names, classes = np.unique(np.asarray(data.labels), return_inverse=True)
    notes = list(data.notes)
    if perturbation.rules is not None:
        notes.append(_UNDER_RULES)
    if len(names) == 1:
        notes.append(warn("All rows have the same label, so none conflict and the ceiling is 1."))
        for block in data.slices():
            data.stored(block)  # no tile will read the rows, and NaN should still be reported
    side = min(_BLOCK_ROWS, math.isqrt(memory // (3 * _BYTES_A_PAIR)), memory // (128 * data.n_features))
    rows = LabelledRows.of(data, classes, perturbation, run.device)
    most_edges = max(4 * len(data), memory // _BYTES_AN_EDGE)
    scan = partial(_scan, Workers((rows, most_edges), run.client), max(8, side))

    radii = np.floor(sizes) if perturbation.norm.sparse else sizes  # no row can change half a feature
    reaches, position = np.unique(2 * radii, return_inverse=True)
    edges, closest, counts = scan(np.arange(len(data)), None, reaches)
    capacity, total = _capacities(classes, balanced)
    lost = _matched(edges, capacity, reaches, scan) / (2 * total)

    distance = apart(rows, closest.left, closest.right)
    ends = np.sort(np.stack([closest.left, closest.right], axis=1), axis=1).astype(np.int64)
    order = np.lexsort((ends[:, 1], ends[:, 0], distance))[:_CLOSEST]
    called = dict(enumerate(data.class_names or ()))
    return CeilingResult(
        budget=sizes,
        ceiling=1 - lost[position],
        conflicts=np.cumsum(counts)[position],
        pair_rows=ends[order],
        pair_classes=np.array([called.get(name, str(name)) for name in names.tolist()])[classes[ends[order]]],
        pair_names=None if data.row_names is None else np.array(data.row_names)[ends[order]],
        pair_distance=distance[order],
        norm=perturbation.norm.p,
        n_rows=len(data),
        n_classes=len(names),
        balanced=bool(balanced),
        rules=perturbation.rules,
        method="matching",
        seed=None,
        notes=tuple(notes),
    )


def _capacities(classes: IntArray, balanced: bool) -> tuple[IntArray, int]:
    """Each row's weight as a whole number, and the true weights' total.

    Where the classes' sizes have no small common multiple, weights are rounded down by a few parts in a
    billion of the greatest. That can only shrink the matching, so the ceiling stays a bound.
    """
    if not balanced:
        return np.ones(len(classes), np.int64), len(classes)
    sizes = np.bincount(classes)
    class_weight = min(math.lcm(*sizes.tolist()), MOST_CAPACITY * int(sizes.min()))
    return class_weight // sizes[classes], class_weight * len(sizes)


def _matched(edges: Edges, capacity: IntArray, reaches: FloatArray, scan: Any) -> FloatArray:
    """The weight of the heaviest matching at each reach."""
    flow = csr_array((len(capacity), len(capacity)), dtype=np.int64)
    weights = []
    for level, reach in enumerate(reaches):

        def between(left: IntArray, right: IntArray, reach: float = reach) -> Edges:
            found: Edges = scan(left, right, np.array([reach]))[0]
            return found

        # A larger budget keeps every conflict, so it can start from the smaller one's matching.
        flow = heaviest_matching(edges, level, capacity, flow, between)
        weights.append(flow.sum())
    return np.array(weights, float)


def _scan(
    workers: Workers[tuple[LabelledRows, int]],
    side: int,
    left: IntArray,
    right: IntArray | None,
    reaches: FloatArray,
) -> tuple[Edges, Pairs, IntArray]:
    """Conflicts between two sets of rows, or within one: those kept, the closest, and each level's count."""
    rows, limit = workers.shared
    first = _blocks(left, rows.classes, side)
    second = first if right is None else _blocks(right, rows.classes, side)
    tiles = [
        Tile(a, b, reaches, first_pass=right is None)
        for k, a in enumerate(first)
        for b in second[k if right is None else 0 :]
        if len({*rows.classes[[a[0], a[-1], b[0], b[-1]]]}) > 1
    ]
    edges = Edges(len(rows.data), limit)
    counts = np.zeros(len(reaches), np.int64)
    closest, distance = Pairs.of(), np.empty(0)
    label = "Conflicting pairs" if right is None else "Checking the matching"
    for kept, found, near, near_distance in workers.ordered(_work, tiles, label):
        edges.merge(kept)
        counts += found
        closest, distance = Pairs.join([closest, near]), np.concatenate([distance, near_distance])
        best = np.argsort(distance, kind="stable")[: 2 * _CLOSEST]
        closest, distance = closest[best], distance[best]
    return edges, closest, counts


def _work(shared: tuple[LabelledRows, int], tile: Tile) -> tuple[Edges, IntArray, Pairs, FloatArray]:
    rows, limit = shared
    pairs, distance = find_conflicts(rows, tile)
    counts = np.bincount(pairs.level, minlength=len(tile.reaches))
    # Twice the number reported, so that rounding cannot push out one of the closest.
    near = np.arange(len(pairs))
    if len(pairs) > 2 * _CLOSEST:
        near = np.argpartition(distance, 2 * _CLOSEST)[: 2 * _CLOSEST]
    kept = Edges(len(rows.data), max(2, limit // 6))
    kept.add(pairs)
    return kept, counts, pairs[near], distance[near]


def _blocks(rows: IntArray, classes: IntArray, side: int) -> list[IntArray]:
    """Runs of at most `side` rows in class order. A large class has its own, which need no comparing."""
    rows = rows[np.argsort(classes[rows], kind="stable")]
    groups: list[list[IntArray]] = [[]]
    for members in np.split(rows, np.flatnonzero(np.diff(classes[rows])) + 1):
        if 4 * len(members) >= side:
            groups.append([members])
        else:
            groups[0].append(members)
    joined = [np.concatenate(group) for group in groups if group]
    return [block for run in joined if len(run) for block in np.array_split(run, math.ceil(len(run) / side))]
