"""Execution on a Ray cluster. No other package of the library imports Ray."""
