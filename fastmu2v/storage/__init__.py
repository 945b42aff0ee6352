"""Versioned directories of arrays and JSON. No domain classes."""
