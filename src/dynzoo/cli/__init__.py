"""The `dynzoo` command. Nothing heavy is imported until its arguments have been checked."""

from dynzoo.cli.running import main

__all__ = ["main"]
