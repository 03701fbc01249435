"""Draw what a series is simulated with from the priors of the model that will be fitted to it.

A factory needs data before it shows its priors, and data need parameters. So a pilot series is
first simulated with rough values, and the model is built on that.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.pytensorf import compile as compile_draws
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.graph.traversal import ancestors

from dynzoo import graphs
from dynzoo.filters.families import FAMILIES
from dynzoo.priors.defaults import FAMILY_PRIORS
from dynzoo.priors.forms import as_prior, draws_of
from dynzoo.results import is_time
from dynzoo.series import SCALE_ATTRIBUTE
from dynzoo.simulation import EscapeError
from dynzoo.studies.design import Design, first_states
from dynzoo.studies.trial import build_model
from dynzoo.systems.nonlinear import NOISES

type Draw = Callable[[np.random.Generator], dict[str, np.ndarray]]

COMPARED_DRAWS = 20  # enough to tell two discrete priors apart


@dataclass(frozen=True)
class Truths:
    draw: Draw  # every variable of the model, and what it fixes or integrates out
    simulated: frozenset[str]  # the names that the simulator takes; others are hyperparameters


def truths_of(
    factory: Callable[..., pm.Model], system: Any, design: Design, rng: np.random.Generator
) -> Truths:
    """The joint prior of a factory's model, checked not to depend on the data."""
    if unseen_options := {"initial", "between"} & set(getattr(factory, "keywords", {})):
        raise ValueError(
            f"The simulation cannot follow the factory's {sorted(unseen_options)}. Leave that out; "
            "a first state's law can go in the system itself."
        )
    options = design.options(factory, design.rows)
    declared = getattr(system, "params", None)
    if declared is None:
        declared = _rough_values(factory, system, design.rows, options, rng)
    given = {**declared, **_state_priors(system), **(options["priors"] or {})}
    family = FAMILIES.get(design.simulation.get("family", design.family))
    of_family = family.parameters if family else ()
    known = {*declared, *_state_priors(system), *NOISES, *of_family}
    rough = {name: FAMILY_PRIORS[name] for name in of_family if name in FAMILY_PRIORS}
    rough |= {name: prior for name, prior in given.items() if name in known}

    pilots, models = [], []
    for scale in (1.0, 2.0):
        pilots.append(design.bounded_series(system, lambda: _draw_each(rough, {}, rng), rng))
        y = pilots[-1][0]["y"].assign_attrs({SCALE_ATTRIBUTE: scale})
        models.append(build_model(factory, system, y, options))
    from_model, from_other = map(_sampler, models)
    example = from_model(np.random.default_rng(0))
    unseen = {name: prior for name, prior in given.items() if name not in example}
    _check_independent(from_model, from_other, unseen)
    shapes = {name: value.shape for name, value in first_states(pilots[0][0]).items()}

    def draw(rng: np.random.Generator) -> dict[str, np.ndarray]:
        return from_model(rng) | _draw_each(unseen, shapes, rng)

    others = {name: value for name, value in draw(rng).items() if name not in known}
    return Truths(draw, frozenset(known | _accepted(system, design, pilots[0][1], others)))


def _rough_values(
    factory: Callable[..., pm.Model],
    system: Any,
    rows: int,
    options: Mapping[str, Any],
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Parameters for a system that lists none, from a model of ones, which every family allows."""
    ones = xr.DataArray(np.ones((rows, len(system.columns))), dims=("time", "column"))
    model = build_model(factory, system, ones, options)
    named = {*model.free_RVs, *model.deterministics}
    nearest = {each.name for each in named.intersection(ancestors(model.observed_RVs, named))}
    drawn = _sampler(model)(rng)
    hidden = {k: prior for k, prior in (options["priors"] or {}).items() if k not in drawn}
    return hidden | {name: value for name, value in drawn.items() if name in nearest}


def _state_priors(system: Any) -> Mapping[str, Any]:
    states = getattr(system, "states", None)
    return states if isinstance(states, Mapping) else {}


def _draw_each(
    priors: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    values = {}
    for name, given in priors.items():
        prior, shape = as_prior(given, name, 1.0, None), shapes.get(name, ())
        if prior.form == "fixed":
            values[name] = prior.value
            continue
        shape = () if prior.value.ndim else shape
        drawn = draws_of(prior.value, int(np.prod(shape)), int(rng.integers(2**63)))
        if np.isnan(drawn).any():
            raise ValueError(f"The prior of {name} cannot be drawn from. Give it a proper one.")
        values[name] = drawn.reshape(shape + drawn.shape[1:])
    return values


def _sampler(model: pm.Model) -> Draw:
    """Joint draws of a model's variables, but for whole paths and what is computed from data."""
    if model.potentials:
        raise ValueError(
            f"The model has the potentials {[each.name for each in model.potentials]}, which "
            "draws from its priors would ignore. Write them as distributions."
        )
    observed = set(model.observed_RVs)
    variables = [
        each
        for each in [*model.free_RVs, *model.deterministics]
        if not any(map(is_time, model.named_vars_to_dims.get(each.name, ())))
        and observed.isdisjoint(ancestors([each]))
    ]
    if not variables:
        raise ValueError("The model has no free parameter. Give one a distribution in priors.")
    function = compile_draws([], variables, mode=graphs.NUMPY, random_seed=0)
    generators = find_rng_nodes(variables)

    def draw(rng: np.random.Generator) -> dict[str, np.ndarray]:
        reseed_rngs(generators, int(rng.integers(2**63)))
        try:
            values = function()
        except NotImplementedError as error:
            raise ValueError(
                "The model has a prior that cannot be drawn from, such as pm.Flat. Give a proper "
                "one in priors."
            ) from error
        names = [model.name_of(each.name) for each in variables]  # without the model's own prefix
        return {name: np.array(value) for name, value in zip(names, values, strict=True)}

    return draw


def _check_independent(first: Draw, second: Draw, unseen: Mapping[str, Any]) -> None:
    """Models of different data must give the same draws from the same seed."""
    moved = {name for name, p in unseen.items() if as_prior(p, name, 1.0, None).scale is not None}
    for seed in range(COMPARED_DRAWS):
        one, other = first(np.random.default_rng(seed)), second(np.random.default_rng(seed))
        moved |= {name for name in one if not np.array_equal(one[name], other.get(name, np.nan))}
    if names := sorted(moved):
        raise ValueError(
            f"The priors of {names} depend on the data, so the data cannot be drawn from them. "
            f'Give each a prior of its own, as in priors={{"{names[0]}": pm.HalfNormal.dist(1)}}.'
        )


def _accepted(
    system: Any, design: Design, pilot: Mapping[str, Any], others: Mapping[str, Any]
) -> set[str]:
    """Which further names the simulator takes. One may be valid only beside another."""
    taken: dict[str, Any] = {}
    for name in [*others, *others]:
        if name in taken:
            continue
        try:
            design.series(system, {**pilot, **taken, name: others[name]}, np.random.default_rng(0))
        except EscapeError:
            pass
        except ValueError:
            continue
        taken[name] = others[name]
    return set(taken)
