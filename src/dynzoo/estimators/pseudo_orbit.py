"""Reduce the noise with a known system: find states that are near the data and nearly an orbit.

They minimise ``sum |y[k] - observe(x[k])|**2 + stiffness * sum |x[k+1] - step(x[k])|**2``. This is
the iterated extended Kalman smoother, solved as a banded least-squares problem.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded

from dynzoo.estimators.orbits import follow, with_states
from dynzoo.estimators.problem import Problem
from dynzoo.jit import Array

SETTLED = 1e-5  # in noise variances: what a further step must promise
HALVINGS = 8
RIDGE = 1e-10  # of the diagonal, for states that nothing determines


@dataclass(frozen=True)
class PseudoOrbit:
    """States, with the residuals of each row against its data and then against the next state."""

    states: Array  # (rows, states)
    residuals: Array  # (rows, columns + states)
    slopes: Array  # (rows, columns + states, point), in the parameters and the row's own state
    pull: Array  # (states,) the weights of the steps' residuals

    @property
    def cost(self) -> float:
        with np.errstate(over="ignore"):
            total = np.sum(self.residuals**2) + 0 * np.sum(self.slopes**2)
        return float(total) if np.isfinite(total) else np.inf

    def response(self, residuals: Array) -> tuple[Array, Array]:
        """The states' move that best cancels `(rows, columns + states, any)`, and the rest."""
        rows, size = self.states.shape
        by_state = self.slopes[..., -size:]
        diagonal, right = by_state.mT @ by_state, by_state.mT @ residuals
        diagonal[1:] += np.diag(self.pull**2)
        right[1:] -= self.pull[:, None] * residuals[:-1, -size:]
        blocks = np.concatenate([diagonal, -self.pull[:, None] * by_state[:, -size:]], axis=1)
        bands = np.zeros((2 * size, rows, size))
        for j in range(size):
            bands[: 2 * size - j, :, j] = blocks[:, j:, j].T
        bands[0] += RIDGE * (bands[0] + self.pull**2)
        move = -solveh_banded(
            bands.reshape(2 * size, -1), right.reshape(rows * size, -1), lower=True
        ).reshape(right.shape)
        left = residuals + by_state @ move
        left[:-1, -size:] -= self.pull[:, None] * move[1:]
        return move, left


def pseudo_orbit(problem: Problem, point: Array, states: Array, stiffness: float) -> PseudoOrbit:
    """These states as they are, under the parameters of `point`."""
    steps = follow(problem, with_states(point, states), np.arange(len(states)), 2, slopes=True)
    pull = np.sqrt(stiffness) * state_weights(problem)
    weights, gaps = np.append(problem.weights, pull), np.isnan(problem.y)
    residuals = np.hstack(
        [steps.observed[:, 0] - problem.y, steps.states[:, 1] - np.roll(states, -1, axis=0)]
    )
    slopes = np.hstack([steps.observed_slopes[:, 0], steps.state_slopes[:, 1]])
    for each in (residuals, slopes):
        each[:, : gaps.shape[1]][gaps], each[-1, gaps.shape[1] :] = 0.0, 0.0
    return PseudoOrbit(states, residuals * weights, slopes * weights[:, None], pull)


def relax(
    problem: Problem, point: Array, states: Array, stiffness: float, iterations: int
) -> PseudoOrbit:
    """Gauss-Newton steps on all the states at once, from these."""
    now = pseudo_orbit(problem, point, states, stiffness)
    for _ in range(iterations * (now.cost < np.inf)):
        move, left = now.response(now.residuals[..., None])
        variance = now.cost / problem.y.size + problem.least_noise**2
        if now.cost - np.sum(left**2) < SETTLED * variance:
            break
        for halving in range(HALVINGS):
            tried = pseudo_orbit(problem, point, now.states + move[..., 0] / 2**halving, stiffness)
            if tried.cost < now.cost:
                break
        else:
            break
        now = tried
    return now


def state_weights(problem: Problem) -> Array:
    """A state counts as its column does, or else by its prior's spread against the data's."""
    columns = problem.system.columns
    return np.array(
        [
            problem.weights[columns.index(name)] if name in columns else problem.scale / spread
            for name, spread in zip(
                problem.system.states, problem.spread[problem.states], strict=True
            )
        ]
    )
