"""Prescott et al.'s protocol: search on some rows, count on others, and repeat."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from elbowroom._arguments import Numbers, choice, number, numbers, probability, whole
from elbowroom._arrays import FloatArray, IntArray
from elbowroom._data import Bounds, Dataset, as_dataset
from elbowroom._errors import InputError, option
from elbowroom._limits.concentration.certificate import HeldOutScores
from elbowroom._limits.concentration.passes import DEFAULT_MEMORY, Passes
from elbowroom._limits.concentration.regions.region import Region
from elbowroom._limits.concentration.result import ConcentrationEstimate
from elbowroom._limits.concentration.rows import STRETCHED, Split, Splitter, gain_of, stretched_bounds
from elbowroom._limits.concentration.searches.components import leading_only
from elbowroom._limits.concentration.searches.methods import METHODS
from elbowroom._limits.concentration.searches.task import Found, Goal, Task
from elbowroom._limits.concentration.uncertainty import label_uncertainty
from elbowroom._limits.rows import in_units_of, only_columns
from elbowroom._norm.pairwise import has_square_balls
from elbowroom._parallel import progress
from elbowroom._spec import Specification
from elbowroom._spec.space import stretched
from elbowroom._style import count


@dataclass(frozen=True)
class _Trial:
    """One goal on one split."""

    region: Region
    risk: float
    adversarial_risk: float
    upper_bound: float
    uncertainty: float | None


class Experiment:
    """Checked settings, and the rows to which they apply. `held` is None when the data is split in half."""

    def __init__(
        self, data: Dataset, spec: Specification, holdout: Any, risk: Numbers, method: str, repeats: int
    ) -> None:
        assert spec.budgets is not None
        self.spec = spec
        self.risks = [probability("risk", each) for each in numbers("risk", risk)]
        self.pairs = list(product(self.risks, spec.budgets))  # of a target risk and a budget
        self.method = choice("method", method, METHODS)
        self.repeats = whole("repeats", repeats)
        self.norm = spec.perturbation.norm
        self.columns = data.columns if data.coded.any() else None
        self.uncertainty: FloatArray | None = None  # of the rows, then of the held rows
        self.min_uncertainty: float | None = None
        other = None
        if holdout is not None:
            other = in_units_of(data, as_dataset(only_columns(holdout, data.feature_names)))
            Bounds.of(spec.perturbation.bounds, other)
        self.splitter = Splitter.of(data, other, self.risks, spec.confidence)
        rules = spec.perturbation.rules
        self.gain = None if rules is None else gain_of(rules, data, max(spec.budgets))
        self.passes = self._passes(data)
        self.held = None if other is None else self._passes(other)

    def _passes(self, data: Dataset) -> Passes:
        run = self.spec.run
        if self.gain is not None:
            data = stretched(data, self.gain)
        return Passes(data, run.memory or DEFAULT_MEMORY, run.device, run.client)

    def use_soft_labels(self, soft_labels: Any, min_uncertainty: float | None) -> None:
        if soft_labels is None:
            if min_uncertainty is not None:
                raise InputError(
                    f"{option('min_uncertainty')} needs {option('soft_labels')}: each row's probabilities "
                    "or votes."
                )
            return
        parts = [passes.data for passes in (self.passes, self.held) if passes is not None]
        known = [part.labels for part in parts if part.labels is not None]
        if 0 < len(known) < len(parts):
            raise InputError("Only one of x and holdout has labels. Pass both as Datasets with labels.")
        labels = np.concatenate(known) if known else None
        self.uncertainty = label_uncertainty(soft_labels, labels, sum(map(len, parts)))
        if min_uncertainty is not None:
            self.min_uncertainty = number("min_uncertainty", min_uncertainty)
            if not 0 <= self.min_uncertainty <= 2:
                raise InputError(
                    f"{option('min_uncertainty')} is {min_uncertainty}, but must lie between 0 and 2."
                )

    def split(self, repeat: int) -> tuple[Split, int]:
        """The rows of one repeat, and the seed of its search."""
        rng = np.random.default_rng([self.spec.run.seed, repeat])
        return self.splitter.split(rng), int(rng.integers(2**31))

    def run(self, n_search: int | None = None) -> tuple[ConcentrationEstimate, ...]:
        """One estimate for each pair, from searches on `n_search` rows, or on all."""
        splits = []
        with progress("Splits", self.repeats) as advance:
            for repeat in range(self.repeats):
                split, seed = self.split(repeat)
                splits.append(self._trials(replace(split, search=split.search[:n_search]), seed))
                advance(1)
        found = [
            _joined(risk, budget, trials) for (risk, budget), *trials in zip(self.pairs, *splits, strict=True)
        ]
        return tuple(_raised(estimate, found) for estimate in found)

    def _trials(self, split: Split, seed: int) -> list[_Trial]:
        perturbation = self.spec.perturbation
        n_distinct = 1 + int(np.count_nonzero(np.diff(self.splitter.clusters()[split.search])))
        task = Task(
            self.passes,
            split.search,
            self.norm,
            tuple(Goal.of(*pair, n_distinct, self.passes.magnitude) for pair in self.pairs),
            seed=seed,
            effort=self.spec.run.effort,
            uncertainty=self.uncertainty if self.min_uncertainty else None,
            min_uncertainty=self.min_uncertainty or 0.0,
            bounds=stretched_bounds(perturbation.bounds, perturbation.rules, self.gain),
        )
        found = METHODS[self.method](task)
        functions = [each.function for each in found]
        search = np.sort(split.search)
        searched = self.passes.scores(functions, self.norm, search)
        held = (self.held or self.passes).scores(functions, self.norm, split.held)
        trials = []
        for i, goal in enumerate(task.goals):
            level = self._threshold(goal, searched[i], search, found[i].min_threshold)
            trials.append(self._counted(task, goal, found[i], level, held[i], split))
        return trials

    def _counted(
        self, task: Task, goal: Goal, found: Found, level: float, scores: FloatArray, split: Split
    ) -> _Trial:
        """The region {score <= level} on the held-out rows, which have these `scores`."""
        function, threshold = task.region(found.function, level)
        region = Region(
            function=function,
            threshold=threshold,
            norm=self.norm.p,
            sample_shape=self.passes.data.sample_shape,
            gain=self.gain,
            columns=self.columns,
        )
        passes = self.passes if self.held is None else self.held
        inside = scores <= level
        in_expansion = partial(
            task.in_expansion, passes, split.held, found.function, scores, budget=goal.budget
        )
        held_out = HeldOutScores(scores, split.clusters, split.largest)
        # The splits share the error, so that the least of their bounds holds at the stated confidence.
        confidence = 1 - (1 - self.spec.confidence) / self.repeats
        bound = 1.0
        if self.splitter.apart:
            bound = held_out.upper_bound(goal.target_risk, confidence, lambda t: in_expansion(t + goal.slack))
        mean_uncertainty = None
        if self.uncertainty is not None:
            first = 0 if self.held is None else len(self.passes.data)
            values = self.uncertainty[first + split.held]
            mean_uncertainty = float(values[inside].mean()) if inside.any() else math.nan
            if task.min_uncertainty > 0:
                shown = held_out.shows_uncertainty(values, task.min_uncertainty, goal.target_risk, confidence)
                bound = bound if shown and self.splitter.apart else math.nan
        return _Trial(
            region, float(inside.mean()), float(in_expansion(level).mean()), bound, mean_uncertainty
        )

    def _threshold(self, goal: Goal, scores: FloatArray, search: IntArray, min_threshold: float) -> float:
        """One that holds the risk of the search rows, raised to `min_threshold` if uncertainty allows."""
        least = goal.threshold(scores)
        most = max(least, min_threshold + goal.slack)
        if not self.min_uncertainty:
            return most
        return self._uncertain_threshold(goal, scores, search, least, most)

    def _uncertain_threshold(
        self, goal: Goal, scores: FloatArray, search: IntArray, least: float, most: float
    ) -> float:
        """The highest from `least` to `most` at which the search rows inside are uncertain enough."""
        assert self.uncertainty is not None and self.min_uncertainty is not None
        order = np.argsort(scores)
        ranked = scores[order]
        edges = ranked + goal.slack
        levels = np.r_[least, edges[(least < edges) & (edges < most)], most]
        counts = np.searchsorted(ranked, levels, "right")
        means = np.cumsum(self.uncertainty[search[order]])[counts - 1] / counts
        enough = means >= self.min_uncertainty - 1e-9
        if not enough.any():
            raise InputError(
                f"{option('min_uncertainty')} is {self.min_uncertainty:g}, but the {self.method} search "
                f"reached only {means.max():.3g} (the mean of all rows is {self.uncertainty.mean():.3g}). "
                "Lower it or the risk, or try another method."
            )
        return float(levels[enough][-1])

    def notes(self) -> tuple[str, ...]:
        notes = list(self.passes.data.notes)
        if self.held is not None:
            notes += self.held.data.notes
        notes += [*self.spec.notes, *self.splitter.notes()]
        if self.gain is not None:
            notes.append(STRETCHED)
        rough = has_square_balls(self.norm) and self.method not in ("exhaustive", "principal-component")
        leading = leading_only(self.passes, rough)
        if leading is not None and self.method not in ("rectangles", "balls"):
            notes.append(
                f"The covariance of {self.passes.width:,} features was not formed: randomized estimates of "
                f"the leading {count(leading, 'principal component')} stood in for the full set."
            )
        if self.held is not None and self.repeats > 1:
            notes.append("Every repeat used the same holdout, so the spread shows only the search's own.")
        return tuple(dict.fromkeys(notes))


def _joined(risk: float, budget: float, trials: list[_Trial]) -> ConcentrationEstimate:
    risks, adversarial = np.array([(trial.risk, trial.adversarial_risk) for trial in trials]).T
    uncertainties = [trial.uncertainty for trial in trials if trial.uncertainty is not None]
    return ConcentrationEstimate(
        target_risk=risk,
        budget=budget,
        risk=float(risks.mean()),
        adversarial_risk=float(adversarial.mean()),
        risk_sd=float(risks.std(ddof=1)) if len(trials) > 1 else None,
        adversarial_risk_sd=float(adversarial.std(ddof=1)) if len(trials) > 1 else None,
        upper_bound=float(np.fmin.reduce([trial.upper_bound for trial in trials])),
        uncertainty=float(np.mean(uncertainties)) if uncertainties else None,
        region=trials[0].region,
    )


def _raised(estimate: ConcentrationEstimate, found: list[ConcentrationEstimate]) -> ConcentrationEstimate:
    """The estimate, with a bound no lower than that of any smaller budget.

    Raising a bound keeps its confidence. Lowering the smaller budget's would choose by luck, and lose some.
    """
    if math.isnan(estimate.upper_bound):
        return estimate
    smaller = [e for e in found if e.target_risk == estimate.target_risk and e.budget <= estimate.budget]
    return replace(estimate, upper_bound=float(np.nanmax([e.upper_bound for e in smaller])))
