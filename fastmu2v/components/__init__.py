"""Score components and their solvers."""
