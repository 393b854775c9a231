"""Proved distances for neural networks: linear bounds, and branch and bound on the activations."""

from elbowroom._errors import option, require
from elbowroom._models import Unreadable
from elbowroom._problem import Problem

_MEMORY = 2**31


def prove_network(problem: Problem) -> None:
    """Raise each row's lower end as far as its work allows, or say in a note why nothing can be proved."""
    memory = problem.spec.run.memory or _MEMORY
    try:
        network = problem.model.network(memory)
        require("torch", "torch", f"With {option('certify', True)}, a network")
        from elbowroom._verify.network.search import prove_rows

        prove_rows(problem, network, memory)
    except Unreadable as reason:
        problem.notes.add(f"Nothing is proved, because {reason}. The figures come from the attacks alone.")
