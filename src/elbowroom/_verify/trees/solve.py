"""Distances for one tree and for many.

    distance = min over polytopes (C, d) of  min { ||s||_p : C (sum of the leaves that hold x + s) >= d }

A search on the trees finds near points, proofs rule out nearer ones, and the model confirms each point.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray, to_numpy
from elbowroom._problem import Open, Problem
from elbowroom._spec import at_budgets
from elbowroom._verify.trees.bracket import Bracket, Proof, to_beat
from elbowroom._verify.trees.goal import Goal
from elbowroom._verify.trees.grid import Grid
from elbowroom._verify.trees.search import Moves, TabuSearch, Task
from elbowroom._verify.trees.settings import SETTINGS, Work

_Attempt = tuple[Bracket, Goal]
_CONTRADICTED = "The model's answers contradict its trees near some rows, so nothing is proved for those."


def solve_trees(problem: Problem) -> None:
    """Each row's distance, or which budgets it withstands, as far as the cap on work goes."""
    (x, perturbation, failure), spec = problem.on_host(), problem.spec
    grid = Grid(problem.model.trees, x, perturbation)
    search = TabuSearch(
        Moves(grid.leaves, grid.reachable),
        grid.norm,
        to_beat=partial(to_beat, budgets=spec.budgets),
        patience=int(np.ceil(SETTINGS.patience * spec.run.effort)),
        seed=spec.run.seed,
    )
    allowances = Work.for_each_row(spec)
    n_faces = failure[:1].offsets(grid.trees.value.shape[1]).shape[1]
    values = len(x) * (n_faces * len(grid.leaves.tree) + len(grid.leaves.axis))
    for rows in np.array_split(np.arange(len(x)), min(len(x), 1 + values // SETTINGS.search_values)):
        brackets = [
            Bracket(grid.priced(i), Goal.all_of(grid.trees, failure[i : i + 1])) for i in rows.tolist()
        ]
        _narrow(problem, search, brackets, allowances)
        with problem.part(problem.model.device.put(rows)) as part:
            _conclude(part, brackets, grid.unseen)


def _narrow(
    problem: Problem, search: TabuSearch, brackets: list[Bracket], allowances: Iterator[Work]
) -> None:
    """Search, and then prove. A distance gets a short try at both first."""
    spec = problem.spec

    def proof(bracket: Bracket, work: Work) -> Proof:
        return Proof(bracket, spec, work, partial(_fails, problem, bracket))

    def still_open() -> list[Bracket]:
        return [bracket for bracket in brackets if bracket.is_open(spec.budgets)]

    if len(search.moves.leaves.first_leaf) == 1:
        _take_nearest_leaves(problem, brackets)
    elif spec.budgets is None:
        _search(problem, replace(search, patience=min(search.patience, SETTINGS.short_patience)), brackets)
        for bracket in still_open():
            proof(bracket, Work.short(spec)).attempt()
    _search(problem, search, still_open())
    for bracket, work in zip(brackets, allowances, strict=False):
        if bracket.is_open(spec.budgets):
            proof(bracket, work).run()
    _confirm(problem, [((b, b.unasked), b.cells) for b in brackets if b.unasked and b.cells is not None])


def _take_nearest_leaves(problem: Problem, brackets: list[Bracket]) -> None:
    """One tree needs no search: the answer is the nearest leaf that fails, unless its box has a hole."""
    found = []
    for bracket in brackets:
        leaves, options = bracket.row.leaves, []
        for goal in bracket.goals:
            aimed = goal.on(leaves)
            distance = np.where((aimed.value + aimed.constant >= 0).all(axis=1), leaves.distance, np.inf)
            goal.lower = float(distance.min())
            options.append((goal, int(distance.argmin())))
        goal, leaf = min(options, key=lambda option: option[0].lower)
        cells = leaves.cheapest(np.arange(len(leaves.tree)) == leaf, leaves.price)
        if np.isfinite(goal.lower) and np.isfinite(leaves.price[cells]).all() and leaves.holding(cells)[leaf]:
            found.append(((bracket, goal), cells))
    _confirm(problem, found)


def _search(problem: Problem, search: TabuSearch, brackets: list[Bracket]) -> None:
    """Search every row's most promising goal, then every row's next that could still be nearer, and so on."""
    for bracket in brackets:
        if len(bracket.goals) > 1:
            leaves = bracket.row.leaves
            scores = leaves.value[leaves.holding(bracket.row.home)].sum(axis=0)
            bracket.goals.sort(key=partial(Goal.shortfall, scores=scores))
    for rank in range(max((len(bracket.goals) for bracket in brackets), default=0)):
        attempts = [(bracket, bracket.goals[rank]) for bracket in brackets if rank < len(bracket.goals)]
        # A search that ends on a tie which the model does not count is run again, for a point past it.
        for aim in (Goal.on, Goal.surely_on):
            hopeful, tasks = [], []
            for bracket, goal in attempts:
                leaves, radius = aim(goal, bracket.row.leaves), bracket.to_beat(problem.spec.budgets)
                if goal.lower <= radius and leaves.may_reach(radius):
                    hopeful.append((bracket, goal))
                    home = bracket.row.home
                    start = home if bracket.cells is None or rank > 0 else bracket.cells
                    tasks.append(Task(leaves, home, start, bracket.upper))
            points = search.run(tasks) if tasks else {}
            attempts = _confirm(problem, [(hopeful[k], cells) for k, cells in points.items()])


def _confirm(problem: Problem, found: list[tuple[_Attempt, IntArray]]) -> list[_Attempt]:
    """Ask the model about the points in one batch, and return the attempts whose points it refused."""
    if not found:
        return []
    attempts = [attempt for attempt, _ in found]
    cheapest = [bracket.row.cheapest(cells) for (bracket, _), cells in found]
    failed = _ask(problem, [bracket for bracket, _ in attempts], [cells for cells, _ in cheapest])
    for (bracket, goal), (cells, length), verdict in zip(attempts, cheapest, failed, strict=True):
        bracket.record(goal, cells, length, verdict)
    return [attempt for attempt, verdict in zip(attempts, failed, strict=True) if not verdict]


def _fails(problem: Problem, bracket: Bracket, cells: IntArray) -> bool:
    return bool(_ask(problem, [bracket], [cells])[0])


def _ask(problem: Problem, brackets: list[Bracket], cells: list[IntArray]) -> BoolArray:
    """Whether the model fails at one allowed point of each of some rows. The problem keeps those that do."""
    rows = np.array([bracket.row.number for bracket in brackets])
    points = np.array([_point(problem, *pair) for pair in zip(brackets, cells, strict=True)])
    steps = points - to_numpy(problem.given)[rows]
    # A step along one feature meets a face of a box. Any other meets an edge, which has no normal.
    normals = np.where((np.count_nonzero(steps, axis=1) == 1)[:, None], np.sign(steps), 0)
    with problem.part(problem.model.device.put(rows)) as part:
        allowed = part.perturbation.project(part.x[:, None], part.array(points)[:, None], swaps=True)
        failed = part.succeeds(allowed)
        part.offer(allowed, failed, part.array(normals)[:, None])
    return np.asarray(to_numpy(failed)[:, 0])


def _point(problem: Problem, bracket: Bracket, cells: IntArray) -> FloatArray:
    """A little inside the cells, unless that would take it out of a budget."""
    inner = bracket.row.point(cells)
    if problem.spec.budgets is None:
        return inner
    edge = bracket.row.point(cells, at_the_edge=True)
    lengths = problem.spec.perturbation.length(np.array([inner, edge]) - bracket.row.x)
    budgets = np.array(problem.spec.budgets)
    return edge if ((lengths[0] > budgets) & at_budgets(lengths[1:], budgets)).any() else inner


def _conclude(problem: Problem, brackets: list[Bracket], unseen: float) -> None:
    closed = np.array([bracket.closed for bracket in brackets])
    lower = np.array([bracket.upper if bracket.closed else bracket.lower for bracket in brackets])
    problem.prove(lower, exact=closed)
    searched = np.array([bracket.trusted for bracket in brackets])
    if problem.spec.perturbation.norm.sparse:  # there the random search makes the swaps that cells miss
        searched &= [bracket.upper <= unseen for bracket in brackets]
    problem.searched |= problem.model.device.put(searched)
    unprovable = np.flatnonzero([not bracket.trusted or bracket.lower >= unseen for bracket in brackets])
    with problem.part(problem.model.device.put(unprovable)) as part:
        part.leave_open(Open.NO_PROOF)
    if not all(bracket.trusted for bracket in brackets):
        problem.notes.add(_CONTRADICTED)
