"""Opening, revising and closing incidents."""
