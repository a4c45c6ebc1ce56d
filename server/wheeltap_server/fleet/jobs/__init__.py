"""Training jobs, from the queue to a Ray worker and back."""
