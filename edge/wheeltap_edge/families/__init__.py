"""The kinds of model. Each turns readings into scores and incidents, with no I/O or clock."""
