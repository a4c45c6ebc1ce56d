"""The assets on an agent, and the way of each from messages to incidents."""
