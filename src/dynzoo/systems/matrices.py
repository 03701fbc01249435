"""A linear system's matrices as numbers: whether they make a model, and where its data start."""

import numpy as np

from dynzoo.jit import Array
from dynzoo.systems.linear import Initial, Linear

ROUNDING = 1e-9


def check_matrices(system: Linear, thetas: Array, initial: Initial) -> None:
    """Raise unless some of these thetas, which are draws from the priors, make a valid model."""
    problems = []
    for theta in thetas:
        if (problem := _problem(system, theta, initial)) is None:
            return
        problems.append(problem)
    raise ValueError(problems[0])


def first_level(system: Linear, theta: Array, y: Array) -> Array:
    """The first state whose orbit without noise best fits the first observed rows."""
    loading, offset = _split(system, theta)[:2]
    size, rows = system.size, np.flatnonzero(~np.isnan(y).all(axis=1))
    # The state at each row is an affine function of the first, held as the matrix [linear | shift].
    state, equations = np.eye(size, size + 1), []
    for values in y[rows[0] : rows[0] + 4 * size]:
        joint = loading @ state
        joint[:, -1] += offset
        state, seen = joint[:size], ~np.isnan(values)
        equations.append(np.column_stack([joint[size:, :-1], values - joint[size:, -1]])[seen])
    table = np.vstack(equations)
    return (
        np.linalg.lstsq(table[:, :-1], table[:, -1])[0]
        if np.isfinite(table).all()
        else np.zeros(size)
    )


def _split(system: Linear, theta: Array) -> tuple[Array, Array, Array, Array]:
    """The loading, offset and noise of `filters.linear_system`, and the first covariance."""
    states = system.size
    joint = states + len(system.columns)
    loading, offset, noise, _, cov = np.split(
        theta, np.cumsum([joint * states, joint, joint**2, states])
    )
    return loading.reshape(joint, -1), offset, noise.reshape(joint, -1), cov.reshape(states, -1)


def _problem(system: Linear, theta: Array, initial: Initial) -> str | None:
    if not np.isfinite(theta).all():
        return "The system's matrices hold a value that is not finite."
    states = system.size
    loading, _, noise, first_cov = _split(system, theta)
    covariances = {
        "state_cov": noise[:states, :states],
        "observation_cov": noise[states:, states:],
        "the initial cov": first_cov,
    }
    for name, cov in covariances.items():
        slack = ROUNDING * np.abs(cov).max()
        if np.abs(cov - cov.T).max() > slack or np.linalg.eigvalsh(cov).min() < -slack:
            return f"{name} must be symmetric with no negative eigenvalue, but is {cov.tolist()}."
    radius = np.abs(np.linalg.eigvals(loading[:states])).max()
    if isinstance(initial, str) and initial == "stationary" and radius >= 1 - 1e-14:
        return (
            f"The transition has an eigenvalue of size {radius:.4g}, so the system has no "
            'stationary start. Keep it below 1, or set initial="diffuse" or (mean, cov).'
        )
    return None
