"""Studies of many fits: whether a posterior concentrates, and whether it is calibrated."""
