"""The radii at which a row's proof is attempted: its budgets, or ever greater ones for its distance."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from elbowroom._arrays import Device, FloatArray, to_numpy
from elbowroom._data import EMPTY
from elbowroom._errors import InputError, option
from elbowroom._models import Network, Unreadable
from elbowroom._problem import Open, Problem
from elbowroom._spec.input_region import InputRegion
from elbowroom._verify.network.next_radius import RadiusChooser
from elbowroom._verify.network.reduction import TensorNetwork
from elbowroom._verify.network.settings import INPUT_SPLITTING, RADII
from elbowroom._verify.network.verifier import Verifier
from elbowroom._verify.network.work import OutOfMemory, OutOfWork, Work

_BEYOND = 1 + 1e-9  # a budget is proved by a radius above it
_INSIDE = 1 - 1e-4  # of a step to the ball's surface: it stays inside once the model rounds it
_NEGLIGIBLE = 1e-9  # a radius this share of the distance is lost in rounding


def prove_rows(problem: Problem, network: Network, memory: int) -> None:
    spec, device = problem.spec, problem.model.device
    is_timed = spec.time_limit is not None
    limit = spec.time_limit or spec.run.effort * (1 + network.n_weights / RADII.weights_a_second)
    tensors = _as_tensors(network, device, spec.real_valued)
    shortfall = tensors.first_bound_work / device.batch_scale**2 / limit
    if shortfall > 1:
        name = option("time_limit" if is_timed else "effort")
        raise Unreadable(f"a network this large needs at least {math.ceil(shortfall):,} times the {name}")
    for row, x in enumerate(to_numpy(problem.given)):
        with problem.part(problem.rows[row : row + 1]) as one:
            if (x == EMPTY).any():
                one.leave_open(Open.NO_PROOF)
                one.notes.add("Nothing is proved for rows with empty cells.")
                continue
            proof = RowProof(one, tensors, Work(limit, is_timed, memory, device.batch_scale))
            try:
                if spec.budgets is None:
                    proof.widen()
                else:
                    proof.at_budgets()
            except OutOfWork:
                one.leave_open(Open.out_of_work(spec))


@lru_cache(maxsize=1)
def _as_tensors(network: Network, device: Device, real_valued: bool) -> TensorNetwork:
    return TensorNetwork.of(replace(network, roundoff=0) if real_valued else network, device)


class RowProof:
    """Works on a problem of one row until its question is answered, or its work is spent."""

    def __init__(self, problem: Problem, network: TensorNetwork, work: Work) -> None:
        self._problem, self._network, self._work = problem, network, work
        rows, self._perturbation, self._failure = problem.on_host()
        self._x = rows[0]
        self._total = work.limit
        # Bounds are looser, beside the attack's distance, the more features can share the ball's length.
        looser = len(self._x) ** (-RADII.looser / self._perturbation.norm.p)
        self._radii = RadiusChooser(RADII.first * looser * self._scale, ceiling=float(problem.farthest[0]))

    @property
    def _lower(self) -> float:
        return float(self._problem.lower[0])

    @property
    def _upper(self) -> float:
        return float(self._problem.upper[0])

    @property
    def _scale(self) -> float:
        return self._upper if self._upper < math.inf else max(1, float(self._perturbation.length(self._x)))

    def at_budgets(self) -> None:
        """The least first, since one that cannot be proved makes the rest hopeless."""
        budgets = np.array(self._problem.spec.budgets)
        while (doubtful := to_numpy(self._problem.doubtful)[0]).any():
            radius = budgets[doubtful].min() * _BEYOND
            verifier = self._verifier(radius)
            if verifier is None or not self._settle(verifier, radius, share=1):
                return

    def widen(self) -> None:
        """Prove ever greater radii, until the bracket closes or the work is spent."""
        radii, work = self._radii, self._work
        while self._lower * _BEYOND < min(self._upper, radii.ceiling) * (1 - RADII.closed):
            is_closing = self._may_close_at_once()
            if is_closing:
                radius = self._upper * (1 - RADII.closed)
            else:
                radius = radii.choose(self._lower, self._upper, self._total - work.used)
            if radius < _NEGLIGIBLE * self._scale:
                self._problem.leave_open(Open.ROUNDING)
                return
            began = work.used
            verifier = self._verifier(radius)
            if verifier is None:
                radii.saw_no_bounds(radius)
                continue
            radii.saw_first_bounds(radius, verifier.at_row, verifier.face_bounds, work.used - began)
            if is_closing or radii.is_in_reach(radius, self._lower):
                began, lower = work.used, self._lower
                if self._settle(verifier, radius, radii.share):
                    radii.saw_proof(radius, lower, work.used - began)

    def _may_close_at_once(self) -> bool:
        """The attack's distance is often the true one, and a small network can be proved right up to it."""
        is_small = self._network.n_units <= RADII.few_units or len(self._x) <= INPUT_SPLITTING.most_features
        can_wait = self._lower > 0 or self._work.used < RADII.first_share * self._total
        return is_small and can_wait and self._upper < self._radii.ceiling

    def _verifier(self, radius: float) -> Verifier | None:
        region = InputRegion.of(self._perturbation, self._x, radius)
        try:
            with torch.inference_mode():
                return Verifier(self._network, self._x, region, self._failure, self._work)
        except OutOfMemory:
            self._give_up(radius, Open.MEMORY)
        except OverflowError:
            self._give_up(radius, Open.ROUNDING)
        return None

    def _settle(self, verifier: Verifier, radius: float, share: float) -> bool:
        """Whether the radius is proved, with this share of the work that is left."""
        used = self._work.used
        self._work.limit = min(
            self._total, used + max(share * (self._total - used), RADII.last * self._total)
        )
        try:
            is_proved = self._search(verifier, radius)
        except OutOfWork:
            return self._give_up(radius, Open.out_of_work(self._problem.spec))
        except OutOfMemory:
            return self._give_up(radius, Open.MEMORY)
        finally:
            self._work.limit = self._total
        if not is_proved:
            return False
        return self._prove(verifier, radius)

    def _search(self, verifier: Verifier, radius: float) -> bool:
        """Whether the verifier ends without a counterexample. The model has the last word on each."""
        search = verifier.counterexamples(shortest=self._problem.spec.budgets is None)
        for n_denied in range(RADII.patience):
            try:
                with torch.inference_mode():
                    steps = next(search, None)
            except OutOfWork:
                if n_denied == 0:
                    raise
                break  # what the model has denied would stand in the way of any amount of work
            if steps is None:
                return True
            self._offer(steps)
            if self._problem.spec.budgets is None:
                has_failed = self._upper <= radius * (1 + RADII.closed / 2)
            else:
                has_failed = not to_numpy(self._problem.open)[0]
            if has_failed:
                return False
        return self._give_up(radius, Open.WHOLE_STEPS if self._perturbation.discrete else Open.ROUNDING)

    def _give_up(self, radius: float, reason: Open) -> bool:
        self._radii.ceiling = min(self._radii.ceiling, radius)
        self._problem.leave_open(reason)
        return False

    def _prove(self, verifier: Verifier, radius: float) -> bool:
        """A proof is about the layers that were read, so the model itself is asked at the hardest steps."""
        problem = self._problem
        self._offer(verifier.hardest_steps)
        if self._upper >= radius:
            is_whole = InputRegion.longest_step(self._perturbation, self._x) < radius
            problem.prove(np.array([math.inf if is_whole else radius]), exact=np.array([is_whole]))
            return True
        if problem.spec.real_valued:  # the model's own rounding has made a counterexample
            return False
        # Every other proof rests on the same reading, so none of them may stand.
        raise InputError(
            f"The layers of {problem.model.name} prove a distance of {radius:g}, but its own answer fails at "
            f"{self._upper:g}, so it decides by more than its layers. Leave out {option('certify', True)}."
        )

    def _offer(self, steps: FloatArray) -> None:
        """Ask the model about some steps. For a distance, also find how soon the best of them fails."""
        steps = steps[: RADII.n_asked]
        if self._problem.spec.budgets is not None:
            self._ask(np.concatenate([steps, steps * _INSIDE]))
            return
        succeeded = self._ask(steps)
        step = steps[succeeded.argmax()]
        low, high = 0.0, 1 + 2 * RADII.closed
        for _ in range(3):
            shares, spacing = np.linspace(high, low, 32, endpoint=False, retstep=True)
            succeeded = self._ask(shares[:, None] * step)
            if not succeeded.any():
                return
            high = shares[succeeded].min()
            low = high + spacing

    def _ask(self, steps: FloatArray) -> np.ndarray:
        problem = self._problem
        points = problem.array(self._x + steps)[None]
        points = problem.perturbation.project(problem.x[:, None], points, swaps=True)
        succeeded = problem.succeeds(points)
        problem.offer(points, succeeded)
        return to_numpy(succeeded)[0]
