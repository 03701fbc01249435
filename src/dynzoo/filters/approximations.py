"""The Gaussian approximations. Each is smooth in theta, and guides a filter that is right."""

from collections.abc import Callable

from dynzoo.filters import ensemble, laplace, mixture, moments
from dynzoo.filters.contract import Method
from dynzoo.filters.differences import likelihood, terms
from dynzoo.filters.generation import replicate, simulate


def _approximation(name: str, one_pass: Callable[..., float], random: bool = False) -> Method:
    return Method(
        name,
        likelihood,
        terms,
        mixture.draw,
        simulate,
        replicate=replicate,
        exact=False,
        differentiable=True,
        random=random,
        smooths_edges=True,
        first_state="quantiles",
        one_pass=one_pass,
    )


APPROXIMATIONS = {
    method.name: method
    for method in (
        _approximation("laplace", laplace.one_pass),
        _approximation("ekf", moments.extended),
        _approximation("ukf", moments.unscented),
        _approximation("enkf", ensemble.one_pass, random=True),
    )
}
