"""Where incidents, scores and states go."""
