"""An agent's health, for its log and for Prometheus."""
