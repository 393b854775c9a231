"""The `Problem`: a few rows, what is asked of them, and each row's bracket on its distance."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, like, namespace, to_numpy
from elbowroom._errors import ModelError
from elbowroom._models import Classifier, answers_or
from elbowroom._spec import FailureSet, Perturbation, Specification, at_budgets
from elbowroom._statistics import row_generator

_GIVEN = ("failure", "answers", "given", "x", "farthest")
_FOUND = ("lower", "exact", "upper", "point", "normal", "found_by", "searched", "misled", "queries")


@dataclass
class Problem:
    """Arrays live on the model's device, in the model's precision or float32, whichever is finer.

    Attacks work on steps shaped (rows, tries, features), and `offer` the points that succeed. Proofs work
    on the rows as `given`, and `prove` what they can.
    """

    model: Any  # a Classifier, of the kind that the method at work needs
    spec: Specification
    perturbation: Perturbation  # the specification's, on the device
    failure: FailureSet  # the outputs that count as a success of the attack
    answers: Array  # the model's, for the rows themselves
    given: Array  # float64
    x: Array
    farthest: Array  # no search goes beyond this distance, so that the model does not overflow
    lower: Array  # float64: no shorter step succeeds
    exact: Array  # whether `lower` is the distance itself
    upper: Array  # the length of the step to `point`, which succeeds
    point: Array
    normal: Array  # the boundary's at `point`, of any length; zero where there is none
    found_by: Array  # the `method` that offered `point`
    searched: Array  # whether an attack has run its course, so that weaker ones are not worth their cost
    misled: Array  # whether gradients failed their check, and no guide's held
    queries: Array
    method: int = 0  # the position of the one at work, in the driver's list
    notes: set[str] = field(default_factory=set)  # for the user; parts share them
    refusals: list[str] = field(default_factory=list)  # what the model raised on points of the search

    @staticmethod
    def of(model: Classifier, rows: FloatArray, spec: Specification) -> "Problem":
        answers = model.predict(working_rows(model, rows))
        return Problem._of(model, rows, spec, spec.criterion.failure_set(model, answers), answers)

    @staticmethod
    def _of(
        model: Classifier, rows: FloatArray, spec: Specification, failure: FailureSet, answers: Array
    ) -> "Problem":
        x = working_rows(model, rows)
        xp, perturbation = namespace(x), spec.perturbation.on(model.device, model.dtype)
        x = perturbation.project(x, x)
        size = xp.clip(perturbation.length(x), 1, None)
        return Problem(
            model,
            spec,
            perturbation,
            failure,
            answers,
            model.device.put(rows),
            x,
            farthest=size * min(1e6, float(np.finfo(model.dtype).max) ** 0.25),
            lower=xp.zeros_like(size, dtype=xp.float64),
            exact=xp.zeros_like(size, dtype=xp.bool),
            upper=xp.full_like(size, xp.inf),
            point=xp.asarray(x, copy=True),
            normal=xp.zeros_like(x),
            found_by=xp.zeros_like(size, dtype=xp.int64),
            searched=xp.zeros_like(size, dtype=xp.bool),
            misled=xp.zeros_like(size, dtype=xp.bool),
            queries=xp.zeros_like(size, dtype=xp.int64),
        )

    @property
    def xp(self) -> Any:
        return namespace(self.x)

    @property
    def rows(self) -> Array:
        return self.xp.arange(self.x.shape[0], device=self.x.device)

    @property
    def doubtful(self) -> Array:
        """(rows, budgets): the budgets that lie inside each row's bracket."""
        budgets = like(self.spec.budgets, self.lower)
        # A point on the ball's surface may measure a rounding longer in the model's precision.
        inside = self.upper[:, None] > like(budgets, self.upper) * (1 + 2 * self.xp.finfo(self.x.dtype).eps)
        return inside & at_budgets(self.lower, budgets) & ~self.exact[:, None]

    @property
    def open(self) -> Array:
        """The rows whose question is not answered yet."""
        return ~self.exact if self.spec.budgets is None else self.xp.any(self.doubtful, axis=1)

    def on_host(self) -> tuple[FloatArray, Perturbation, FailureSet]:
        """The rows as given, the perturbation and the failure set, in NumPy's float64."""
        return to_numpy(self.given), self.spec.perturbation, self.failure.on_host()

    @contextmanager
    def variant(self, spec: Specification, rows: FloatArray | None = None) -> Iterator["Problem"]:
        """A fresh problem with another specification, or from other starting rows. Its costs count here."""
        rows = to_numpy(self.given) if rows is None else rows
        other = Problem._of(self.model, rows, spec, self.failure, self.answers)
        other.method, other.notes, other.refusals = self.method, self.notes, self.refusals
        yield other
        self.queries += other.queries

    def generators(self, stream: int) -> list[np.random.Generator]:
        return [row_generator(self.spec.run.seed, row, stream) for row in to_numpy(self.x)]

    @contextmanager
    def part(self, rows: Array) -> Iterator["Problem"]:
        """Some of the rows as a problem of their own, whose findings are copied back."""
        part = self._taken(rows)
        yield part
        for name in _FOUND:
            getattr(self, name)[rows] = getattr(part, name)

    @contextmanager
    def copies(self, rows: Array) -> Iterator["Problem"]:
        """A part in which a row may stand several times. It gets its best copy's point, and all costs."""
        part = self._taken(rows)
        part.queries[...] = 0
        yield part
        numbers, put = to_numpy(rows), self.model.device.put
        self.queries += put(np.bincount(numbers, to_numpy(part.queries), len(self.x)).astype(np.int64))
        order = np.argsort(to_numpy(part.upper), kind="stable")
        nearest = put(order[np.unique(numbers[order], return_index=True)[1]])
        for name in ("upper", "point", "normal", "found_by"):
            getattr(self, name)[rows[nearest]] = getattr(part, name)[nearest]

    def _taken(self, rows: Array) -> "Problem":
        return replace(self, **{name: getattr(self, name)[rows] for name in _GIVEN + _FOUND})

    def array(self, values: Any) -> Array:
        return like(values, self.x)

    def project(self, points: Array) -> Array:
        """The nearest allowed points to (rows, tries, features) ones."""
        return self.perturbation.project(self.x[:, None], points)

    def at(self, steps: Array) -> Array:
        """The allowed points that (rows, tries, features) steps lead to."""
        return self.project(self.x[:, None] + steps)

    def allowed(self, steps: Array) -> Array:
        """The nearest allowed steps."""
        return self.at(steps) - self.x[:, None]

    def least_steps(self, w: Array, gap: Array) -> Array:
        """The shortest allowed steps s with w.s >= gap, for (rows, tries) half spaces."""
        return self.perturbation.least_step(self.x[:, None], w, gap)[0]

    def shorten(self, steps: Array, limit: Array) -> Array:
        """The steps, scaled down where they are longer than `limit`."""
        xp, length = self.xp, self.perturbation.length(steps)
        long = length > limit
        return steps * (xp.where(long, limit, 1) / xp.where(long, length, 1))[..., None]

    def labels(self, points: Array) -> Array:
        """The answers for (n, features) points, and the model's `blank` where it refuses one."""
        return self._answers(self.model.predict, points, self.model.blank)

    def scores(self, points: Array) -> Array:
        """Scores for (n, features) points, and NaN where the model refuses one."""
        return self._answers(self.model.scores, points, np.nan)

    def _answers(self, ask: Callable[[Array], Array], points: Array, blank: float) -> Array:
        def if_finite(points: Array) -> Array:
            if not self.xp.all(self.xp.isfinite(self.xp.sum(points, axis=1))):
                raise ModelError  # our own overflow, so it is no refusal to warn of
            return ask(points)

        answers, refusal = answers_or(blank, if_finite, points, self.x[0])
        self.refused(refusal)
        return answers

    def refused(self, cause: str) -> None:
        """Keep the first cause, for the warning."""
        if cause and not self.refusals:
            self.refusals.append(cause)

    def succeeds(self, points: Array) -> Array:
        """(rows, tries): the model's own verdict on each point."""
        n, tries, d = points.shape
        self.queries += tries
        labels = self.labels(self.xp.reshape(points, (-1, d)))
        return self.failure.contains(self.xp.reshape(labels, (n, tries, *labels.shape[1:])))

    def try_points(self, rows: IntArray, points: FloatArray, normals: FloatArray) -> None:
        """Ask the model about one point from the host for each of some rows, and offer those that succeed."""
        with self.part(self.model.device.put(rows)) as part:
            inside = part.perturbation.project(part.x[:, None], part.array(points)[:, None], swaps=True)
            part.offer(inside, part.succeeds(inside), part.array(normals)[:, None])

    def offer(self, points: Array, succeeded: Array, normals: Array | None = None) -> None:
        """Keep each row's nearest successful point, if it beats the one held."""
        xp, rows = self.xp, self.rows
        if not xp.any(succeeded):
            return
        lengths = xp.full_like(points[..., 0], xp.inf)
        which = xp.nonzero(succeeded)
        lengths[which] = self.perturbation.length(points[which] - self.x[which[0]])
        best = xp.argmin(lengths, axis=1)
        better = lengths[rows, best] < self.upper
        rows, best = rows[better], best[better]
        self.upper[rows], self.point[rows] = lengths[rows, best], points[rows, best]
        self.found_by[rows] = self.method
        self.normal[rows] = 0 if normals is None else normals[rows, best]

    def prove(self, lower: FloatArray, exact: Any = False) -> None:
        """Record that no shorter step succeeds, and in which rows that is the distance itself."""
        lower = np.where(exact, lower, self.spec.perturbation.least_length(np.asarray(lower, np.float64)))
        self.lower[...] = self.xp.maximum(self.lower, like(lower, self.lower))
        self.exact |= like(exact, self.exact)


def working_rows(model: Classifier, rows: FloatArray) -> Array:
    return model.device.put(rows.astype(np.promote_types(model.dtype, np.float32)))
