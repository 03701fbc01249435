"""Ready systems. Each is written as a user would write it."""

import pymc as pm
import pytensor.tensor as pt

from dynzoo.priors import noise_sd, size_of_data
from dynzoo.systems.flow import Flow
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

tent = Map(
    lambda x, slope: slope * pt.minimum(x, 1 - x),
    states={"x": pm.Uniform.dist(0, 1)},
    params={"slope": pm.Uniform.dist(0, 2)},
)

# In these two, x is the population as a share of what the habitat carries.
ricker = Map(
    lambda x, r: x * pt.exp(r * (1 - x)),
    states={"x": pm.LogNormal.dist(0, 1)},
    params={"r": pm.Uniform.dist(0, 4), "capacity": size_of_data},
    observe=lambda x, capacity: capacity * x,
)

theta_logistic = Map(
    lambda x, r, theta: x * pt.exp(r * (1 - x**theta)),
    states={"x": pm.LogNormal.dist(0, 1)},
    params={
        "r": pm.Uniform.dist(0, 4),
        "theta": pm.LogNormal.dist(0, 0.5),
        "capacity": size_of_data,
    },
    observe=lambda x, capacity: capacity * x,
)

# The priors suit yearly data in thousands of animals.
lotka_volterra = Flow(
    lambda prey, predator, alpha, beta, gamma, delta: (
        (alpha - beta * predator) * prey,
        (delta * prey - gamma) * predator,
    ),
    states=dict.fromkeys(["prey", "predator"], pm.LogNormal.dist(2.3, 1)),
    params={
        "alpha": pm.LogNormal.dist(0, 0.7),
        "beta": pm.LogNormal.dist(-3, 1),
        "gamma": pm.LogNormal.dist(0, 0.7),
        "delta": pm.LogNormal.dist(-3, 1),
    },
)

# The states are shares of the population, and what is seen is the number of people infected.
sir = Flow(
    lambda susceptible, infected, beta, gamma: (
        -beta * susceptible * infected,
        (beta * susceptible - gamma) * infected,
    ),
    states={"susceptible": 1.0, "infected": pm.Beta.dist(1, 50)},
    params={
        "beta": pm.LogNormal.dist(-0.5, 1),
        "gamma": pm.LogNormal.dist(-1.5, 1),
        "population": size_of_data,
    },
    observe=lambda infected, population: population * infected,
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
