"""Checks on the simple arguments that several public functions share."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Collection
from numbers import Integral
from typing import Any

import numpy as np

type Seed = int | np.random.Generator | None


def check_count(value: Any, name: str, least: int = 1) -> int:
    """A whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_choice(value: Any, name: str, choices: Collection[str]) -> None:
    """One of a few words."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}.")


def check_known(given: Collection[str], role: str, known: Collection[str]) -> None:
    """Names that all belong to a list."""
    if unknown := [name for name in given if name not in known]:
        raise ValueError(f"{role} names {unknown}, but the known names are {list(known)}.")


def check_finite(value: Any, name: str) -> np.ndarray:
    """A finite number or an array of them, as float64."""
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise ValueError(f"{name} must be a finite number, not {value!r}.")
    return array.astype(float)


def check_sd(value: Any, name: str) -> None:
    """A standard deviation, or an array of them."""
    if np.any(np.asarray(value) < 0):
        raise ValueError(f"{name} is a standard deviation, and cannot be {value}.")


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """That of a user's function, whose annotations may name what is not defined at run time."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)
