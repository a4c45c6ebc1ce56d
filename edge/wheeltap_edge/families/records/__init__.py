"""Independent rows, such as network flows."""
