"""One row's question at one radius: can any step in the region lead to outputs in the failure set?

That set is a union of polytopes {f : C f >= d}. The outputs f are outside a polytope where they fall short of
one of its faces, that is, where some entry of d - C f is positive. So each polytope is refuted by a lower
bound above 0 on a weighted mean of those entries, which is called its margin. Here a margin is positive where
the row is safe, which is the opposite of the margin that the attacks climb.
"""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
import torch

from elbowroom._arrays import Array, FloatArray, to_numpy
from elbowroom._models.graph.activations import Identity
from elbowroom._spec import FailureSet
from elbowroom._spec.input_region import InputRegion
from elbowroom._verify.network.ascent import Constraints, Duals, ascend
from elbowroom._verify.network.branch import UnitSplitting
from elbowroom._verify.network.coupling import coupled, may_couple
from elbowroom._verify.network.crown import Affine, Relaxation
from elbowroom._verify.network.input_splitting import InputSplitting, has_few_features
from elbowroom._verify.network.pieces import shortened
from elbowroom._verify.network.reduction import TensorNetwork, reduce
from elbowroom._verify.network.settings import BRANCHING, SWEEP
from elbowroom._verify.network.sweep import Sweep, sweep_work
from elbowroom._verify.network.work import Work

_NO_LIMIT = 1e30  # finite, so that a multiplier of 0 cancels it


class Verifier:
    """Making one bounds every face once. `counterexamples` then works on the polytopes that are left.

    Attributes:
        at_row: (polytopes, faces) d - C f at the row itself.
        face_bounds: Lower bounds on the same over the region. A polytope with one above 0 is out of reach.
        hardest_steps: From the row, about where the bounds of the nearest faces are least.
    """

    def __init__(
        self, network: TensorNetwork, x: FloatArray, region: InputRegion, failure: FailureSet, work: Work
    ) -> None:
        self._work = work
        self._unit = region.unit
        net, outputs = reduce(network, x, region, work)
        self._net = net
        self._faces, self._shape = _shortfalls(outputs, failure, network.own_rounding)
        at_row = self._with_faces(self._faces).forward(torch.zeros_like(net.region.unit)[None])
        self.at_row = to_numpy(at_row[0, net.n_units :]).reshape(self._shape)
        self._slopes = net.first_slopes(net.lines(net.low, net.high)).expand(1, len(self._faces), -1)
        self._bound_faces(n_steps=0)
        if self._gap > 0 and may_couple(net, work):
            self._net = coupled(net, work)
            self._bound_faces(n_steps=0)
        if net.blocks and self._gap > 0:
            self._bound_faces(BRANCHING.first_steps)

    def counterexamples(self, shortest: bool) -> Iterator[FloatArray]:
        """Steps from the row that seem to fail, a few at a time. If it ends, it is proved that none does.

        The polytopes take turns, so that a hard proof does not hide a counterexample in another.
        """
        self._sweep()
        best = self.face_bounds.max(axis=1)
        waiting = deque(
            self._search(polytope, shortest) for polytope in np.argsort(best)[: np.sum(best <= 0)]
        )
        n_at_once = self._work.n_fitting(self._net.n_units * self._net.width)  # each has its own copy
        while waiting:
            search = waiting.popleft()
            turn_ends = self._work.used + max(BRANCHING.least_turn, BRANCHING.turn * self._work.used)
            for steps in search:
                if len(steps):
                    yield to_numpy(steps) * self._unit
                if waiting and self._work.used > turn_ends:
                    waiting.insert(n_at_once - 1, search)
                    break

    def _bound_faces(self, n_steps: int) -> None:
        net = self._net
        start = Duals(self._slopes, torch.zeros_like(self._slopes))
        found = ascend(net, self._faces[None], Constraints.of(net), start, self._work, n_steps=n_steps)
        self._slopes = found.slopes
        value = found.bound.value[0]
        self.face_bounds = to_numpy(value).reshape(self._shape)
        self.hardest_steps = to_numpy(found.step[0, value.argsort()]) * self._unit

    def _sweep(self) -> None:
        """Tighten every interval while the bounds are far below 0, as they are in deep networks.

        A search tightens only those that matter directly, which does little then.
        """
        work = self._work
        net = self._net
        if len(net.blocks) < SWEEP.least_blocks or has_few_features(net):
            return
        if int((~net.is_linear(net.low, net.high)).sum()) < SWEEP.least_units:
            return
        far = -SWEEP.far * np.abs(self.at_row.max(axis=1))
        least_gain = SWEEP.least_gain
        last_gap = math.inf
        while (self.face_bounds.max(axis=1) < far).any():
            if self._gap > (1 - SWEEP.least_progress) * last_gap:
                return
            if not 0 < sweep_work(self._net) < SWEEP.share * (work.limit - work.used):
                return
            last_gap = self._gap
            self._net = Sweep(work, least_gain).tightened(self._net)
            self._bound_faces(BRANCHING.first_steps)
            least_gain /= 2

    @property
    def _gap(self) -> float:
        """How far the polytopes' bounds are below 0, in all."""
        return -float(self.face_bounds.max(axis=1).clip(max=0).sum())

    def _with_faces(self, faces: Affine) -> Relaxation:
        """The faces become a last block of units, so that being inside is a constraint like any other."""
        zeros = torch.zeros_like(faces.constant)
        return self._net.with_block(faces, Identity(), zeros - _NO_LIMIT, zeros)

    def _search(self, polytope: int, shortest: bool) -> Iterator[Array]:
        n_faces = self._shape[1]
        first = polytope * n_faces
        net = self._with_faces(self._faces[first : first + n_faces])
        # The margin starts as the one face that is nearest to being refuted.
        face = int(self.face_bounds[polytope].argmax())
        multipliers = torch.zeros_like(net.low)
        multipliers[self._net.n_units + face] = 1
        search: InputSplitting | UnitSplitting
        if has_few_features(net):
            search = InputSplitting(net, multipliers, self._work)
        else:
            slopes = torch.nn.functional.pad(self._slopes[0, first + face], (0, n_faces))
            search = UnitSplitting(net, slopes, multipliers, self._work)
        for steps in search:
            if shortest and len(steps):
                yield torch.cat([shortened(net, steps[0], self._work)[None], steps])
            else:
                yield steps


def _shortfalls(outputs: Affine, failure: FailureSet, own_rounding: float) -> tuple[Affine, tuple[int, int]]:
    """d - C f for every face, and the numbers of polytopes and of faces in each."""
    faces = failure.faces(np.eye(len(outputs)))
    c = outputs.constant.new_tensor(faces).flatten(0, 1)
    d = outputs.constant.new_tensor(failure.offsets(len(outputs))).flatten()
    error = c.abs() @ outputs.error + own_rounding * d.abs()
    return Affine(-c @ outputs.matrix, d - c @ outputs.constant, error), faces.shape[:2]
