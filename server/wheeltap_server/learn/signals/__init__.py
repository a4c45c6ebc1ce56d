"""Models of signals over time."""
