"""Proved distances for neural networks. Read the modules in this order:

    radii            a row's attempts, and what their outcomes mean for its bracket
    next_radius      which radius to try next
    verifier         one radius: can any step in the region lead to outputs in the failure set?
    reduction        an interval for every unit, and the network of those that are not linear on theirs
    crown            lower bounds on linear functions of that network
    coupling         tighter chords, as all the units face the same step:
      deviation        under lp with p finite, where they share its length
      secants          how far each unit can move, which that needs
      corners          under l-inf, where it lies at one corner
    ascent           better slopes and multipliers for those bounds
    sweep            tighter intervals over the whole region
    tightening       tighter intervals where the outputs may be in one polytope
    branch           branch and bound on the activations
    input_splitting  branch and bound on the input, where it has few features
    pieces           the shortest counterexample in a linear piece

Soundness rests as much on `_models/graph`: `read` and `value` turn a model into layers and count its
roundings, and `activations` has the bounding lines. The region is in `_spec/input_region`.
"""

from elbowroom._models import Unreadable
from elbowroom._problem import Open, Problem

_MEMORY = 2**31


def prove_network(problem: Problem) -> None:
    """Raise each row's lower end as far as its work allows, or say in a note why nothing can be proved."""
    memory = problem.spec.run.memory or _MEMORY
    try:
        if problem.spec.perturbation.norm.sparse:
            raise Unreadable("networks are proved under lp norms with p >= 1, and not under l0")
        network = problem.model.network(memory)
        from elbowroom._verify.network.radii import prove_rows  # it imports torch

        prove_rows(problem, network, memory)
    except Unreadable as reason:
        problem.leave_open(Open.NO_PROOF)
        problem.notes.add(f"Nothing is proved, because {reason}. The figures come from the attacks alone.")
