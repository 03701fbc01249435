"""Find where NUTS should start, and the posterior's rough shape there."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from dynzoo.jit import Array
from dynzoo.sampling.posterior import Density, Posterior

PRIOR_DRAWS = 48
CLIMBS = 4  # from the best prior draws; as many again if they disagree
AGREEING, MOST_CLIMBS = 6, 24  # where false modes abound: climbs that must agree, and the most
MAX_SIZE = 60  # beyond this many unknowns, a mode says little about where the mass is
NEGLIGIBLE = 12.0  # nats below the best at which another mode holds no mass worth finding
SAME_MODE = 4.0  # squared standard deviations for each unknown
WIDEST = 2.0  # a direction that the density leaves flat gets this many prior spreads
SHORTEST_STRETCH = 8
JOINED = 0.005  # in prior spreads and in nats: the distance within which two points are one
JITTER = 0.05

type Top = tuple[float, Array]  # where a climb ended: the log density, and the point


@dataclass(frozen=True)
class Start:
    """Chains start at centre + root @ (spread * Normal). An empty root stands for the identity."""

    centre: Array
    root: Array
    spread: float
    one_mode: bool = True
    peaks: tuple[tuple[int, float], ...] = ()  # the best log density found on the first rows


def find_start(posterior: Posterior, accuracy: int, rng: np.random.Generator) -> Start | None:
    """Climb from several prior draws and fit a Gaussian at the top. None if all are impossible.

    The posterior has `one_mode` only if at least two climbs reach that top, and none finds a rival.
    """
    if not posterior.terms or posterior.size > MAX_SIZE:
        return Start(posterior.initial, np.empty((0, 0)), JITTER)
    draws = posterior.draw_prior(PRIOR_DRAWS, rng)
    draws = np.vstack([posterior.initial, draws[np.isfinite(draws).all(axis=1)]])
    scale = np.subtract(*np.quantile(draws, [0.84, 0.16], axis=0)) / 2
    scale = np.where(scale > 0, scale, 1.0)
    density = posterior.density(accuracy, posterior.initial, np.diag(scale))
    draws = (draws - posterior.initial) / scale
    heights = np.array([density(z)[0] for z in draws])
    order = np.argsort(-heights)[: min(2 * CLIMBS, np.isfinite(heights).sum())]
    if not len(order):
        return None
    tops: list[Top] = []
    peaks: list[tuple[int, float]] = []
    if posterior.rugged:
        climbed, peaks = _along_stretches(posterior, accuracy, scale, draws)
        tops = _climb_on(density, climbed)
    for batch in (order[:CLIMBS], order[CLIMBS:]):
        tops = sorted(tops + [_climb(density, draws[i]) for i in batch], key=lambda top: -top[0])
        height, best = tops[0]
        root = _gaussian_root(density, best)
        distances = np.array([np.sum(np.linalg.solve(root, z - best) ** 2) for _, z in tops])
        same = distances < SAME_MODE * posterior.size
        rivals = ~same & (np.array([each for each, _ in tops]) > height - NEGLIGIBLE)
        if same.all() or same.sum() >= AGREEING:
            break
    one_mode = same.sum() >= 2 and not rivals.any()
    return Start(
        posterior.initial + scale * best, scale[:, None] * root, 1.0, bool(one_mode), tuple(peaks)
    )


def start_from(positions: Array) -> Start:
    """The mean and covariance of an earlier run, or only its mean if it has many unknowns."""
    flat = positions.reshape(-1, positions.shape[-1])
    if flat.shape[1] > MAX_SIZE:
        return Start(flat[-1], np.empty((0, 0)), JITTER)
    return Start(flat.mean(axis=0), covariance_root(flat), 1.0)


def covariance_root(points: Array) -> Array:
    """A lower triangular root of the points' covariance, of full rank even if they are few."""
    centred = points - points.mean(axis=0)
    cov = centred.T @ centred / len(points)
    floor = 1e-10 * np.diag(cov) + (1e-14 * np.abs(points).max(axis=0)) ** 2 + 1e-300
    return np.linalg.cholesky(cov + np.diag(floor))


def _along_stretches(
    posterior: Posterior, accuracy: int, scale: Array, draws: Array
) -> tuple[list[Top], list[tuple[int, float]]]:
    """Climb on the first rows, then on twice as many, and so on. Returns the ends and the peaks.

    An oscillation of the wrong period fits a short stretch nearly as well as the right one, so the
    slope leads to the truth there. Over many cycles it is a false mode of its own.
    """
    columns = sum(term.data[0].shape[1] for term in posterior.terms)
    rows, tops = max(SHORTEST_STRETCH, 2 * posterior.size // columns), None
    peaks = []
    while rows < posterior.rows:
        density = posterior.density(accuracy, posterior.initial, np.diag(scale), rows)
        tops = _first_tops(density, draws) if tops is None else _climb_on(density, tops)
        # On fewer rows, a noise near 0 can fit by accident.
        if tops and rows >= 2 * posterior.size:
            peaks.append((rows, max(height for height, _ in tops)))
        rows *= 2
    return tops or [], peaks


def _first_tops(density: Density, draws: Array) -> list[Top]:
    """Climb from good prior draws that lie far apart, until enough have reached the best top."""
    tops: list[Top] = []
    for z in _far_apart(sorted(draws, key=lambda z: -density(z)[0])[:MOST_CLIMBS]):
        if np.isfinite(density(z)[0]):
            tops.append(_climb(density, z))
            best = max(tops, key=lambda top: top[0])
            if sum(_are_joined(top, best) for top in tops) >= AGREEING:
                break
    return tops


def _far_apart(points: list[Array]) -> list[Array]:
    """The first point, and then always the one that is furthest from those before it."""
    distances, order = cdist(points, points), [0]
    while len(order) < len(points):
        order.append(int(distances[order].min(axis=0).argmax()))
    return [points[i] for i in order]


def _climb_on(density: Density, tops: list[Top]) -> list[Top]:
    """From the tops of another density, where this one is finite. Joined ones climb only once."""
    tops = [top for top in tops if np.isfinite(density(top[1])[0])]
    ends: list[Top] = []
    for top in tops:
        twin = next(i for i, other in enumerate(tops) if _are_joined(top, other))
        ends.append(ends[twin] if twin < len(ends) else _climb(density, top[1]))
    return ends


def _are_joined(first: Top, second: Top) -> bool:
    gaps = np.append(first[1] - second[1], first[0] - second[0])
    return first is second or bool(np.abs(gaps).max() < JOINED)


def _climb(density: Density, z: Array) -> Top:
    first = density(z)[0]

    def cost(z: Array) -> tuple[float, Array]:
        value, gradient = density(z)
        # A finite wall lets the line search step back, where an infinite one would end it.
        return (-value if np.isfinite(value) else 10 * abs(first) + 1e3), -gradient

    result = minimize(
        cost, z, jac=True, method="L-BFGS-B", options={"ftol": 1e-9, "maxfun": 300 + 20 * len(z)}
    )
    return density(result.x)[0], result.x


def _gaussian_root(density: Density, z: Array) -> Array:
    """Difference the gradient, in steps that are rescaled twice to a third of what they find."""
    root = 3e-3 * np.eye(len(z))
    for _ in range(3):
        rises = np.array([density(z - step)[1] - density(z + step)[1] for step in root.T / 3])
        precision = 1.5 * rises @ root
        values, vectors = np.linalg.eigh(0.5 * (precision + precision.T))
        root = root @ vectors
        root /= np.maximum(np.sqrt(np.abs(values)), np.linalg.norm(root, axis=0) / WIDEST)
    return root
