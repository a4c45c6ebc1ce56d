"""The server: its records of agents, assets, models and incidents, and its services."""
