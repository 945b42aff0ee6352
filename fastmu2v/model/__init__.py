"""A trained model: vectors, scoring and storage."""
