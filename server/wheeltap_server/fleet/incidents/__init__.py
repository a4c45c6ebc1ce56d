"""Incidents, from an agent's report to an operator's judgement."""
