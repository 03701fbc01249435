"""`python -m dynzoo.cli`, for where the `dynzoo` script is not on the path."""

from dynzoo.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
