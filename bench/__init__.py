"""Benchmarks against peer libraries. Run each as `python -m bench.NAME`."""
