"""`Dataset` in, `Model` out."""
