"""Prescott et al.'s protocol: search on some rows, count on others, and repeat."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from elbowroom._arguments import budgets, choice, number, numbers, probability, whole
from elbowroom._arrays import FloatArray, IntArray
from elbowroom._data import Bounds, BoundsLike, Column, Dataset, as_dataset, recoded
from elbowroom._data.columns import warn_of_step
from elbowroom._errors import InputError
from elbowroom._limits.concentration import stretch
from elbowroom._limits.concentration.passes import DEFAULT_MEMORY, Passes
from elbowroom._limits.concentration.regions.certificate import upper_bound
from elbowroom._limits.concentration.regions.region import Region
from elbowroom._limits.concentration.regions.scores import Score
from elbowroom._limits.concentration.result import ConcentrationEstimate
from elbowroom._limits.concentration.searches.components import leading_only
from elbowroom._limits.concentration.searches.methods import METHODS
from elbowroom._limits.concentration.searches.task import Goal, Task
from elbowroom._limits.concentration.uncertainty import label_uncertainty
from elbowroom._norm import Norm
from elbowroom._norm.pairwise import has_square_balls
from elbowroom._parallel import Run, progress
from elbowroom._spec import FeaturesLike, Rules, rules_of
from elbowroom._spec.space import stretched
from elbowroom._statistics import draws_for_quantile
from elbowroom._style import count, percent


@dataclass(frozen=True)
class _Trial:
    """One goal on one split."""

    region: Region
    risk: float
    adversarial_risk: float
    upper_bound: float
    uncertainty: float | None


@dataclass(kw_only=True)
class Experiment:
    """Checked settings, and the rows to which they apply. `held` is None when `rows` is split in half."""

    rows: Passes
    held: Passes | None
    targets: list[tuple[float, float]]
    norm: Norm
    method: str
    repeats: int
    confidence: float
    effort: float
    seed: int
    uncertainty: FloatArray | None = None  # of the rows, then of the held rows
    min_uncertainty: float | None = None
    bounds: Bounds | None = None
    rules: Rules | None = None
    gain: FloatArray | None = None  # by which the rows were stretched for the rules
    columns: tuple[Column, ...] | None = None
    notes: list[str] = field(default_factory=list)

    @staticmethod
    def of(
        x: Any,
        holdout: Any,
        risk: Any,
        budget: Any,
        norm: Any,
        method: str,
        repeats: int,
        confidence: float,
        run: Run,
        features: FeaturesLike,
        bounds: BoundsLike,
    ) -> "Experiment":
        targets = list(product([probability("risk", r) for r in numbers("risk", risk)], budgets(budget)))
        limit = run.memory or DEFAULT_MEMORY
        data, other = as_dataset(x), None if holdout is None else as_dataset(holdout)
        if other is not None and other.n_features != data.n_features:
            raise InputError(
                f"holdout has rows of shape {other.sample_shape}, but must match x's, {data.sample_shape}."
            )
        other, rules, gain = other and recoded(other, data.columns), rules_of(features, data), None
        columns = data.columns if data.coded.any() else None
        box = Bounds.of(bounds, data)
        if other is not None:
            Bounds.of(box, other)
        if rules is not None:
            gain = stretch.gain_of(rules, data, max(budget for _, budget in targets))
            data, other = stretched(data, gain), other and stretched(other, gain)
        experiment = Experiment(
            bounds=box,
            rules=rules,
            gain=gain,
            columns=columns,
            targets=targets,
            norm=Norm.of(norm),
            method=choice("method", method, METHODS),
            repeats=whole("repeats", repeats),
            confidence=probability("confidence", confidence),
            effort=run.effort,
            seed=run.seed,
            rows=Passes(data, limit, run.device, run.client),
            held=None if other is None else Passes(other, limit, run.device, run.client),
            notes=list(dict.fromkeys(data.notes + (() if other is None else other.notes))),
        )
        experiment._check_rows()
        experiment._note_assumptions()
        return experiment

    @property
    def n_search(self) -> int:
        return len(self.rows.data) - (self.n_holdout if self.held is None else 0)

    @property
    def n_holdout(self) -> int:
        return len(self.rows.data) // 2 if self.held is None else len(self.held.data)

    @property
    def _rough(self) -> bool:
        return has_square_balls(self.norm) and self.method not in ("exhaustive", "principal-component")

    @property
    def least_search(self) -> int:
        """The fewest rows that have one inside and one outside a region of every risk."""
        return max(math.ceil(1 / min(risk, 1 - risk) - 1e-9) for risk, _ in self.targets)

    def use_soft_labels(self, soft_labels: Any, min_uncertainty: float | None) -> None:
        if soft_labels is None:
            if min_uncertainty is not None:
                raise InputError("min_uncertainty needs soft_labels: each row's probabilities or votes.")
            return
        parts: list[Dataset] = [rows.data for rows in (self.rows, self.held) if rows is not None]
        known = [part.labels for part in parts if part.labels is not None]
        if 0 < len(known) < len(parts):
            raise InputError("Only one of x and holdout has labels. Pass both as Datasets with labels.")
        labels = np.concatenate(known) if known else None
        self.uncertainty = label_uncertainty(soft_labels, labels, sum(map(len, parts)))
        if min_uncertainty is not None:
            self.min_uncertainty = number("min_uncertainty", min_uncertainty)
            if not 0 <= self.min_uncertainty <= 2:
                raise InputError(f"min_uncertainty is {min_uncertainty}, but must lie between 0 and 2.")

    def run(self, n_search: int) -> tuple[ConcentrationEstimate, ...]:
        """One estimate for each target, from searches on `n_search` rows."""
        splits = []
        with progress("Splits", self.repeats) as advance:
            for repeat in range(self.repeats):
                splits.append(self._split(repeat, n_search))
                advance(1)
        found = [
            self._joined(risk, budget, trials)
            for (risk, budget), *trials in zip(self.targets, *splits, strict=True)
        ]
        return tuple(_raised(estimate, found) for estimate in found)

    def _split(self, repeat: int, n_search: int) -> list[_Trial]:
        rng = np.random.default_rng([self.seed, repeat])
        order = rng.permutation(len(self.rows.data))
        search = np.sort(order[:n_search])
        held = np.sort(order[self.n_search :]) if self.held is None else np.arange(self.n_holdout)
        task = Task(
            self.rows,
            order[:n_search],
            self.norm,
            tuple(Goal.of(*target, n_search, self.rows.magnitude) for target in self.targets),
            seed=int(rng.integers(2**31)),
            effort=self.effort,
            uncertainty=self.uncertainty if self.min_uncertainty else None,
            min_uncertainty=self.min_uncertainty or 0.0,
            bounds=stretch.bounds_of(self.bounds, self.rules, self.gain),
        )
        functions, floors = zip(*METHODS[self.method](task), strict=True)
        searched = self.rows.scores(functions, self.norm, search)
        held_scores = (self.held or self.rows).scores(functions, self.norm, held)
        trials = []
        for i, goal in enumerate(task.goals):
            threshold = self._threshold(goal, searched[i], search, floors[i])
            trials.append(self._counted(task, goal, functions[i], threshold, held_scores[i], held))
        return trials

    def _counted(
        self, task: Task, goal: Goal, function: Score, level: float, scores: FloatArray, held: IntArray
    ) -> _Trial:
        inside, (cut, threshold) = scores <= level, task.region(function, level)
        region = Region(
            function=cut,
            threshold=threshold,
            norm=self.norm.p,
            sample_shape=self.rows.data.sample_shape,
            gain=self.gain,
            columns=self.columns,
        )
        reached = partial(task.reached, self.held or self.rows, held, function, scores, budget=goal.budget)
        # The splits share the error, so that the least of their bounds holds at the stated confidence.
        confidence = 1 - (1 - self.confidence) / self.repeats
        uncertainty = None
        if self.uncertainty is not None:
            first = 0 if self.held is None else len(self.rows.data)
            uncertainty = float(self.uncertainty[first + held[inside]].mean()) if inside.any() else math.nan
        return _Trial(
            region,
            float(inside.mean()),
            reached(level) / len(scores),
            upper_bound(scores, goal.target, goal.reach, confidence, lambda edge: reached(edge + goal.slack)),
            uncertainty,
        )

    def _joined(self, risk: float, budget: float, trials: list[_Trial]) -> ConcentrationEstimate:
        risks, adversarial = np.array([(trial.risk, trial.adversarial_risk) for trial in trials]).T
        uncertainties = [trial.uncertainty for trial in trials if trial.uncertainty is not None]
        return ConcentrationEstimate(
            target_risk=risk,
            budget=budget,
            risk=float(risks.mean()),
            adversarial_risk=float(adversarial.mean()),
            risk_sd=float(risks.std(ddof=1)) if len(trials) > 1 else None,
            adversarial_risk_sd=float(adversarial.std(ddof=1)) if len(trials) > 1 else None,
            upper_bound=min(trial.upper_bound for trial in trials),
            uncertainty=float(np.mean(uncertainties)) if uncertainties else None,
            region=trials[0].region,
        )

    def _threshold(self, goal: Goal, scores: FloatArray, search: IntArray, floor: float) -> float:
        """One that holds the risk of the search rows, raised towards `floor` if their uncertainty allows."""
        least = goal.threshold(scores)
        most = max(least, floor + goal.slack)
        if self.uncertainty is None or not self.min_uncertainty:
            return most
        order = np.argsort(scores)
        ranked = scores[order]
        edges = ranked + goal.slack
        levels = np.r_[least, edges[(least < edges) & (edges < most)], most]
        counts = np.searchsorted(ranked, levels, "right")
        means = np.cumsum(self.uncertainty[search[order]])[counts - 1] / counts
        if not (enough := means >= self.min_uncertainty - 1e-9).any():
            raise InputError(
                f"min_uncertainty is {self.min_uncertainty:g}, but the {self.method} search reached only "
                f"{means.max():.3g} (the mean of all rows is {self.uncertainty.mean():.3g}). Lower it or the "
                "risk, or try another method."
            )
        return float(levels[enough][-1])

    def _check_rows(self) -> None:
        needed, risk = max((draws_for_quantile(risk, self.confidence), risk) for risk, _ in self.targets)
        if self.n_holdout >= needed and self.n_search >= self.least_search:
            return
        asked = f"a risk of {risk:g} at {percent(self.confidence, 0)} confidence needs at least"
        remedy = "Give more rows, or a risk nearer to 0.5."
        if self.held is None:
            total = 2 * max(needed, self.least_search)
            raise InputError(
                f"{self.rows.data.name} has {count(len(self.rows.data), 'row')}, but {asked} {total:,} rows, "
                f"half of them to hold out. {remedy}"
            )
        raise InputError(
            f"There are {self.n_search:,} search and {self.n_holdout:,} held-out rows, but {asked} "
            f"{self.least_search:,} and {needed:,} rows. {remedy}"
        )

    def _note_assumptions(self) -> None:
        rows = self.rows
        sizes = [budget for _, budget in self.targets]
        self.notes += warn_of_step(rows.data, sizes) if self.rules is None else [stretch.NOTE]
        if (leading := leading_only(rows, self._rough)) and self.method not in ("rectangles", "balls"):
            self.notes.append(
                f"The covariance of {rows.width:,} features was not formed: randomized estimates of the "
                f"leading {count(leading, 'principal component')} stood in for the full set."
            )
        if self.held is not None and self.repeats > 1:
            self.notes.append(
                "Every repeat used the same holdout, so the spread shows only the search's own."
            )


def _raised(estimate: ConcentrationEstimate, found: list[ConcentrationEstimate]) -> ConcentrationEstimate:
    """The estimate, with a bound no lower than that of any smaller budget.

    Raising a bound keeps its confidence. Lowering the smaller budget's would choose by luck, and lose some.
    """
    smaller = (e for e in found if e.target_risk == estimate.target_risk and e.budget <= estimate.budget)
    return replace(estimate, upper_bound=max(e.upper_bound for e in smaller))
