"""Filters integrate the states out. `contract` says what each of them offers."""
