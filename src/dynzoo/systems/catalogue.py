"""Ready systems. Each is written as a user would write it."""

import pymc as pm

from dynzoo.priors import noise_sd
from dynzoo.systems.linear import Linear
from dynzoo.systems.map import Map

# The priors cover every value for which the map keeps the first state's interval.
quadratic = Map(
    lambda x, a: 1 - a * x**2,
    states={"x": pm.Uniform.dist(-1, 1)},
    params={"a": pm.Uniform.dist(0, 2)},
)

logistic = Map(
    lambda x, r: r * x * (1 - x),
    states={"x": pm.Uniform.dist(0, 1)},
    params={"r": pm.Uniform.dist(0, 4)},
)

local_level = Linear(
    lambda tau, sigma: {
        "transition": 1,
        "observation": 1,
        "state_cov": tau**2,
        "observation_cov": sigma**2,
    },
    params={"tau": noise_sd, "sigma": noise_sd},
    initial="diffuse",
)

ar1 = Linear(
    lambda phi, tau, sigma: {
        "transition": phi,
        "observation": 1,
        "state_cov": tau**2,
        "observation_cov": sigma**2,
    },
    params={"phi": pm.Uniform.dist(-1, 1), "tau": noise_sd, "sigma": noise_sd},
    initial="stationary",
)
