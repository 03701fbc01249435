"""Systems and shortcuts that several test files use. Sharing a system shares its compiled code."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

import dynzoo as dz
from dynzoo.distribution import find_terms
from dynzoo.likelihood import thetas_at

henon = dz.Map(
    lambda u, v, a, b: (1 - a * u**2 + v, b * u),
    states={"u": pm.Uniform.dist(-0.5, 0.5), "v": pm.Uniform.dist(-0.2, 0.2)},
    params={"a": pm.Uniform.dist(0.1, 1.4), "b": pm.Uniform.dist(0, 0.4)},
)

# Forced by the time and a covariate, and seen through a function with a parameter of its own.
forced_ricker = dz.Map(
    lambda x, r, t, rain: x * pt.exp(r * (1 - x) + 0.1 * pt.sin(t) + rain),
    states={"x": pm.LogNormal.dist(0, 0.5)},
    params={"r": pm.Uniform.dist(1, 3), "gain": pm.Uniform.dist(1, 3)},
    observe=lambda x, gain: gain * x + 0.1 * x**3,
)
RAIN = {"rain": 0.1 * np.cos(0.7 * np.arange(12))}


def forced_ricker_step(r):
    return lambda x, k: x * np.exp(r * (1 - x) + 0.1 * np.sin(k) + RAIN["rain"][k % 12])


def quadratic_step(a):
    return lambda x, _: 1 - a * x**2


seen_twice = dz.Map(
    lambda x, a: 1 - a * x**2,
    states={"x": pm.Normal.dist(0, 1)},
    params={"a": pm.Uniform.dist(0, 2)},
    observe=lambda x: (x, x),
)


def fixed_linear(matrices, initial):
    return dz.Linear(lambda: matrices, params={}, initial=initial)


def fit(model, **options):
    idata = dz.fit(model, **{"random_seed": 1, "progressbar": False} | options)
    assert idata.attrs["converged"], idata.attrs["attempts"]
    return idata


def state_draws(model, params, count):
    """`smooth` with every draw of the parameters at one value."""
    return dz.smooth(model, at_values(params, count), random_seed=1).isel(chain=0)


def log_likelihoods(model, names, points, accuracy=1):
    """The filter's own likelihood at many points, for checking a sampler by quadrature."""
    (term,) = find_terms(model)
    thetas = thetas_at(model, term, dict(zip(names, points.T, strict=True)), len(points))
    return term.filter.run("likelihood", thetas, term.data, accuracy=accuracy)[0]


# Linear and Gaussian, so that every filter has the Kalman filter's answer to meet.
spiral = dz.Map(
    lambda p, q, a: (a * p + 0.3 * q, -0.4 * p + 0.5 * q + 0.1),
    states={"p": pm.Normal.dist(1, 2), "q": pm.Normal.dist(0, 1)},
    params={"a": pm.Uniform.dist(0, 1)},
    observe=lambda p: p,
)


def spiral_matrices(a, tau, sigma):
    return {
        "transition": [[a, 0.3], [-0.4, 0.5]],
        "observation": [[1, 0]],
        "state_cov": np.diag(np.square(tau)),
        "observation_cov": sigma**2,
        "state_offset": [0, 0.1],
    }


SPIRAL_START = [1, 0], np.diag([4.0, 1.0])


def at_values(params, count):
    """A fit in which every draw is the same."""
    posterior = xr.Dataset(
        {
            k: (
                ["chain", "draw", *[f"{k}_{i}" for i in range(np.ndim(v))]],
                np.full((1, count, *np.shape(v)), v, float),
            )
            for k, v in params.items()
        },
        {"chain": [0], "draw": np.arange(count)},
    )
    return xr.DataTree.from_dict({"posterior": posterior})
