"""Numba kernels: arrays in, arrays out. They neither allocate memory nor check bounds."""
