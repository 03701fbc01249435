"""ODE models in NumPyro, with a dense mass matrix: by fixed steps, diffrax, and dynestyx's EnKF."""

import arviz as az
import diffrax
import dynestyx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from dynestyx.inference.configs.filter import EnKFConfig
from numpyro.infer import MCMC, NUTS, init_to_value

import work

numpyro.enable_x64()


def runge_kutta(rhs, x, length, steps):
    h = length / steps
    for _ in range(steps):
        first = rhs(x)
        second = rhs(x + h / 2 * first)
        third = rhs(x + h / 2 * second)
        x = x + h / 6 * (first + 2 * second + 2 * third + rhs(x + h * third))
    return x


def timed_fit(model, start, seed, draws):
    """Two chains from a hand-set start, in one compiled function that is run before it is timed."""
    kernel = NUTS(model, dense_mass=True, init_strategy=init_to_value(values=start))

    def chain(key):
        mcmc = MCMC(kernel, num_warmup=draws, num_samples=draws, progress_bar=False)
        mcmc.run(key, extra_fields=["diverging"])
        return {name: mcmc.get_samples()[name] for name in start}, mcmc.get_extra_fields()

    keys = jax.random.split(jax.random.PRNGKey(seed))
    compiled = jax.jit(lambda keys: jax.lax.map(chain, keys)).lower(keys).compile()

    def sample():
        posterior, stats = jax.tree.map(np.asarray, compiled(keys))
        return az.from_dict({"posterior": posterior, "sample_stats": stats})

    return work.time_fit(sample, list(start))


def predators(y, solver, seed):
    def model():
        alpha, gamma = rates = numpyro.sample(
            "rates", dist.TruncatedNormal(1, 0.5, low=0).expand([2])
        )
        beta, delta = numpyro.sample("effects", dist.TruncatedNormal(0.05, 0.05, low=0).expand([2]))
        first = numpyro.sample("first", dist.LogNormal(np.log(10), 1).expand([2]))
        sigma = numpyro.sample("sigma", dist.LogNormal(-1, 1).expand(rates.shape))

        def rhs(x):
            return jnp.stack([(alpha - beta * x[1]) * x[0], (delta * x[0] - gamma) * x[1]])

        if solver == "rk4":
            _, later = jax.lax.scan(
                lambda x, _: (runge_kutta(rhs, x, 1, 4),) * 2, first, length=len(y) - 1
            )
            path = jnp.vstack([first, later])
        else:
            path = diffrax.diffeqsolve(
                diffrax.ODETerm(lambda t, x, _: rhs(x)),
                diffrax.Tsit5(),
                *(0, len(y) - 1, 0.1, first),
                saveat=diffrax.SaveAt(ts=np.arange(len(y))),
                stepsize_controller=diffrax.PIDController(rtol=1e-6, atol=1e-6),
                max_steps=1024,
                throw=False,
            ).ys
        numpyro.sample("y", dist.Normal(jnp.log(path), sigma), obs=np.log(y))

    start = {
        "rates": [0.55, 0.8],
        "effects": [0.028, 0.024],
        "first": [34.0, 6.0],
        "sigma": [0.25, 0.25],
    }
    return timed_fit(model, {k: jnp.array(v) for k, v in start.items()}, seed, 500)


def lorenz(y, seed):
    def model():
        prandtl = numpyro.sample("prandtl", dist.Uniform(5, 15))
        rho, beta = (
            numpyro.sample("rho", dist.Uniform(10, 40)),
            numpyro.sample("beta", dist.Uniform(1, 5)),
        )

        def rhs(s):
            return jnp.stack(
                [prandtl * (s[1] - s[0]), s[0] * (rho - s[2]) - s[1], s[0] * s[1] - beta * s[2]]
            )

        def step(x, u, t_now, t_next):
            return runge_kutta(rhs, x, t_next - t_now, 2)

        dynamics = dynestyx.DynamicalModel(
            initial_condition=dist.MultivariateNormal(jnp.array([0.0, 0, 25]), 100 * jnp.eye(3)),
            state_evolution=dynestyx.GaussianStateEvolution(step, 1e-8 * jnp.eye(3)),
            observation_model=dynestyx.LinearGaussianObservation(H=jnp.eye(1, 3), R=jnp.eye(1)),
        )
        with dynestyx.Filter(EnKFConfig(inflation_delta=0.1, record_max_elems=0, warn=False)):
            dynestyx.sample(
                "y", dynamics, obs_times=0.05 * jnp.arange(len(y)), obs_values=jnp.array(y)[:, None]
            )

    return timed_fit(model, {"prandtl": 10.0, "rho": 28.0, "beta": 8 / 3}, seed, 150)


if __name__ == "__main__":
    work.serve(globals())
