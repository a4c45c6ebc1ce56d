"""Payload bytes to readings."""
