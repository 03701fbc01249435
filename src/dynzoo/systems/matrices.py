"""A linear system's matrices as numbers: whether they make a model, and where its data start."""

import numpy as np

from dynzoo.jit import Array, Indices
from dynzoo.systems.linear import Initial, Linear

ROUNDING = 1e-9
CHUNK = 256  # rows whose covariances are checked at once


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
    size, first = system.size, np.flatnonzero(~np.isnan(y).all(axis=1))[0]
    rows = np.arange(first, min(first + 4 * size, len(y)))
    loadings, offsets = _split(system, theta, rows)[:2]
    # The state at each row is an affine function of the first, held as the matrix [linear | shift].
    state, equations = np.eye(size, size + 1), []
    for values, loading, offset in zip(y[rows], loadings, offsets, strict=True):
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


def _block_size(system: Linear) -> int:
    joint = system.size + len(system.columns)
    return joint * (system.size + 1 + joint) + system.size * (1 + system.size)


def _split(system: Linear, theta: Array, rows: Indices) -> tuple[Array, Array, Array, Array]:
    """At each of `rows`: the loading, offset, noise and first cov of `filters.linear_system`."""
    states, size = system.size, _block_size(system)
    joint, blocks = states + len(system.columns), np.tile(theta[:size], (len(rows), 1))
    if varying := system.varying():
        blocks[:, varying] = theta[size:].reshape(-1, len(varying))[rows]
    loading, offset, noise, _, cov = np.split(
        blocks, np.cumsum([joint * states, joint, joint**2, states]), axis=1
    )
    return (
        loading.reshape(-1, joint, states),
        offset,
        noise.reshape(-1, joint, joint),
        cov.reshape(-1, states, states),
    )


def _noise_rows(system: Linear, theta: Array) -> Indices:
    """The rows at which the noise first takes each of its values."""
    varying = np.array(system.varying())
    in_noise = varying >= (system.size + len(system.columns)) * (system.size + 1)
    if not in_noise.any():
        return np.zeros(1, np.int64)
    values = theta[_block_size(system) :].reshape(-1, len(varying))[:, in_noise]
    return np.sort(np.unique(values, axis=0, return_index=True)[1])


def _problem(system: Linear, theta: Array, initial: Initial) -> str | None:
    if not np.isfinite(theta).all():
        late = np.flatnonzero(~np.isfinite(theta[_block_size(system) :]))
        place = f" at row {late[0] // len(system.varying())}" if len(late) else ""
        return f"The system's matrices hold a value that is not finite{place}."
    states, distinct = system.size, _noise_rows(system, theta)
    for rows in np.split(distinct, range(CHUNK, len(distinct), CHUNK)):
        _, _, noise, first_cov = _split(system, theta, rows)
        covariances = {
            "state_cov": noise[:, :states, :states],
            "observation_cov": noise[:, states:, states:],
            "the initial cov": first_cov[:1],
        }
        for name, cov in covariances.items():
            slack = ROUNDING * np.abs(cov).max(axis=(1, 2))
            lopsided = np.abs(cov - cov.mT).max(axis=(1, 2)) > slack
            if len(bad := np.flatnonzero(lopsided | (np.linalg.eigvalsh(cov)[:, 0] < -slack))):
                place = f" at row {rows[bad[0]]}" * (len(distinct) > 1)
                return (
                    f"{name} must be symmetric with no negative eigenvalue, but is "
                    f"{cov[bad[0]].tolist()}{place}."
                )
    loading = _split(system, theta, distinct[:1])[0][0]
    radius = np.abs(np.linalg.eigvals(loading[:states])).max()
    if isinstance(initial, str) and initial == "stationary" and radius >= 1 - 1e-14:
        return (
            f"The transition has an eigenvalue of size {radius:.4g}, so the system has no "
            'stationary start. Keep it below 1, or set initial="diffuse" or (mean, cov).'
        )
    return None
