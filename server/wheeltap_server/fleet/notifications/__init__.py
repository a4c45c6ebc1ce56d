"""Telling other systems of incidents."""
