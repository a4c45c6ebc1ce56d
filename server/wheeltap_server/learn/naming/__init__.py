"""Teaching a model of signals the names of its faults."""
