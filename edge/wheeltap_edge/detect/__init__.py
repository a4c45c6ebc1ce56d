"""Readings in, scores and incidents out. No I/O and no clock."""
