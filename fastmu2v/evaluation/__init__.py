"""Splits, metrics, baselines, and searches over training settings."""
