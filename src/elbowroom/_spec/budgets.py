"""Which lengths lie within a budget."""

from elbowroom._arrays import BoolArray, FloatArray


def within(distance: FloatArray, budget: FloatArray) -> BoolArray:
    """The ball is closed, also where float64 rounds a distance up."""
    return distance <= budget * (1 + 1e-12)


def at_budgets(distance: FloatArray, budgets: FloatArray) -> BoolArray:
    """(rows, budgets): whether a change may be that long. A budget of 0 changes nothing, even at a tie."""
    return within(distance[:, None], budgets) & (budgets > 0)
