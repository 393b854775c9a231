"""The network proof's tuned constants. None of them affects what is true, only how soon it is proved."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReductionSettings:
    # Multiplying out a unit that is always on ties the next layer to all that came before. So a layer keeps
    # them as variables if it has at most this many for each unstable unit, and no more than the next layer
    # has units.
    kept: float = 1.0


@dataclass(frozen=True)
class CouplingSettings:
    least_features: int = 32  # with fewer, there is little to share and splitting ends sooner
    # The worst step is dearer than an even one, so a unit shares only if it saves this many times that price.
    least_gain: float = 2.0
    least_share: float = 0.1  # of its chords' gaps: a block that expects to save less is not worth the work
    # The share of each gap that is claimed at a corner. All of it would make too many features worth moving.
    corner_share: float = 0.75


@dataclass(frozen=True)
class AscentSettings:
    """For Adam on the slopes and multipliers. An ascent has few steps, so they start long and forget fast."""

    first_step: float = 0.45  # as a share of a value's range
    last_step: float = 0.045
    new_in_mean: float = 0.5  # 1 - beta1
    new_in_square: float = 0.1  # 1 - beta2
    # Each bound is least at a corner. Their running mean tends to the relaxation's own least point.
    new_in_point: float = 0.3
    # The range of a split constraint's multiplier, as a share of its unit's weight in the bound.
    split_range: float = 0.5
    # That of a face's, as a share of all the faces' together: when they weigh a margin, and otherwise.
    margin_range: float = 0.5
    face_range: float = 1.0
    # Below this many weights float64 costs no more than the calls themselves, so nothing runs in float32.
    float64_weights: int = 5_000


@dataclass(frozen=True)
class TighteningSettings:
    n_units: int = 24  # in a round, for each domain: the loosest few account for most of the gap
    n_steps: int = 2  # many short ascents prove more than a few long ones, since each starts from the last
    rate: float = 0.6  # of their steps, for the same reason
    first_multiplier: float = 0.4  # of the faces, in an interval's widths for each range of the margin
    # A unit that was just tightened promises this share of its looseness, and regains this much a round.
    spent: float = 0.2
    recovery: float = 0.2


@dataclass(frozen=True)
class SweepSettings:
    least_units: int = 100  # with fewer unstable units than this, a search ends sooner without any sweep
    least_blocks: int = 4  # and so with fewer layers, as little is then passed on from the early intervals
    far: float = 0.2  # there are sweeps while a bound is below 0 by this share of its margin at the row
    least_progress: float = 0.4  # and the last one has closed this share of the gap
    share: float = 0.15  # of the work that is left: a sweep that would take more is not made
    branching_share: float = 0.35  # and after so much, a sweep no longer branches
    first_steps: int = 10  # of the ascent for each end, from CROWN's slopes
    n_steps: int = 4  # for each leaf, from its parent's
    rate: float = 0.6  # of those steps
    first_check: int = 4  # the number of leaves at which branching is first judged
    least_gain: float = 0.03  # it halves with each further sweep
    most_leaves: int = 64


@dataclass(frozen=True)
class BranchingSettings:
    first_steps: int = 6  # of the ascent on all the faces, before any search
    n_steps: int = 5  # of the ascent on a domain's margin
    n_domains: int = 256  # in a batch on a CPU: beyond this the calls cost little, and the search grows broad
    n_candidates: int = 6  # for a split, whose halves are bounded before one is chosen
    free_domains: int = 64  # while the calls cost more than the domains, these are split until so many
    free_share: float = 1 / 8  # wait, or until they cost this share of the calls
    # A polytope's turn lasts this share of the work done so far, and at least so many seconds of it.
    turn: float = 0.1
    least_turn: float = 0.2
    # A domain's tree doubles this many times as its gap grows by what its loosest unit loses.
    growth: float = 1.5
    round_cost: float = 40  # of tightening, in the nodes of such a tree
    least_gain: float = 0.03  # below this share of the loosest unit's loss, tightening has stalled
    regain: float = 1.5  # each split raises what tightening is expected to gain by this factor
    # A domain's steps shorten when they overshoot, without which a bound just above 0 is never reached.
    faster: float = 1.2
    slower: float = 0.6
    slowest: float = 1e-3


@dataclass(frozen=True)
class InputSplittingSettings:
    most_features: int = 10  # beyond this, halving every feature once takes too many boxes
    units_a_feature: int = 8  # with fewer unstable units than this, splitting those ends sooner
    n_steps: int = 3  # of the ascent on a box's margin
    n_boxes: int = 256  # in a batch on a CPU
    direct_weight: float = 0.1  # of a feature's own term in the bound, beside what it costs through the lines


@dataclass(frozen=True)
class PieceSettings:
    most_entries: int = 10_000  # of a linear program that takes no longer than a batch of domains
    program_work: int = 16  # its cost, in the calls for one layer
    n_programs: int = 8  # for each batch of domains
    most_pieces: int = 8  # in one walk to a shorter counterexample


@dataclass(frozen=True)
class RadiusSettings:
    weights_a_second: float = 1e6  # at effort 1 a row gets a second's work, and one more for so many weights
    closed: float = 5e-4  # a bracket this narrow is closed; a model in float32 rounds its scores by as much
    few_units: int = 128  # up to this many, the first attempt is to close the bracket at once
    # The first radius is this share of the attack's, less by this power of d^(1/p), where bounds are looser.
    first: float = 0.65
    looser: float = 0.3
    # Over the first bounds' radius, tightening nearly always gains the first factor, and seldom the second.
    reach: float = 1.06
    too_far: float = 1.3
    first_reach: float = 1.2  # the most that is tried before there is any proof
    leap: float = 2.0  # the most by which a radius grows on the word of the first bounds
    long_leap: float = 4.0  # the same where they are so cheap that a wasted radius matters little:
    cheap: float = 0.025  # below this share of the work that is left
    # A search's cost doubles when its radius grows by a share in this range. It is taken to be the greatest
    # until two searches have shown it, and then `caution` times what they show, as it falls with the radius.
    doubling: tuple[float, float] = (0.015, 0.035)
    caution: float = 0.6
    # The first bounds' loss is taken to grow with this power of the radius, until two radii have shown which.
    first_power: float = 2.0
    powers: tuple[float, float] = (1, 8)
    most_factor: float = 16  # by which such an estimate is believed to differ from its radius
    least_search: float = 1 / 8  # a search that was not needed counts as this share of its first bounds
    least_ratio: float = 1.1  # of what is affordable to the last cost, so that the radius always grows
    unbounded_growth: float = 4  # without an attack's distance the whole box may be safe, so it grows faster
    aim: float = 0.45  # the next radius is expected to take this share of the work that is left
    # It may take this share, or the first for a row that has no proof yet, so that a smaller one can follow.
    share: float = 0.75
    first_share: float = 0.5
    last: float = 0.1  # of all the work: a search may always take so much
    last_aim: float = 0.7  # in place of `aim`, once the rest would not pay for a smaller radius
    patience: int = 8  # batches of counterexamples that the model denies, before a radius is given up
    n_asked: int = 32  # steps of such a batch


REDUCTION = ReductionSettings()
COUPLING = CouplingSettings()
ASCENT = AscentSettings()
TIGHTENING = TighteningSettings()
SWEEP = SweepSettings()
BRANCHING = BranchingSettings()
# A network small enough for linear programs has its gap closed to the end, which takes finer bounds.
FINE_BRANCHING = BranchingSettings(n_steps=12, round_cost=15)
INPUT_SPLITTING = InputSplittingSettings()
PIECES = PieceSettings()
RADII = RadiusSettings()
