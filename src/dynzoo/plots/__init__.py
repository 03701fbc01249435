"""Figures that ArviZ does not have."""

from dynzoo.plots.studies import concentration, errors

__all__ = ["concentration", "errors"]
