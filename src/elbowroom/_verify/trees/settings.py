"""The tree solver's tuned constants, and the meter of its work."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from elbowroom._spec import Specification


@dataclass(frozen=True)
class Settings:
    """Work is counted from the sizes of arrays, never by the clock. A unit takes about a microsecond."""

    # The cap on work at effort 1. A row of a certified call gets `most_work`. Otherwise a call's rows share
    # `call_work`, so that a few rows are solved exactly and thousands still take seconds.
    most_work: float = 6e6
    call_work: float = 3e6
    least_work_for_a_distance: float = 2e4
    least_work_at_budgets: float = 1.5e3
    most_shares: float = 4  # that one row may spend, if the rows before it have saved them
    # Most distances of a small model are settled by a short search and a short proof, before the cap.
    short_patience: int = 8
    short_work: float = 8e3
    attempt_share: float = 0.8  # of what is left, so that a failed proof leaves enough for a smaller one
    smaller_radius: float = 0.8  # a proof at this share of the radius takes about a tenth of the work

    # What the steps cost
    attempt_work: float = 300  # choosing the leaves within a radius
    trees_to_double: float = 6  # each so many trees to rule out were seen to double branch and bound's work
    batch_work: float = 150  # a batch of boxes, however small
    box_work: float = 0.008  # for each of a box's leaves and faces
    table_work: float = 0.004  # for each pair of a cell and a leaf, when branch and bound starts
    program_work: float = 0.025  # times the square of a linear program's leaves and `program_overhead`
    program_overhead: int = 400
    question_work: float = 5e3  # a call of the user's model

    # Branch and bound gets this many times a linear program's work, before the program is tried instead.
    first_branching: float = 4.0
    later_branching: float = 1.0
    batch_values: int = 2**17  # boxes times leaves, which keeps a batch in the cache
    cost_of_any_leaf: float = 0.3  # of the radius's, added to a leaf's own in choosing where to split
    most_table_values: int = 2**26  # a larger part is split by its linear program first

    # The tabu search
    search_values: int = 2**20  # rows times cells and leaves in a batch, whose last rows share their turns
    patience: int = 140  # turns without a nearer point, at effort 1
    far_and_near: tuple[float, float] = (0.7, 0.95)  # shares of the gap closed within the radius
    far_turn: float = 8  # a turn counts as so many while the share is far, and as one once it is near
    progress: float = 0.995  # a radius that falls by less does not renew that patience
    first_radius: float = 1e3  # of the dearest cell, so that the cost hardly counts until there is a point
    first_weight: float = 1.0  # of the cost; under l1 it is right for a margin that grows evenly
    weight_step: float = 1.1  # by which that weight rises or falls with each move
    least_weight: float = 0.3  # below it the walk strays, and takes many turns to return
    least_weight_in_a_box: float = 0.02  # under l-inf the cost only breaks ties
    most_margin: float = 0.1  # of the gap: a little to spare pays for the next retreat
    least_gain: float = 0.08  # of a changed axis's share of the gap; a smaller gain is not worth a turn
    kicks_home: float = 0.25  # the share of kicks that undo a change
    farthest_leaf: float = 0.85  # of the radius, so that a jump leaves room for other moves
    tabu_turns: int = 2  # for which an axis rests after a kick


SETTINGS = Settings()


class OutOfWorkError(Exception):
    """The work or the time for a step is not there."""


class Work:
    """What one row may still spend. A `time_limit` replaces the count by the clock."""

    def __init__(self, left: float, deadline: float = np.inf) -> None:
        self._left = left
        self._deadline = deadline

    @staticmethod
    def short(spec: Specification) -> "Work":
        return Work(spec.run.effort * SETTINGS.short_work, time.monotonic() + (spec.time_limit or np.inf))

    @staticmethod
    def for_each_row(spec: Specification) -> Iterator["Work"]:
        """What a row leaves unspent goes to those after it."""
        least = SETTINGS.least_work_for_a_distance if spec.budgets is None else SETTINGS.least_work_at_budgets
        share = max(SETTINGS.call_work / spec.n_rows, least)
        if spec.certify:
            share = SETTINGS.most_work
        elif spec.upper_only:
            share = SETTINGS.least_work_at_budgets
        most = spec.run.effort * min(SETTINGS.most_shares * share, SETTINGS.most_work)
        saved = most
        while True:
            if spec.time_limit:
                yield Work(np.inf, time.monotonic() + spec.time_limit)
                continue
            allowed = min(saved, most)
            work = Work(allowed)
            yield work
            saved += spec.run.effort * share - (allowed - work._left)

    @property
    def seconds(self) -> float:
        return self._deadline - time.monotonic()

    def affords(self, units: float) -> bool:
        return units <= self._left and self.seconds > 0

    def spend(self, units: float) -> None:
        if not self.affords(units):
            raise OutOfWorkError
        self._left -= units

    def overdraw(self, units: float) -> None:
        """For a step that is too valuable to leave out, as long as any work is left."""
        self.spend(0)
        self._left -= units

    @contextmanager
    def limited(self, share: float = 1.0, units: float = np.inf) -> Iterator[None]:
        """Hold back all but a share of what is left, and all but some units."""
        deadline = self._deadline
        allowed = min(share * self._left, units)
        held_back = 0.0 if np.isinf(allowed) else self._left - allowed
        self._left = allowed
        self._deadline = time.monotonic() + share * self.seconds
        try:
            yield
        finally:
            self._left += held_back
            self._deadline = deadline
