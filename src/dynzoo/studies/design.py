"""How a study's series are simulated, and what a factory is told about them."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from dynzoo.arguments import check_finite, signature_of
from dynzoo.series import covariate_table
from dynzoo.simulation import EscapeError, simulate
from dynzoo.systems.names import check_mapping, given_priors

MAX_ESCAPES = 200
DEFAULT_ROUNDING = 1e-3  # for a factory that takes `rounding`, and so has no other noise
SET_BY_THE_STUDY = ("n", "times", "random_seed")


@dataclass(frozen=True)
class Design:
    """The options that reach the simulator, the factory or both."""

    rows: int
    priors: Mapping[str, Any] | None
    family: str
    noise: str
    covariates: Any
    times: Any
    rounding: Any
    simulation: Mapping[str, Any]

    def __post_init__(self) -> None:
        given_priors(self.priors)
        check_mapping(self.simulation, "simulation")
        if taken := [name for name in SET_BY_THE_STUDY if name in self.simulation]:
            raise ValueError(f"simulation sets {taken}. Give those to the study itself.")
        if self.times is not None and len(self.times) < self.rows:
            raise ValueError(
                f"times has {len(self.times)} entries, but the study needs {self.rows} rows. "
                "Give more times, or ask for fewer rows."
            )
        if self.rounding is not None and np.any(check_finite(self.rounding, "rounding") <= 0):
            raise ValueError(f"rounding must be above 0, such as 0.001, not {self.rounding!r}.")

    def shared(self, rows: int) -> dict[str, Any]:
        """For the simulator and the factory alike. Defaults are left out: not all take them."""
        laws = {"family": self.family, "noise": self.noise}
        options: dict[str, Any] = {name: law for name, law in laws.items() if law != "normal"}
        if self.covariates is not None:
            # A table with its own index is matched by time, and may hold more.
            table, by_position = covariate_table(self.covariates)
            options["covariates"] = table.iloc[:rows] if by_position else table
        return options

    def options(self, factory: Callable[..., Any], rows: int) -> dict[str, Any]:
        """For a factory. What `functools.partial` has bound to it goes before the study's own."""
        bound = getattr(factory, "keywords", {})
        options = {name: each for name, each in self.shared(rows).items() if name not in bound}
        options["priors"] = {**(self.priors or {}), **(bound.get("priors") or {})} or None
        if self.rounding is not None and _rounding_parameter(factory) and "rounding" not in bound:
            options["rounding"] = self.rounding
        return options

    def series(self, system: Any, truth: Mapping[str, Any], rng: np.random.Generator) -> xr.Dataset:
        """One simulation, rounded if the study asks for that."""
        span = {"n": self.rows} if self.times is None else {"times": self.times[: self.rows]}
        options = span | self.shared(self.rows) | dict(self.simulation)
        data = simulate(system, truth, random_seed=rng, **options)
        if self.rounding is not None:
            unit = np.asarray(self.rounding, dtype=float)
            data["y"] = (data["y"] / unit).round() * unit
        return data

    def bounded_series(
        self, system: Any, draw: Callable[[], Mapping[str, Any]], rng: np.random.Generator
    ) -> tuple[xr.Dataset, Mapping[str, Any], int]:
        """A series that does not escape, its truth, and how many did. Each try calls `draw`."""
        for escapes in range(MAX_ESCAPES):
            truth = draw()
            try:
                return self.series(system, truth, rng), truth, escapes
            except EscapeError:
                continue
        raise EscapeError(
            f"All of {MAX_ESCAPES} series of {self.rows} rows escaped, the last with "
            f"{ {name: np.asarray(value).tolist() for name, value in truth.items()} }. Choose "
            "parameters that keep the orbit bounded, less dynamical noise, or fewer rows."
        )


def check_factory(factory: Any) -> None:
    """Refuse anything but a function."""
    if not callable(factory):
        raise TypeError(
            f"factory must be a function such as dynzoo.models.berliner, not {factory!r}."
        )


def rounding_for(factories: Iterable[Callable[..., Any]], given: Any) -> Any:
    """The unit to round simulations to: as given, or as a factory that takes one expects."""
    if given is not None:
        return given
    for parameter in filter(None, map(_rounding_parameter, factories)):
        unset = parameter.default is None or parameter.default is parameter.empty
        return DEFAULT_ROUNDING if unset else parameter.default
    return None


def _rounding_parameter(factory: Callable[..., Any]) -> inspect.Parameter | None:
    return signature_of(factory).parameters.get("rounding")


def first_states(data: xr.Dataset) -> dict[str, np.ndarray]:
    """The first row of each state in a simulation, and any number that it drew for itself."""
    return {
        str(name): values.isel(time=0, missing_dims="ignore").to_numpy()
        for name, values in data.items()
        if name != "y" and values.dtype.kind in "biuf"
    }


def stream(entropy: int, *place: int) -> np.random.Generator:
    """The random numbers of one place in a study, whatever else the study holds."""
    return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=place))
