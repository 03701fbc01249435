"""Say why a linear system's matrices are no model, before a kernel answers with a bare -inf."""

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


def _problem(system: Linear, theta: Array, initial: Initial) -> str | None:
    if not np.isfinite(theta).all():
        return "The system's matrices hold a value that is not finite."
    states = system.size
    joint = states + len(system.columns)
    loading, _, noise, _, first_cov = np.split(
        theta, np.cumsum([joint * states, joint, joint * joint, states])
    )
    noise = noise.reshape(joint, joint)
    covariances = {
        "state_cov": noise[:states, :states],
        "observation_cov": noise[states:, states:],
        "the initial cov": first_cov.reshape(states, states),
    }
    for name, cov in covariances.items():
        slack = ROUNDING * np.abs(cov).max()
        if np.abs(cov - cov.T).max() > slack or np.linalg.eigvalsh(cov).min() < -slack:
            return f"{name} must be symmetric with no negative eigenvalue, but is {cov.tolist()}."
    radius = np.abs(np.linalg.eigvals(loading.reshape(joint, states)[:states])).max()
    if isinstance(initial, str) and initial == "stationary" and radius >= 1 - 1e-14:
        return (
            f"The transition has an eigenvalue of size {radius:.4g}, so the system has no "
            'stationary start. Keep it below 1, or set initial="diffuse" or (mean, cov).'
        )
    return None
