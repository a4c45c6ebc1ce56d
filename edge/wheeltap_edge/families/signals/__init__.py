"""Sensor values over time, each row judged with its recent past."""
