"""One-step predictive terms for a filter that runs backwards, whose own increments are not."""

from dynzoo.filters.observation import any_observed
from dynzoo.jit import Array, allocating, blank

likelihood = blank("likelihood")


@allocating
def terms(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    """Difference the likelihoods of the first k rows. Exact, but quadratic in the rows."""
    before = 0.0
    for k in range(len(y)):
        if any_observed(y[k]):
            total = likelihood(theta, y[: k + 1], inputs, table, accuracy, seed, out[:0])
            out[k], before = total - before, total
    return before
