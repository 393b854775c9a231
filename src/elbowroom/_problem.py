"""The `Problem`: a few rows, what is asked of them, and each row's bracket on its distance.

It is built in three layers. A `Neighbourhood` knows the points that are allowed around each row. A `Bracket`
adds what has been found and proved, and a `Problem` adds the model that is asked. Arrays live on the model's
device, in the model's precision or float32, whichever is finer. Steps and points are (rows, tries, features).
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum, StrEnum
from typing import Any

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, like, namespace, to_numpy
from elbowroom._errors import ModelError
from elbowroom._models import Classifier, answers_or
from elbowroom._spec import FailureSet, Perturbation, Specification, at_budgets
from elbowroom._statistics import row_generator

# What `Problem.part` does with a field that has an entry for each row: it takes both kinds, and gives the
# findings back.
_GIVEN, _FOUND = {"per row": "given"}, {"per row": "found"}

_OUTAGE = 2.0  # seconds for which a model may be down, before its rows count as failed


class Open(StrEnum):
    """Why a proof has left a row's question open. Results give these words as `why_open`."""

    EFFORT = "effort"
    TIME = "time limit"
    MEMORY = "memory"
    ROUNDING = "rounding"
    WHOLE_STEPS = "whole steps"
    NO_PROOF = "no proof"

    @staticmethod
    def out_of_work(spec: Specification) -> "Open":
        return Open.EFFORT if spec.time_limit is None else Open.TIME


class Stream(IntEnum):
    """Independent streams of random numbers. A name with room after it stands for several, which count up."""

    STARTS = 1
    PROBES = 2
    PROBE_OFFSETS = 3
    COORDINATES = 4
    SPARSE_GRADIENT = 7
    SPARSE_RANDOM = 8
    TILES = 9
    ROUNDS = 10
    CHECKS = 30
    SURROGATE = 40


@dataclass(kw_only=True)
class Neighbourhood:
    """Some rows, and the points that are allowed around them."""

    spec: Specification
    perturbation: Perturbation  # the specification's, on the device
    given: Array = field(metadata=_GIVEN)  # the rows in float64, for proofs
    x: Array = field(metadata=_GIVEN)  # the rows in the working precision, for attacks
    farthest: Array = field(metadata=_GIVEN)  # no search goes beyond, so that the model does not overflow

    @property
    def xp(self) -> Any:
        return namespace(self.x)

    @property
    def rows(self) -> Array:
        return self.xp.arange(self.x.shape[0], device=self.x.device)

    def array(self, values: Any) -> Array:
        return like(values, self.x)

    def generators(self, stream: int) -> list[np.random.Generator]:
        """One for each row, which depends on its values and not on its position."""
        return [row_generator(self.spec.run.seed, row, stream) for row in to_numpy(self.x)]

    def project(self, points: Array) -> Array:
        """The nearest allowed points."""
        return self.perturbation.project(self.x[:, None], points)

    def at(self, steps: Array) -> Array:
        """The allowed points that the steps lead to."""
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


@dataclass(kw_only=True)
class Bracket(Neighbourhood):
    """Each row's distance lies from `lower`, which proofs `prove`, to `upper`, which attacks `offer`."""

    lower: Array = field(metadata=_FOUND)  # float64: no shorter step succeeds
    exact: Array = field(metadata=_FOUND)  # whether `lower` is the distance itself
    upper: Array = field(metadata=_FOUND)  # the length of the step to `point`, which succeeds
    point: Array = field(metadata=_FOUND)
    normal: Array = field(metadata=_FOUND)  # the boundary's at `point`, of any length; zero if there is none
    found_by: Array = field(metadata=_FOUND)  # the `method` that offered `point`
    why_open: Array = field(metadata=_FOUND)  # a position in `Open`, which counts only if the row stays open
    method: int = 0  # the position of the one at work, in the driver's list

    @property
    def doubtful(self) -> Array:
        """(rows, budgets): the budgets that lie inside each row's bracket."""
        budgets = like(self.spec.budgets, self.lower)
        # A point on the ball's surface may measure a rounding longer in the model's precision.
        inside = self.upper[:, None] > like(budgets, self.upper) * (1 + 2 * self.xp.finfo(self.x.dtype).eps)
        return inside & at_budgets(self.lower, budgets) & ~self.exact[:, None]

    @property
    def largest_doubt(self) -> Array:
        """The largest of those budgets, and 0 for a row that has none."""
        return self.xp.max(self.xp.where(self.doubtful, self.array(self.spec.budgets), 0), axis=1)

    @property
    def open(self) -> Array:
        """The rows whose question is not answered yet."""
        return ~self.exact if self.spec.budgets is None else self.xp.any(self.doubtful, axis=1)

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
        self.upper[rows] = lengths[rows, best]
        self.point[rows] = points[rows, best]
        self.normal[rows] = 0 if normals is None else normals[rows, best]
        self.found_by[rows] = self.method

    def leave_open(self, reason: Open) -> None:
        """Say what has stopped a proof, if it is not that its work is spent."""
        self.why_open[...] = [*Open].index(reason)

    def prove(self, lower: FloatArray, exact: Any = False) -> None:
        """Record that no shorter step succeeds, and in which rows that is the distance itself."""
        lower = np.where(exact, lower, self.spec.perturbation.least_length(np.asarray(lower, np.float64)))
        self.lower[...] = self.xp.maximum(self.lower, like(lower, self.lower))
        self.exact |= like(exact, self.exact)


@dataclass(kw_only=True)
class Problem(Bracket):
    """The rows before a model. A point succeeds if the model's answer is a `failure`, or if it has none."""

    model: Any  # a Classifier, of the kind that the method at work needs
    answers: Array = field(metadata=_GIVEN)  # the model's, for the rows themselves
    failure: FailureSet = field(metadata=_GIVEN)
    queries: Array = field(metadata=_FOUND)
    searched: Array = field(metadata=_FOUND)  # whether an attack that is adequate for the row ran its course
    misled: Array = field(metadata=_FOUND)  # whether gradients failed their check, and no surrogate's held
    notes: set[str] = field(default_factory=set)  # for the user; parts share them
    refusals: list[str] = field(default_factory=list)  # what the model first raised on a point of the search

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
            spec=spec,
            perturbation=perturbation,
            given=model.device.put(rows),
            x=x,
            farthest=size * min(1e6, float(np.finfo(model.dtype).max) ** 0.25),
            lower=xp.zeros_like(size, dtype=xp.float64),
            exact=xp.zeros_like(size, dtype=xp.bool),
            upper=xp.full_like(size, xp.inf),
            point=xp.asarray(x, copy=True),
            normal=xp.zeros_like(x),
            why_open=xp.full_like(size, [*Open].index(Open.out_of_work(spec)), dtype=xp.int64),
            found_by=xp.zeros_like(size, dtype=xp.int64),
            model=model,
            answers=answers,
            failure=failure,
            queries=xp.zeros_like(size, dtype=xp.int64),
            searched=xp.zeros_like(size, dtype=xp.bool),
            misled=xp.zeros_like(size, dtype=xp.bool),
        )

    def on_host(self) -> tuple[FloatArray, Perturbation, FailureSet]:
        """The rows as given, the perturbation and the failure set, in NumPy's float64."""
        return to_numpy(self.given), self.spec.perturbation, self.failure.on_host()

    @contextmanager
    def part(self, rows: Array) -> Iterator["Problem"]:
        """Some of the rows as a problem of their own, whose findings are copied back."""
        part = replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self) if f.metadata})
        yield part
        for found in fields(self):
            if found.metadata == _FOUND:
                getattr(self, found.name)[rows] = getattr(part, found.name)

    @contextmanager
    def variant(self, spec: Specification, rows: FloatArray | None = None) -> Iterator["Problem"]:
        """A fresh problem with another specification, or from other starting rows. Its costs count here."""
        rows = to_numpy(self.given) if rows is None else rows
        other = Problem._of(self.model, rows, spec, self.failure, self.answers)
        other = replace(other, method=self.method, notes=self.notes, refusals=self.refusals)
        yield other
        self.queries += other.queries

    def labels(self, points: Array) -> Array:
        """The answers for (n, features) points, and the model's `blank` where it refuses one."""
        return self._ask(self.model.predict, points, self.model.blank)

    def scores(self, points: Array) -> Array:
        """Scores for (n, features) points, and NaN where the model refuses one."""
        return self._ask(self.model.scores, points, np.nan)

    def _ask(self, ask: Callable[[Array], Array], points: Array, blank: float) -> Array:
        def if_finite(points: Array) -> Array:
            if not self.xp.all(self.xp.isfinite(self.xp.sum(points, axis=1))):
                raise ModelError  # our own overflow: it has no cause to warn of, and no length to offer
            return ask(points)

        answers, refusal = answers_or(blank, if_finite, points, self.x[0], _OUTAGE)
        if refusal and not self.refusals:
            self.refusals.append(refusal)
        return answers

    def is_failure(self, answers: Array, failure: FailureSet | None = None) -> Array:
        """(rows, tries): which answers are in the rows' failure set, or in another; or count as refused."""
        failure = self.failure if failure is None else failure
        return failure.contains(answers) | self.is_refusal(answers)

    def is_refusal(self, answers: Array) -> Array:
        """(rows, tries): which answers are blank, if the criterion counts that as a failure."""
        xp = namespace(answers)
        blank = answers < 0 if answers.ndim == 2 else xp.isnan(answers[..., 0])
        return blank & self.spec.criterion.includes_refusal

    def succeeds(self, points: Array) -> Array:
        """(rows, tries): the model's own verdict on each point."""
        return self.is_failure(self._answers_at(points))

    def refuses(self, points: Array) -> Array:
        """(rows, tries): the points that succeed because the model has no answer there."""
        return self.is_refusal(self._answers_at(points))

    def _answers_at(self, points: Array) -> Array:
        n_rows, n_tries, d = points.shape
        self.queries += n_tries
        answers = self.labels(self.xp.reshape(points, (-1, d)))
        return self.xp.reshape(answers, (n_rows, n_tries, *answers.shape[1:]))

    def try_points(self, rows: IntArray, points: FloatArray, normals: FloatArray) -> None:
        """Ask the model about one point from the host for each of some rows, and offer those that succeed."""
        with self.part(self.model.device.put(rows)) as part:
            inside = part.perturbation.project(part.x[:, None], part.array(points)[:, None], swaps=True)
            part.offer(inside, part.succeeds(inside), part.array(normals)[:, None])


def working_rows(model: Classifier, rows: FloatArray) -> Array:
    return model.device.put(rows.astype(np.promote_types(model.dtype, np.float32)))
