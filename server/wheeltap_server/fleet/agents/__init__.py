"""The agents: who belongs to the fleet, their connections, and what they report."""
