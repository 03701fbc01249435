"""The samplers behind `fit`, and the checks on what they return."""
