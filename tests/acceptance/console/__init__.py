"""A package, so that the shared node and browser end with its last test."""
