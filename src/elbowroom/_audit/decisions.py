"""Which of a model's decisions on a table a small change overturns, and by which columns."""

from dataclasses import dataclass, replace

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, TextArray
from elbowroom._audit.pictures import answer_name
from elbowroom._audit.sampling import Subsets, in_turns
from elbowroom._data import Dataset
from elbowroom._measure.accuracy_result import broken_and_proved
from elbowroom._measure.changes import Given, Moves
from elbowroom._measure.driver import solve_rows
from elbowroom._models import Classifier, answers_or
from elbowroom._results.groups import RowSet
from elbowroom._results.records import Record
from elbowroom._spec import Specification
from elbowroom._statistics import number_copies

_MOST_COLUMNS = 3  # for each decision
_LEAST_SHARE = 0.1  # of the changes, below which a column is not what overturns them
_MOSTLY = 0.8  # of a column's changes, which must go one way for that to be its direction


@dataclass(frozen=True)
class UsedColumn(Record):
    """A column that the changes use.

    Attributes:
        share: Its part of their length, as in `feature_ranking()`.
        direction: "up", "down", "either way" or "swapped".
        typical: The median size of its changes, in its own units; NaN where they are too few to hide a cell.
        most: The size that the whole budget allows it, in its own units.
    """

    name: str
    share: float
    direction: str
    typical: float
    most: float


@dataclass(frozen=True)
class Overturned(Record):
    """The rows on which the model makes one decision, whether rightly or not.

    Attributes:
        decision: The class that the model gives them, or "all rows" for a model without classes.
        share: Of all rows.
        n_rows: How many of them were tried.
        found, possible: The shares of those for which a change within the budget was found, and is not
            proved impossible. The true share lies between them.
        lower, upper: The same two, widened for sampling.
        columns: Those that the changes use most.
    """

    decision: str
    share: float
    n_rows: int
    found: float
    possible: float
    lower: float
    upper: float
    columns: tuple[UsedColumn, ...]


def small_position(budgets: FloatArray) -> int:
    """Which budget is the small change: the least that is not 0."""
    return int(np.argmin(np.where(budgets > 0, budgets, np.inf)))


def measure_decisions(
    model: Classifier, subsets: Subsets, size: int, spec: Specification
) -> tuple[Overturned, ...]:
    """On `size` rows, drawn evenly from the decisions. The one that is most often overturned comes first."""
    budgets = np.array(spec.budgets)
    small = budgets[[small_position(budgets)]]
    pool, decisions = _decisions(model, subsets.at_random(subsets.sizes.accuracy))
    if small[0] == 0 or len(decisions) == 0:
        return ()
    tried = np.sort(in_turns(np.random.default_rng(spec.run.seed).permutation(len(pool)), decisions)[:size])
    rows = pool.take(tried)
    asked = replace(spec.saving_to("decisions"), budgets=tuple(small.tolist()))
    found, _ = solve_rows(model, rows, asked, "Decisions")
    overturned, safe = broken_and_proved(np.ones(len(rows), bool), found["distance"], found["lower"], small)
    moves = Moves(
        Given.of(rows, found["point"], spec.run.memory),
        found["point"],
        spec.perturbation.norm.p,
        spec.perturbation.rules,
    )
    every = RowSet(np.arange(len(rows)), decisions[tried], number_copies(rows), False, spec.confidence)
    lines = [
        Overturned(
            decision=str(decision),
            share=float(np.mean(decisions == decision)),
            n_rows=len(members),
            found=float(members.mean(overturned)[0]),
            possible=float(members.mean(~safe)[0]),
            lower=float(members.interval(overturned)[0][0]),
            upper=float(members.interval(~safe)[1][0]),
            columns=_used_columns(moves, overturned[:, 0] & (every.classes == decision), small[0]),
        )
        for decision, members in every.by_class().items()
    ]
    return tuple(sorted(lines, key=lambda line: -line.found))


def _decisions(model: Classifier, pool: Dataset) -> tuple[Dataset, TextArray]:
    """The rows that the model answers, and the name of its decision on each."""
    first = pool.read([0])[0]
    answers = np.concatenate(
        [answers_or(model.blank, model.predict, block, first)[0] for _, block in pool.blocks()]
    )
    if not model.criterion.on_classes:
        answered = ~np.isnan(answers).any(axis=1)
        names = np.full(len(pool), "all rows")
    else:
        answered = answers != model.blank
        names = np.array([answer_name(model, answer) for answer in model.decode(answers).tolist()])
    if answered.all() or not answered.any():
        return pool, names[answered]
    return pool.take(answered), names[answered]


def _used_columns(moves: Moves, rows: BoolArray, budget: float) -> tuple[UsedColumn, ...]:
    ranking, given = moves.ranking(rows), moves.given
    assert ranking.names is not None and ranking.typical is not None
    own_units = np.full(given.before.shape[1], given.divisor)
    if given.spread is not None:
        own_units *= given.spread
    if moves.rules is not None:
        own_units *= moves.rules.unit
    columns = []
    for k, feature in enumerate(ranking.features[:_MOST_COLUMNS]):
        if k > 0 and ranking.share[k] < _LEAST_SHARE:
            break
        if ranking.raised[k] + ranking.lowered[k] == 0:
            direction = "swapped"
        elif max(ranking.raised[k], ranking.lowered[k]) < _MOSTLY * ranking.changed[k]:
            direction = "either way"
        else:
            direction = "up" if ranking.raised[k] > ranking.lowered[k] else "down"
        sizes = float(ranking.typical[k]), float(budget * own_units[feature])
        columns.append(UsedColumn(ranking.names[k], float(ranking.share[k]), direction, *sizes))
    return tuple(columns)
